/* SPDX-License-Identifier: MIT */
/* Finds the folders of traces. */
#ifndef WEFT_DECODE_FIND_H
#define WEFT_DECODE_FIND_H

#include <glib.h>

#include "daemon/base/util.h"

/*
 * Adds each folder under @root that has a trace's metadata to @traces, or to @gaps if it is a trace
 * of gaps. Returns -1 if there is none, or if one of them may not be read.
 */
int traces_find(const char *root, GPtrArray *traces, GPtrArray *gaps, struct error *error);

/* The newest ./weft-trace-* folder, which the caller frees, or NULL. */
char *trace_newest(struct error *error);

#endif
