/* SPDX-License-Identifier: MIT */
/* The child process of foreign.h. Only the files named babeltrace* use the library. */
#ifndef WEFT_DECODE_BABELTRACE_H
#define WEFT_DECODE_BABELTRACE_H

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* Writes the records of pipe.h for the traces in @folders, and ends the process. */
void babeltrace_main(FILE *out, const char *root, const GPtrArray *folders, bool needs_end)
	__attribute__((noreturn));

#endif
