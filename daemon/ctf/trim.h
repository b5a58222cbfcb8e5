/* SPDX-License-Identifier: MIT */
/* Mends the traces of a daemon that was killed inside a write, or that were copied during one. */
#ifndef WEFTD_CTF_TRIM_H
#define WEFTD_CTF_TRIM_H

#include "daemon/base/util.h"

struct trim {
	unsigned int nr_traces;
	unsigned int nr_mended; /* how many streams were mended */
	uint64_t cut_bytes;
	int cause; /* the errno of the latest failure, or 0 */
};

/*
 * Cuts each stream of Weft's traces in and below the folder back to its last whole packet, and
 * makes its index and its metadata agree. It syncs what it has mended. It acts with the caller's
 * rights, and adds to @trim.
 */
void trim_folder(int parent_fd, const char *path, struct trim *trim);

/* Whether a daemon has claimed the folder, or a folder above it. */
bool trim_is_busy(const char *path);

#endif
