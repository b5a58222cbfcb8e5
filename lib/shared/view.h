/* SPDX-License-Identifier: MIT */
/* An arena's base as one process has it mapped. Programs and daemons share the code over it. */
#ifndef WEFT_VIEW_H
#define WEFT_VIEW_H

#include <stddef.h>
#include <stdint.h>

#include <uapi/arena.h>

struct weft_view {
	const struct weft_arena_header *header; /* the rule sets follow it */
	struct weft_arena_state *state; /* the buckets follow it */
	uint8_t *chunks[WEFT_NR_CHUNKS];
	/* Fills in a chunk that is still NULL, and returns it; or returns NULL. */
	uint8_t *(*map_chunk)(unsigned int index);
	uint32_t touched_page; /* the registry page that is known to have memory, plus one */
};

static inline uint32_t *weft_view_buckets(const struct weft_view *view)
{
	return (void *)((uint8_t *)view->state + (WEFT_BUCKETS_OFFSET - WEFT_STATE_OFFSET));
}

static inline const struct weft_channel *weft_view_channel(const struct weft_view *view,
							   unsigned int slot)
{
	return &view->header->sides[slot / WEFT_SIDE_SLOTS].channels[slot % WEFT_SIDE_SLOTS];
}

static inline size_t weft_rule_set_offset(enum weft_side side, uint32_t generation)
{
	return WEFT_RULES_OFFSET + (2 * side + (generation & 1)) * WEFT_RULES_BYTES;
}

static inline const void *weft_view_rules(const struct weft_view *view, enum weft_side side,
					  uint32_t generation)
{
	return (const uint8_t *)view->header + weft_rule_set_offset(side, generation);
}

#endif
