/* SPDX-License-Identifier: MIT */
/* The machine's CPUs. */
#ifndef WEFTD_CPUS_H
#define WEFTD_CPUS_H

#include <uapi/ring.h>

#include "daemon/base/util.h"

struct cpus {
	unsigned int nr_online;
	unsigned int limit; /* above the highest that is online */
	bool online[WEFT_MAX_CPUS];
};

void cpus_read(struct cpus *cpus);

/* Reads a list such as "0-3,8", as far as it can. Returns whether that was all of it. */
bool cpus_parse(struct cpus *cpus, const char *list);

/* Confines the calling thread, or sets errno. */
int cpus_stay_on(const struct cpus *cpus);

/* How many there can ever be. It is the same for the life of the daemon. */
unsigned int cpus_possible(void);

/*
 * Runs the calling thread on each CPU in turn, which restarts every sequence that was in flight.
 * A busy real-time task can hold it up for ever, and its affinity is left changed.
 */
void cpus_visit_all(void);

#endif
