/* SPDX-License-Identifier: MIT */
/* Reads the event descriptions in a program, library, object or archive, without running it. */
#ifndef WEFT_LIST_FILE_H
#define WEFT_LIST_FILE_H

#include "daemon/base/util.h"
#include "daemon/event/description.h"

struct file_events {
	/* Sorted by name, without duplicates. The labels of enums are not read. */
	struct description **events;
	size_t nr_events;
	bool has_lttng_probes; /* the file was built with the real LTTng's headers */
	char *libraries; /* the non-system libraries that it needs, as text; or NULL */
};

/*
 * Returns the path of @name, which the caller frees. A name that has no slash and is not in the
 * working folder is looked up on PATH.
 */
char *file_locate(const char *name);

/* Returns 0 or -1. In both cases the caller must call file_events_free(). */
int file_events_read(const char *path, struct file_events *found, struct error *error);
void file_events_free(struct file_events *found);

#endif
