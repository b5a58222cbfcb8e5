/* SPDX-License-Identifier: MIT */
/* Open calls, by the address of something that stands for each. It holds no reference to that. */
#ifndef WEFT_PYTHON_TABLE_H
#define WEFT_PYTHON_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct open_call {
	uintptr_t key; /* 0 in an empty slot */
	uint64_t identity;
	uint32_t nr_forks; /* how many forks lay behind the process that began it */

	/* Only for a coroutine. */
	int line; /* where it was last suspended */
	void *code; /* a reference to its code object */
	bool running; /* its latest event was an entry */
};

/* All zeroes when it is empty. */
struct table {
	struct open_call *slots;
	size_t nr_slots;
	size_t nr_used;
};

/* A pointer that these return is valid until the table next changes. */
struct open_call *table_find(const struct table *table, uintptr_t key);
/* Returns the key's slot, old or new, or NULL if there is no memory. */
struct open_call *table_add(struct table *table, uintptr_t key);
void table_remove(struct table *table, struct open_call *call);
void table_clear(struct table *table);

#endif
