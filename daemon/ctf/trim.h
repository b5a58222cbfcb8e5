/* SPDX-License-Identifier: MIT */
/* Mends the traces of a daemon that was killed inside a write, or that were copied during one. */
#ifndef WEFTD_CTF_TRIM_H
#define WEFTD_CTF_TRIM_H

#include "daemon/base/wire.h"

struct shortfall;

struct trim {
	/* trim_recover() sets this. weftd has its ledgers, and so does not link that code. */
	int (*shortfall_keep)(const struct shortfall *shortfall, json_t *gaps);
	json_t *gaps;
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

/*
 * The same, for "weft recover". Mending erases the evidence of packets that an index lists and its
 * file lacks, so this first stores a gap for them, and appends that to the array @trim->gaps.
 * Returns why something was left unmended, or NULL.
 */
const char *trim_recover(const char *path, struct trim *trim);

/* Whether a daemon has claimed the folder, or a folder above it. */
bool trim_is_busy(const char *path);

#endif
