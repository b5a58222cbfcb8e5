// SPDX-License-Identifier: MIT
#include "table.h"

#include <sys/mman.h>

#define CHUNK_BYTES (256 * 1024UL)
#define ITEM_ALIGN 8

/* It is odd, so no two keys have the same hash, and no path is longer than a hash. */
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

struct chunk {
	size_t used_bytes;
	char bytes[] __attribute__((aligned(ITEM_ALIGN)));
};

static struct chunk *newest;

static void *memory_take(size_t size_bytes)
{
	struct chunk *chunk = load_acquire(&newest);
	size_t end = chunk ? add_relaxed(&chunk->used_bytes, size_bytes) : SIZE_MAX;
	int saved_errno = errno;

	if (end <= CHUNK_BYTES - sizeof(*chunk))
		return chunk->bytes + end - size_bytes;
	chunk = mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	errno = saved_errno;
	if (chunk == MAP_FAILED)
		return NULL;
	chunk->used_bytes = size_bytes;
	/* Pairs with the acquire above, which could otherwise take the same bytes. */
	store_release(&newest, chunk);
	return chunk->bytes;
}

/* Returns the item, or NULL and in @link the place for it. */
ALWAYS_INLINE struct table_item *path_follow(struct table *table, uintptr_t key,
					     struct table_item ***link)
{
	uint64_t hash = key * GOLDEN_RATIO;
	struct table_item *item;

	for (*link = &table->root; (item = load_acquire(*link)) && item->key != key;
	     hash <<= TABLE_BRANCH_BITS)
		*link = &item->branches[hash >> (64 - TABLE_BRANCH_BITS)];
	return item;
}

void *table_find(struct table *table, uintptr_t key)
{
	return path_follow(table, key, &(struct table_item **){ NULL });
}

void *table_get(struct table *table, uintptr_t key, size_t item_bytes)
{
	struct table_item *item, *fresh = NULL, **link;

	while (!(item = path_follow(table, key, &link))) {
		fresh = fresh ? fresh : memory_take(ALIGN_UP(item_bytes, ITEM_ALIGN));
		if (!fresh)
			return NULL;
		fresh->key = key;
		/* Pairs with the acquire in path_follow(), which could otherwise see no key. */
		if (compare_and_swap(link, &item, fresh))
			add_relaxed(&table->nr_items, 1);
	}
	return item;
}

static void tree_visit(struct table_item *item, void (*visit)(void *item, void *arg), void *arg)
{
	if (!item)
		return;
	visit(item, arg);
	for (size_t i = 0; i < ARRAY_SIZE(item->branches); i++)
		tree_visit(load_acquire(&item->branches[i]), visit, arg);
}

void table_visit(struct table *table, void (*visit)(void *item, void *arg), void *arg)
{
	tree_visit(load_acquire(&table->root), visit, arg);
}
