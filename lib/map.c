// SPDX-License-Identifier: MIT
#include "map.h"

#include <string.h>
#include <sys/mman.h>

#include "attach.h"
#include "lib/shared/hash.h"

/* After a failure, this many events are counted as lost before the system is asked again. */
#define EVENTS_PER_RETRY 4096

struct weft_map weft_maps[WEFT_NR_SLOTS];
uint32_t weft_unordered_slots;

/* For each slot, the last map that was persistent if the present one is not, or the other way. */
static struct weft_map idle_maps[WEFT_NR_SLOTS];

static struct {
	uint32_t generation;
	uint32_t nr_events;
} failures[WEFT_NR_SLOTS];

static bool ring_is_valid(uint32_t ring_bytes, uint32_t block_bytes)
{
	return IS_POWER_OF_2(ring_bytes) && IS_POWER_OF_2(block_bytes) &&
	       block_bytes >= WEFT_MIN_BLOCK_BYTES && block_bytes < ring_bytes &&
	       ring_bytes <= WEFT_MAX_RING_BYTES;
}

/* It also gives a persistent channel its real ring_bytes. */
static bool channel_is_valid(struct weft_channel *channel)
{
	if (channel->checksum != weft_channel_checksum(channel))
		return false;
	if (channel->flags & WEFT_CHANNEL_PERSISTENT) {
		channel->ring_bytes = channel->persistent_ring_bytes;
		if (!channel->context_bytes || channel->catalog_bytes < WEFT_MIN_BLOCK_BYTES)
			return false;
	}
	return !(channel->flags & ~WEFT_CHANNEL_KNOWN_FLAGS) &&
	       ring_is_valid(channel->ring_bytes, channel->block_bytes) &&
	       ring_is_valid(channel->spare_bytes, channel->spare_block_bytes) &&
	       channel->nr_cpus <= WEFT_MAX_CPUS && channel->nr_spares <= WEFT_MAX_SPARES &&
	       (channel->nr_cpus + channel->nr_spares) * sizeof(struct weft_ring_control) <=
		       channel->control_bytes &&
	       channel->context_bytes <= WEFT_MAX_CONTEXT_BYTES &&
	       channel->context_bytes % 8 == 0 && channel->nr_doorbells >= 1 &&
	       channel->nr_doorbells <= WEFT_MAX_DOORBELLS &&
	       (channel->clock_source == WEFT_CLOCK_MONOTONIC ||
		channel->clock_source == WEFT_ARCH_COUNTER);
}

static NOINLINE uint64_t mapped_data_bytes(const struct weft_map *map)
{
	return weft_channel_data_bytes(&map->channel) + map->channel.catalog_bytes;
}

static void data_unmap(const struct weft_map *map)
{
	munmap(map->data, (size_t)mapped_data_bytes(map));
}

/* Maps the rings, and the control words unless @map has them. */
static bool map_anew(enum weft_side side, struct weft_map *map)
{
	unsigned int zone = weft_map_is_persistent(map) ? WEFT_WINDOW_ZONE : side;

	map->data = weft_zone_map(zone, map->channel.data_offset, mapped_data_bytes(map));
	if (!map->data)
		return false;
	if (!map->controls)
		map->controls = weft_zone_map(zone, map->channel.control_offset,
					      map->channel.control_bytes);
	if (!map->controls)
		data_unmap(map);
	return map->controls;
}

void weft_map_drop(const struct weft_map *map)
{
	data_unmap(map);
	munmap(map->controls, map->channel.control_bytes);
}

/* Gives @map the memory of @old where the daemon has reused it, and new mappings elsewhere. */
static bool map_reusing(enum weft_side side, struct weft_map *map, const struct weft_map *old)
{
	map->controls = old->controls;
	if (!old->controls)
		return map_anew(side, map);
	if (old->channel.control_offset != map->channel.control_offset ||
	    old->channel.control_bytes != map->channel.control_bytes)
		return false;
	if (old->channel.data_offset != map->channel.data_offset ||
	    mapped_data_bytes(old) != mapped_data_bytes(map))
		return map_anew(side, map);
	map->data = old->data;
	return true;
}

