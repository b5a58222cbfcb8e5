/* SPDX-License-Identifier: MIT */
/* Writing one record to a channel, in every case that the fast path of emit.c leaves over. */
#ifndef WEFT_RING_H
#define WEFT_RING_H

#include "map.h"

/* An end mark is written like a record with nothing in it, so it takes a header's room. */
ALWAYS_INLINE bool weft_record_fits(uint32_t head_pos, uint32_t size_bytes, uint32_t block_bytes)
{
	uint32_t last_pos = head_pos + size_bytes + (uint32_t)sizeof(struct weft_record) - 1;

	return (last_pos ^ head_pos) < block_bytes;
}

/*
 * Returns the lock's new value, or 0. The daemon frees no channel while one of its locks is held,
 * so a caller that then finds the channel live may write to its memory.
 */
HIDDEN uint64_t weft_ring_trylock(struct weft_ring_control *control);

ALWAYS_INLINE void weft_ring_unlock(struct weft_ring_control *control, uint64_t lock)
{
	store_release(&control->lock, lock & WEFT_LOCK_COUNT_MASK);
}

/* Adds one to a loss count, unless that now belongs to another channel than @generation. */
HIDDEN void weft_count_loss(__u64 *count, uint32_t generation);

/*
 * Records @draft, or counts it as lost, or finds that the channel is gone. Returns whether it was
 * recorded. May change errno.
 */
HIDDEN bool weft_ring_write(const struct weft_map *map, const struct weft_draft *draft);

#endif
