/* SPDX-License-Identifier: MIT */
/* Turns the packets that a finished trace has lost into a gap, for "weft recover". */
#ifndef WEFTD_CTF_SHORTFALL_H
#define WEFTD_CTF_SHORTFALL_H

#include "daemon/base/wire.h"

/* The errno for a trace whose recording starts above the folder that is being mended. */
#define EOUTSIDE EXDEV

/* Whole packets that a stream's index lists, and that its file lacks. */
struct shortfall {
	int folder_fd; /* of the stream's trace */
	int depth; /* of that folder, below the one that is being mended */
	uint64_t begin_ns;
	uint64_t end_ns;
};

/*
 * Stores a gap in the recording that holds the trace, and appends it to the array @gaps, unless the
 * recording tells of the loss already. Returns a negative errno.
 */
int shortfall_store(const struct shortfall *shortfall, json_t *gaps);

#endif