/* The caller has the slot's bit in mapping_slots. */
static bool map_replace(unsigned int slot, struct weft_map *map)
{
	struct weft_map *shared = &weft_maps[slot], old = *shared, *idle = &idle_maps[slot];
	const struct weft_map *reused;

	/* A fork may have caught another thread halfway through the stores below. */
	if (!old.generation)
		idle->controls = old.controls = NULL;
	/* Meanwhile, another thread may have mapped this channel, or its successor. */
	if (old.generation == map->generation) {
		*map = old;
		return true;
	}
	reused = weft_map_is_persistent(map) == weft_map_is_persistent(&old) ? &old : idle;
	if (!weft_map_is_live(map) || !map_reusing(slot / WEFT_SIDE_SLOTS, map, reused))
		return false;

	WRITE_ONCE(shared->rseq_cpus, 0);
	WRITE_ONCE(shared->direct_cpus, 0);
	WRITE_ONCE(shared->generation, 0);
	/* Pairs with the read barrier in map_copy(), which could otherwise accept a mixed copy. */
	write_barrier();
	/*
	 * No thread can still be writing there: the daemon reuses a slot only when every sequence
	 * in flight has restarted and no spare ring is locked, and a later one fails on the
	 * generation. But any thread may still be looking at a catalog, so that stays mapped.
	 */
	if (reused->controls && reused->data != map->data && !weft_map_is_persistent(map))
		data_unmap(reused);
	if (reused == idle)
		*idle = old;
	shared->live_generation = map->live_generation;
	shared->controls = map->controls;
	shared->data = map->data;
	shared->state = map->state;
	shared->channel = map->channel;
	if (map->channel.flags & WEFT_CHANNEL_UNORDERED)
		__atomic_fetch_or(&weft_unordered_slots, 1U << slot, __ATOMIC_RELAXED);
	else
		__atomic_fetch_and(&weft_unordered_slots, ~(1U << slot), __ATOMIC_RELAXED);
	/* Pair with cpu_is_mapped() and map_copy(), which could otherwise follow a NULL pointer. */
	store_release(&shared->rseq_cpus, map->rseq_cpus);
	store_release(&shared->direct_cpus, map->direct_cpus);
	store_release(&shared->generation, map->generation);
	return true;
}

static bool map_copy(unsigned int slot, uint32_t generation, struct weft_map *map)
{
	if (load_acquire(&weft_maps[slot].generation) != generation)
		return false;
	*map = weft_maps[slot];
	read_barrier();
	return READ_ONCE(weft_maps[slot].generation) == generation;
}

static COLD NOINLINE enum weft_map_result map_create(unsigned int slot, struct weft_map *map)
{
	uint32_t *busy = &weft_process.unforked->mapping_slots, bit = 1U << slot;
	bool mapped;

	/* The thread that holds the bit may be the one that this signal handler has interrupted. */
	if (__atomic_fetch_or(busy, bit, __ATOMIC_ACQUIRE) & bit)
		return map_anew(slot / WEFT_SIDE_SLOTS, map) ? WEFT_MAP_PRIVATE : WEFT_MAP_FAILED;
	mapped = map_replace(slot, map);
	__atomic_fetch_and(busy, ~bit, __ATOMIC_RELEASE);
	return mapped ? WEFT_MAP_SHARED : WEFT_MAP_FAILED;
}

enum weft_map_result weft_map_get(unsigned int slot, struct weft_map *map)
{
	const struct weft_channel *live = weft_view_channel(&weft_view, slot);
	/* Pairs with the daemon's release, without which the rings might not be reset yet. */
	uint32_t generation = load_acquire(&live->generation);
	enum weft_map_result result = WEFT_MAP_FAILED;

	if (!(generation & 1))
		return WEFT_MAP_GONE;
	if (map_copy(slot, generation, map))
		return WEFT_MAP_SHARED;
	if (READ_ONCE(failures[slot].generation) == generation &&
	    add_relaxed(&failures[slot].nr_events, 1) % EVENTS_PER_RETRY)
		return WEFT_MAP_FAILED;

	*map = (struct weft_map){
		.generation = generation,
		.live_generation = &live->generation,
		.state = &weft_view.state->channels[slot],
		.channel = *live,
	};
	/* Keeps the compiler from reading the shared fields again, after they were checked. */
	read_barrier();
	if (!weft_map_is_persistent(map))
		map->rseq_cpus = map->channel.nr_cpus;
	if (map->channel.clock_source != WEFT_CLOCK_MONOTONIC &&
	    !(map->channel.flags & WEFT_CHANNEL_URGENT) && weft_contexts_are_cached(&map->channel))
		map->direct_cpus = map->rseq_cpus;
	if (map->channel.generation == generation && channel_is_valid(&map->channel))
		result = map_create(slot, map);
	if (result != WEFT_MAP_FAILED)
		return result;
	WRITE_ONCE(failures[slot].generation, generation);
	return weft_map_is_live(map) ? WEFT_MAP_FAILED : WEFT_MAP_GONE;
}
