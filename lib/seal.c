// SPDX-License-Identifier: MIT
#include "seal.h"

#include <string.h>

#include <uapi/seal.h>

#include "attach.h"
#include "lib/shared/registry.h"
#include "ring.h"

void weft_seal(const struct weft_map *map, const struct weft_draft *draft,
	       const struct weft_commit *commit, uint32_t index, uint32_t offset)
{
	const struct weft_channel *channel = &map->channel;
	uint64_t *seal = (uint64_t *)(uintptr_t)draft->contexts + channel->context_bytes / 8 - 1;
	struct weft_record header = { draft->size_bytes, draft->id, commit->ticks };
	uint64_t sum;

	if (index >= channel->nr_cpus)
		header.id_cpu |= commit->cpu << WEFT_RECORD_ID_BITS;
	*seal = 0;
	sum = weft_sum_bytes(channel->seed, draft->contexts, draft->contexts_bytes);
	sum = weft_sum_bytes(sum, draft->scalars, draft->scalars_bytes);
	for (size_t i = 0; i < draft->nr_parts; i++)
		sum = weft_sum_part(sum, draft->parts[i].data,
				    (uint32_t)draft->parts[i].size_bytes);
	sum = weft_seal_sum(sum, &header, index, offset, commit->nr_records);
	*seal = sum << 32 | commit->nr_records;
}

/* Other programs can write all of the catalog and the entry, so each size is read once. */
static bool item_add(struct weft_catalog *catalog, const struct weft_channel *channel,
		     uint32_t event_id)
{
	const struct weft_entry *entry;
	uint32_t first = weft_catalog_first_item(channel->catalog_bytes), size_bytes, item_bytes;
	uint32_t used = READ_ONCE(catalog->used_bytes);
	struct weft_catalog_item *item;

	entry = weft_registry_entry(&weft_view, event_id * WEFT_ENTRY_ALIGN, &size_bytes);
	if (!entry)
		return false;
	item_bytes = (uint32_t)ALIGN_UP(sizeof(*item) + size_bytes, sizeof(uint64_t));
	do {
		if (used % sizeof(uint64_t) ||
		    (uint64_t)used + item_bytes > channel->catalog_bytes - first)
			return false;
	} while (!compare_and_swap(&catalog->used_bytes, &used, used + item_bytes));

	item = (void *)((uint8_t *)catalog + first + used);
	memcpy(item + 1, entry + 1, size_bytes);
	*item = (struct weft_catalog_item){ event_id, size_bytes,
					    weft_catalog_sum(channel->seed, event_id, item + 1,
							     size_bytes) };
	return true;
}

/* Returns the event's place in the index, or the free one that it would take, or NULL. */
static NOINLINE uint32_t *place_find(struct weft_catalog *catalog, uint32_t catalog_bytes,
				     uint32_t event_id)
{
	uint32_t nr_places = catalog_bytes / WEFT_CATALOG_BYTES_PER_ID;

	for (uint32_t i = 0; i < nr_places; i++) {
		uint32_t *place = &catalog->index[(event_id + i) & (nr_places - 1)];
		uint32_t id = READ_ONCE(*place);

		if (!id || id == event_id)
			return place;
	}
	return NULL;
}

/*
 * The item comes before its place in the index, so a writer that is killed in between costs others
 * nothing. Writers that race each add an item, and one that loses its place adds another later.
 *
 * Any ring's lock keeps the memory from becoming another channel's while this thread is stopped.
 * The event matters more than that, so if all locks are taken, the thread goes on without one.
 */
static COLD NOINLINE bool describe(const struct weft_map *map, struct weft_catalog *catalog,
				   uint32_t *place, uint32_t event_id)
{
	uint32_t nr_rings = map->channel.nr_cpus + map->channel.nr_spares, index = 0, none = 0;
	uint64_t lock = 0;
	bool is_added;

	while (index < nr_rings && !lock)
		lock = weft_ring_trylock(&map->controls[index++]);
	is_added = weft_map_is_live(map) && item_add(catalog, &map->channel, event_id);
	if (is_added)
		compare_and_swap(place, &none, event_id);
	if (lock)
		weft_ring_unlock(&map->controls[index - 1], lock);
	return is_added;
}

bool weft_catalog_add(const struct weft_map *map, uint32_t event_id)
{
	struct weft_catalog *catalog = (void *)(map->data + weft_channel_data_bytes(&map->channel));
	uint32_t *place = place_find(catalog, map->channel.catalog_bytes, event_id);

	return place &&
	       (load_acquire(place) == event_id || describe(map, catalog, place, event_id));
}
