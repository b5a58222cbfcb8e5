// SPDX-License-Identifier: MIT
#include "tools/code/tally.h"

static guint cell_hash(const void *key)
{
	const struct cell *cell = key;

	return (guint)(((uintptr_t)cell->stack + cell->state + 0x10001 * cell->key) *
			       0x9e3779b97f4a7c15ULL >>
		       32);
}

static gboolean cell_equal(const void *first, const void *second)
{
	const struct cell *a = first, *b = second;

	return a->stack == b->stack && a->key == b->key && a->state == b->state;
}

GHashTable *tally_new(void)
{
	return g_hash_table_new_full(cell_hash, cell_equal, g_free, NULL);
}

bool tally_add(GHashTable *tally, const struct cell *cell)
{
	struct cell *sum = g_hash_table_lookup(tally, cell);

	if (!sum)
		return g_hash_table_add(tally, g_memdup2(cell, sizeof(*cell)));
	sum->count += cell->count;
	sum->ns = ns_add(sum->ns, cell->ns);
	return false;
}

/* The order of a hash table follows addresses in memory, and must not show in a report. */
static int cell_compare(const void *first, const void *second)
{
	const struct cell *a = first, *b = second;

	return (a->stack->serial > b->stack->serial) - (a->stack->serial < b->stack->serial);
}

void tally_select(GHashTable *tally, uint64_t low, uint64_t high, GArray *cells)
{
	GHashTableIter all;
	void *item;

	g_hash_table_iter_init(&all, tally);
	while (g_hash_table_iter_next(&all, &item, NULL)) {
		const struct cell *cell = item;

		if (cell->key >= low && cell->key <= high)
			g_array_append_vals(cells, cell, 1);
	}
	g_array_sort(cells, cell_compare);
}
