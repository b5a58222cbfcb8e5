/* SPDX-License-Identifier: MIT */
/*
 * The snapshots that one action has written and that are still where it put them. They are held to
 * a size and a number: the first ones get half of each, and the latest ones the rest.
 */
#ifndef WEFTD_TRIGGER_KEPT_H
#define WEFTD_TRIGGER_KEPT_H

#include "daemon/base/rights.h"

struct kept {
	uint64_t most_bytes; /* or 0 for no limit */
	uint64_t most_count; /* or 0 for no limit */
	bool fits_disk; /* @most_bytes is the default, which depends on the file system's size */
	json_t *list; /* oldest first; the next daemon gets it as it is */
	uint64_t nr_removed;
};

/* Takes the members keep_bytes and keep_count. */
void kept_init(struct kept *kept, const json_t *action);

/* Appends to @list a snapshot that is still being written, by the user @uid. */
void kept_list_add(json_t *list, const char *path, uid_t uid);

/*
 * It waits. Forgets the snapshots that have been moved or changed, and removes those that are over
 * the limits. The first and the newest always stay. No snapshot of the list may be in the making.
 */
int kept_prune(struct kept *kept, const struct rights *rights, struct error *error);

uint64_t kept_bytes(const struct kept *kept);

#endif
