/* SPDX-License-Identifier: MIT */
/* Makes traces from the persistent region, or from a copy of it. Nothing in it is trusted. */
#ifndef WEFT_RECOVER_RECOVER_H
#define WEFT_RECOVER_RECOVER_H

#include "daemon/base/util.h"

struct recovery {
	/* Each recording goes to FOLDER/SESSION. If this is NULL, a name is made from the date. */
	char *folder;
	bool takes_live; /* the recording that is still being made is read too */

	bool has_region;
	unsigned int nr_empty; /* recordings with nothing to write */
	bool has_ruins; /* one of those had more, which damage has taken */
	unsigned int nr_traces; /* those that were written; the folder is made for the first */
	char **paths; /* of each of those */
};

/*
 * Writes each recording that is left in the module's region, syncs it, prints its summary, and then
 * discards it. After a failure nothing is discarded. A machine with no region is no failure.
 * The error has a code only if the caller is not root.
 */
int recovery_take_region(struct recovery *recovery, struct error *error);

/* The same for a copy of a region, which stays as it is. */
int recovery_take_image(struct recovery *recovery, int fd, struct error *error);

/* Discards all recordings that are left, and tells how much of the region they took. */
int recovery_discard(uint64_t *freed_bytes, struct error *error);

/* Frees the paths, but not the folder's name. */
void recovery_free(struct recovery *recovery);

#endif
