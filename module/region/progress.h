/* SPDX-License-Identifier: GPL-2.0 */
/* The write-back of one channel. */
#ifndef WEFT_REGION_PROGRESS_H
#define WEFT_REGION_PROGRESS_H

#include <linux/list.h>

#include "../uapi/region.h"

/* Bytes of a ring or a catalog that are still to be written back. */
struct weft_backlog {
	u32 pos;
	u32 size_bytes;
};

struct weft_progress {
	struct list_head link; /* of the write-back's list */
	const struct weft_region_entry *entry; /* the module's own copy */
	void *extent;
	const struct weft_channel_state *state;

	struct weft_region_progress *pending; /* what is stored once no backlog remains */
	struct weft_backlog *backlogs; /* for each ring, and then for the catalog */
	u32 nr_rings;
	u32 nr_done; /* of the backlogs */
	u32 catalog_whole_bytes; /* the items up to here are complete, and need no second look */
	bool is_begun;
};

static inline size_t weft_progress_bytes(u32 nr_rings)
{
	return sizeof(struct weft_region_progress) + nr_rings * sizeof(struct weft_ring_progress);
}

int weft_progress_init(struct weft_progress *progress, const struct weft_region_entry *entry,
		       const struct weft_channel_state *state);
void weft_progress_destroy(struct weft_progress *progress);

/*
 * Goes on with a write-back, or begins one, and takes what it does off @budget_bytes. Returns
 * whether it has ended. A panic may stop it anywhere, and clear is_begun: the next still misses
 * nothing.
 */
bool weft_progress_step(struct weft_progress *progress, long *budget_bytes);

#endif
