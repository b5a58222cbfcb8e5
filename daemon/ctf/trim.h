/* SPDX-License-Identifier: MIT */
/* Mends the traces of a daemon that was killed inside a write, or that were copied during one. */
#ifndef WEFTD_CTF_TRIM_H
#define WEFTD_CTF_TRIM_H

#include "daemon/base/util.h"

/* Whole packets that a stream's index lists, and that its file lacks. */
struct shortfall {
	int folder_fd; /* of the stream's trace */
	int depth; /* of that folder, below the one that is being mended */
	uint64_t begin_ns;
	uint64_t end_ns;
};

struct trim {
	/*
	 * Mending erases the evidence of a shortfall, so this is called first, unless it is NULL.
	 * If it returns false, the stream is left as it is.
	 */
	bool (*shortfall_keep)(const struct shortfall *shortfall);
	struct compressor *compressor; /* if not NULL, it adopts the segments that are found */
	unsigned int nr_traces;
	unsigned int nr_mended; /* how many streams were mended */
	unsigned int nr_segments; /* that were compressed */
	unsigned int nr_damaged; /* files that were left, since whole packets follow their damage */
	unsigned int nr_short; /* files that were left, since shortfall_keep() failed */
	uint64_t cut_bytes;
	int cause; /* the errno of the latest failure, or 0 */
};

/*
 * Cuts each stream of Weft's traces in and below the folder back to its last whole packet, and
 * makes its index and its metadata agree. It compresses the segments that a daemon has left, and
 * syncs what it has mended. It adds to @trim. It acts with the rights that the caller has entered.
 * If root has entered none, it mends each trace with the rights of that folder's owner.
 */
void trim_folder(int parent_fd, const char *path, struct trim *trim);

/* Whether a daemon has claimed the folder, or a folder above it. */
bool trim_is_busy(const char *path);

#endif
