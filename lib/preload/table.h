/* SPDX-License-Identifier: MIT */
/*
 * A table that only grows, with a word as its key. It takes no lock and calls no malloc(), so any
 * wrapper may use it, and fork() always finds it whole. Zeroes are an empty table.
 */
#ifndef WEFT_TABLE_H
#define WEFT_TABLE_H

#include <stddef.h>

#include "lib/shared/sys.h"

#define TABLE_BRANCH_BITS 2

/* The start of each item. The items form a tree, in which the hash of a key spells its path. */
struct table_item {
	uintptr_t key;
	struct table_item *branches[1 << TABLE_BRANCH_BITS];
};

struct table {
	struct table_item *root;
	size_t nr_items;
};

/* Returns NULL if there is no such item. */
HIDDEN void *table_find(struct table *table, uintptr_t key);

/* Adds an item of zeroes if there is none. Returns NULL if memory has run out. Leaves errno alone.
 */
HIDDEN void *table_get(struct table *table, uintptr_t key, size_t item_bytes);

HIDDEN void table_visit(struct table *table, void (*visit)(void *item, void *arg), void *arg);

#endif
