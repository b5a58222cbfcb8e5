/* SPDX-License-Identifier: MIT */
/* The probes that `weft record` plants in programs, which record through the observer. */
#ifndef WEFT_PLANT_PLANT_H
#define WEFT_PLANT_PLANT_H

#include "daemon/base/util.h"

struct plant_config {
	const char *const *calls; /* the values of --call */
	size_t nr_calls;
	const char *const *sdts; /* the values of --userspace-probe that sdt_is_observed() */
	size_t nr_sdts;
	const char
		*command; /* the program that is about to be run, or NULL for running processes */
};

/* Whether the caller can plant probes in this kernel. If not, gives the cause and the cure. */
int plant_check(struct error *error);

/* Comes between observer_prepare() and observer_start(). Does nothing if there are no probes. */
int plant_start(const struct plant_config *config, struct error *error);

/* Follows observer_stop(), also if plant_start() failed or was not called. */
void plant_stop(void);

#endif
