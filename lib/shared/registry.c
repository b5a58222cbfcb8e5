// SPDX-License-Identifier: MIT
#include "lib/shared/registry.h"

#include <string.h>

#include "lib/shared/hash.h"
#include "lib/shared/sys.h"

/* A real chain has about twenty entries when the registry is full; a scribbled one may loop. */
#define MAX_CHAIN 256

static void *registry_at(struct weft_view *view, uint32_t offset, uint32_t size_bytes)
{
	uint32_t index = offset / WEFT_CHUNK_BYTES, within = offset % WEFT_CHUNK_BYTES;
	uint8_t *chunk;

	if (index >= WEFT_NR_CHUNKS || size_bytes > WEFT_CHUNK_BYTES - within)
		return NULL;
	chunk = load_acquire(&view->chunks[index]);
	if (!chunk)
		chunk = view->map_chunk(index);
	return chunk ? chunk + within : NULL;
}

struct weft_entry *weft_registry_entry(struct weft_view *view, uint32_t offset,
				       uint32_t *size_bytes)
{
	struct weft_entry *entry;

	if (!offset || offset % WEFT_ENTRY_ALIGN)
		return NULL;
	entry = registry_at(view, offset, sizeof(*entry));
	if (!entry)
		return NULL;
	*size_bytes = READ_ONCE(entry->size_bytes);
	if (*size_bytes > WEFT_MAX_DESC_BYTES)
		return NULL;
	return registry_at(view, offset, sizeof(*entry) + *size_bytes);
}

struct key {
	const struct weft_piece *pieces;
	unsigned int nr_pieces;
	uint32_t size_bytes;
	uint32_t hash;
};

static bool key_equals(const struct key *key, const uint8_t *description)
{
	for (unsigned int i = 0; i < key->nr_pieces; i++) {
		if (memcmp(description, key->pieces[i].data, key->pieces[i].size_bytes) != 0)
			return false;
		description += key->pieces[i].size_bytes;
	}
	return true;
}

static uint32_t chain_find(struct weft_view *view, uint32_t offset, const struct key *key)
{
	for (int i = 0; i < MAX_CHAIN; i++) {
		uint32_t size_bytes;
		struct weft_entry *entry = weft_registry_entry(view, offset, &size_bytes);

		if (!entry)
			break;
		if (size_bytes == key->size_bytes && READ_ONCE(entry->hash) == key->hash &&
		    key_equals(key, (const uint8_t *)(entry + 1)))
			return offset;
		offset = READ_ONCE(entry->next);
	}
	return 0;
}

/* The registry is sparse, so its pages must be had before they are written. */
static bool pages_touch(struct weft_view *view, uint32_t offset, uint32_t size_bytes)
{
	for (uint32_t page = offset / MIN_PAGE_BYTES; page * MIN_PAGE_BYTES < offset + size_bytes;
	     page++) {
		void *address = registry_at(view, page * MIN_PAGE_BYTES, sizeof(uint32_t));

		if (READ_ONCE(view->touched_page) == page + 1)
			continue;
		if (!address || !weft_touch(address))
			return false;
		WRITE_ONCE(view->touched_page, page + 1);
	}
	return true;
}

static uint32_t space_claim(struct weft_view *view, uint32_t size_bytes)
{
	uint32_t used = READ_ONCE(view->state->registry_used), offset;

	do {
		if (used >= WEFT_REGISTRY_BYTES)
			return 0;
		/* Offset 0 ends a chain. */
		offset = used ? ALIGN_UP(used, WEFT_ENTRY_ALIGN) : WEFT_ENTRY_ALIGN;
		if (offset % WEFT_CHUNK_BYTES + size_bytes > WEFT_CHUNK_BYTES)
			offset = ALIGN_UP(offset, WEFT_CHUNK_BYTES);
		if (!pages_touch(view, offset, size_bytes))
			return 0;
	} while (!compare_and_swap(&view->state->registry_used, &used, offset + size_bytes));
	return offset;
}

static uint32_t entry_add(struct weft_view *view, const struct key *key, uint32_t *bucket)
{
	uint32_t entry_bytes = sizeof(struct weft_entry) + key->size_bytes;
	uint32_t offset = space_claim(view, entry_bytes), first = READ_ONCE(*bucket);
	struct weft_entry *entry;
	uint8_t *description;

	if (!offset)
		return 0;
	entry = registry_at(view, offset, entry_bytes);
	*entry = (struct weft_entry){ .hash = key->hash, .size_bytes = key->size_bytes };
	description = (uint8_t *)(entry + 1);
	for (unsigned int i = 0; i < key->nr_pieces; i++)
		description = mempcpy(description, key->pieces[i].data, key->pieces[i].size_bytes);

	/*
	 * Pairs with the acquire of whoever reads the bucket, who could otherwise see a description
	 * that is not yet written. Two programs that add one description at once both succeed.
	 */
	do
		entry->next = first;
	while (!compare_and_swap(bucket, &first, offset));
	return offset;
}

uint32_t weft_registry_intern(struct weft_view *view, const struct weft_piece *pieces,
			      unsigned int nr_pieces)
{
	struct key key = { pieces, nr_pieces, 0, WEFT_HASH_SEED };
	uint32_t *bucket, offset;

	for (unsigned int i = 0; i < nr_pieces; i++) {
		if (pieces[i].size_bytes > WEFT_MAX_DESC_BYTES - key.size_bytes)
			return 0;
		key.size_bytes += pieces[i].size_bytes;
		key.hash = weft_hash(key.hash, pieces[i].data, pieces[i].size_bytes);
	}
	bucket = &weft_view_buckets(view)[(key.hash ^ key.hash >> 16) % WEFT_NR_BUCKETS];
	offset = chain_find(view, load_acquire(bucket), &key);
	return offset ? offset : entry_add(view, &key, bucket);
}

void weft_registry_walk(struct weft_view *view, void (*visit)(uint32_t offset, void *arg),
			void *arg)
{
	uint32_t *buckets = weft_view_buckets(view);
	size_t budget = WEFT_REGISTRY_BYTES / sizeof(struct weft_entry);

	for (unsigned int i = 0; i < WEFT_NR_BUCKETS; i++) {
		uint32_t offset = load_acquire(&buckets[i]), size_bytes;

		for (int depth = 0; depth < MAX_CHAIN && budget; depth++, budget--) {
			struct weft_entry *entry = weft_registry_entry(view, offset, &size_bytes);

			if (!entry)
				break;
			visit(offset, arg);
			offset = READ_ONCE(entry->next);
		}
	}
}
