// SPDX-License-Identifier: MIT
#include "tools/read/symbol-table.h"

#define SYMBOL(table, index) (&g_array_index(table, struct table_symbol, index))

/* Of the symbols at one address, the best comes last: a global one, and then the smallest. */
static int symbol_compare(const void *left, const void *right)
{
	const struct table_symbol *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	if (a->binding_rank != b->binding_rank)
		return a->binding_rank < b->binding_rank ? -1 : 1;
	return (a->size_bytes < b->size_bytes) - (a->size_bytes > b->size_bytes);
}

GArray *symbol_table_read(Dwfl_Module *module)
{
	GArray *table = g_array_new(false, false, sizeof(struct table_symbol));
	uint64_t reach = 0;

	/* The sort is stable, so among equals this makes the file's first the best. */
	for (int i = dwfl_module_getsymtab(module) - 1; i > 0; i--) {
		GElf_Sym entry = { 0 };
		GElf_Addr start = 0;
		const char *name =
			dwfl_module_getsym_info(module, i, &entry, &start, NULL, NULL, NULL);
		int type = GELF_ST_TYPE(entry.st_info), binding = GELF_ST_BIND(entry.st_info);
		struct table_symbol symbol = {
			.name = name,
			.start = start,
			.size_bytes = entry.st_size,
			.binding_rank = binding == STB_GLOBAL ? 2 : binding != STB_LOCAL,
			.is_function = type == STT_FUNC,
		};

		if (name && *name && entry.st_shndx != SHN_UNDEF && type != STT_SECTION &&
		    type != STT_FILE && type != STT_TLS)
			g_array_append_val(table, symbol);
	}
	g_array_sort(table, symbol_compare);
	for (guint i = 0; i < table->len; i++) {
		reach = MAX(reach, SYMBOL(table, i)->start + SYMBOL(table, i)->size_bytes);
		SYMBOL(table, i)->reach = reach;
	}
	return table;
}

const struct table_symbol *symbol_table_find(const GArray *table, uint64_t address)
{
	const struct table_symbol *label = NULL;
	guint low = 0;

	for (guint high = table->len; low < high;) {
		guint middle = low + (high - low) / 2;

		if (SYMBOL(table, middle)->start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	while (low-- && SYMBOL(table, low)->reach >= address) {
		const struct table_symbol *symbol = SYMBOL(table, low);

		if (address - symbol->start < symbol->size_bytes)
			return symbol;
		/* A label with no size would otherwise lend its name to all that follows it. */
		if (!label && symbol->start == address)
			label = symbol;
	}
	return label;
}
