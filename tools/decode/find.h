/* SPDX-License-Identifier: MIT */
/* Finds the folders of traces. */
#ifndef WEFT_DECODE_FIND_H
#define WEFT_DECODE_FIND_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "daemon/base/util.h"

struct trace_folder {
	ino_t inode;
	char path[];
};

/* Each array holds some struct trace_folder. */
struct found_traces {
	GPtrArray *traces;
	GPtrArray *gaps; /* the traces of gaps */
	GPtrArray *orphans; /* they have streams, and no metadata */
};

/* Further operands, which are read with any root as if they lay under it. NULL ends them. */
extern char *const *further_roots;

/* Returns -1 if there is no trace under @root, or if one may not be read. Even so it fills @found.
 */
int traces_find(const char *root, struct found_traces *found, struct error *error);
void found_traces_free(struct found_traces *found);

/* Whether a rotation has moved the folder, or something has removed it, since it was found. */
bool trace_folder_has_gone(const struct trace_folder *folder);

/* Whether the path is in a chunk that is still being finished, or else in a finished one. */
bool trace_is_being_archived(const char *path);
bool trace_is_archived(const char *path);

/* The newest ./weft-trace-* folder, which the caller frees, or NULL. */
char *trace_newest(struct error *error);

#endif
