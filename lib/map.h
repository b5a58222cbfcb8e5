/* SPDX-License-Identifier: MIT */
/* A program's mappings of channels, one for each slot, made by the first event that needs them. */
#ifndef WEFT_MAP_H
#define WEFT_MAP_H

#include <uapi/arena.h>

#include "arch/arch.h"
#include "context.h"
#include "identity.h"

/*
 * A probe reads @generation first and then the rest, with no lock. If the rest has been replaced
 * meanwhile, so has the channel, and the commit fails on its generation. Until then the probe
 * touches only @controls, which is never unmapped.
 */
struct weft_map {
	uint32_t generation;
	uint32_t rseq_cpus; /* 0 while there is no mapping, and if records need a seal */
	uint32_t direct_cpus; /* the same, or 0 if the channel cannot take the shortest path */
	const uint32_t *live_generation;
	struct weft_ring_control *controls;
	uint8_t *data;
	struct weft_channel_state *state;
	struct weft_channel channel; /* a checked copy, with its real ring_bytes */
} __attribute__((aligned(64)));

extern HIDDEN struct weft_map weft_maps[WEFT_NR_SLOTS];

/* The slots whose mapped channel reads the counter with no fence. */
extern HIDDEN uint32_t weft_unordered_slots;

enum weft_map_result {
	WEFT_MAP_GONE, /* no channel is in the slot */
	WEFT_MAP_FAILED,
	WEFT_MAP_SHARED,
	WEFT_MAP_PRIVATE, /* for this event only: pass it to weft_map_drop() */
};

/* Copies the slot's map, after mapping the channel if it is new. Never waits. */
HIDDEN enum weft_map_result weft_map_get(unsigned int slot, struct weft_map *map);
HIDDEN COLD void weft_map_drop(const struct weft_map *map);

ALWAYS_INLINE bool weft_map_is_persistent(const struct weft_map *map)
{
	return map->channel.flags & WEFT_CHANNEL_PERSISTENT;
}

ALWAYS_INLINE bool weft_map_is_live(const struct weft_map *map)
{
	return READ_ONCE(*map->live_generation) == map->generation;
}

ALWAYS_INLINE uint64_t weft_map_ticks(const struct weft_map *map)
{
	if (unlikely(map->channel.clock_source == WEFT_CLOCK_MONOTONIC))
		return weft_kernel_now_ns();
	return weft_arch_ticks(!(map->channel.flags & WEFT_CHANNEL_UNORDERED));
}

#endif
