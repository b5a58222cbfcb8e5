// SPDX-License-Identifier: MIT
/* Open addressing with linear probing. A table is at most half full. */
#include "table.h"

#include <stdlib.h>

#define MIN_SLOTS 64

static size_t home_of(const struct table *table, uintptr_t key)
{
	return (size_t)(key * 0x9e3779b97f4a7c15ULL >> 32) & (table->nr_slots - 1);
}

/* Returns the slot that has @key, or else the empty one where it belongs. */
static struct open_call *slot_of(const struct table *table, uintptr_t key)
{
	size_t i = home_of(table, key);

	while (table->slots[i].key && table->slots[i].key != key)
		i = (i + 1) & (table->nr_slots - 1);
	return &table->slots[i];
}

static __attribute__((cold)) bool table_resize(struct table *table, size_t nr_slots)
{
	struct table old = *table;
	struct open_call *slots = calloc(nr_slots, sizeof(*slots));

	if (!slots)
		return false;
	table->slots = slots;
	table->nr_slots = nr_slots;
	for (size_t i = 0; i < old.nr_slots; i++) {
		if (old.slots[i].key)
			*slot_of(table, old.slots[i].key) = old.slots[i];
	}
	free(old.slots);
	return true;
}

struct open_call *table_find(const struct table *table, uintptr_t key)
{
	struct open_call *call = table->nr_used ? slot_of(table, key) : NULL;

	return call && call->key ? call : NULL;
}

struct open_call *table_add(struct table *table, uintptr_t key)
{
	struct open_call *call;

	if (table->nr_used >= table->nr_slots / 2 &&
	    !table_resize(table, table->nr_slots ? 2 * table->nr_slots : MIN_SLOTS))
		return NULL;
	call = slot_of(table, key);
	table->nr_used += !call->key;
	call->key = key;
	return call;
}

void table_remove(struct table *table, struct open_call *call)
{
	size_t mask = table->nr_slots - 1, gap = (size_t)(call - table->slots);

	/* Move up each later call that a search would no longer reach. */
	for (size_t i = (gap + 1) & mask; table->slots[i].key; i = (i + 1) & mask) {
		if (((i - home_of(table, table->slots[i].key)) & mask) >= ((i - gap) & mask)) {
			table->slots[gap] = table->slots[i];
			gap = i;
		}
	}
	table->slots[gap].key = 0;
	if (--table->nr_used < table->nr_slots / 16 && table->nr_slots > MIN_SLOTS)
		table_resize(table, table->nr_slots / 2);
}

void table_clear(struct table *table)
{
	free(table->slots);
	*table = (struct table){ 0 };
}
