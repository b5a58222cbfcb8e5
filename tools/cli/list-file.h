/* SPDX-License-Identifier: MIT */
/* Reads the event descriptions in a program, library, object or archive, without running it. */
#ifndef WEFT_LIST_FILE_H
#define WEFT_LIST_FILE_H

#include "daemon/event/description.h"
#include "daemon/base/util.h"

struct file_events {
	struct description *
		*events; /* sorted by name, with equal ones once; enums have no labels */
	size_t nr_events;
	bool has_lttng_probes; /* it was built with the real LTTng's headers */
	char *libraries; /* those it needs that are not the system's, ready to print; or NULL */
};

/*
 * A bare name that is no file here means the program that a shell would run. The caller frees it.
 */
char *file_locate(const char *name);

/* Returns 0 or -1. Either way the caller frees @found. */
int file_events_read(const char *path, struct file_events *found, struct error *error);
void file_events_free(struct file_events *found);

#endif
