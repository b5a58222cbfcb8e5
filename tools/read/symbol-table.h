/* SPDX-License-Identifier: MIT */
/* A binary's symbols, by address. libdw's own search goes through all of them for each address. */
#ifndef WEFT_READ_SYMBOL_TABLE_H
#define WEFT_READ_SYMBOL_TABLE_H

#include <elfutils/libdwfl.h>
#include <glib.h>
#include <stdbool.h>

struct table_symbol {
	const char *name;
	uint64_t start, size_bytes;
	uint64_t reach; /* no symbol up to this one in the table covers a higher address */
	unsigned int binding_rank;
	bool is_function;
};

GArray *symbol_table_read(Dwfl_Module *module);

/* Returns the innermost symbol that covers @address, or a label at just that address, or NULL. */
const struct table_symbol *symbol_table_find(const GArray *table, uint64_t address);

#endif
