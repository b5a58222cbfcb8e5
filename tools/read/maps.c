// SPDX-License-Identifier: MIT
#include "tools/read/maps.h"

#include <inttypes.h>

struct mapping {
	uint64_t start, size_bytes;
	const char *path, *build_id, *debug_link; /* interned */
	struct binary *binary; /* opened on first use, when the three texts above are known */
};

static GArray *mappings_of(const struct maps *maps, uint64_t process)
{
	return maps->processes ? g_hash_table_lookup(maps->processes, &process) : NULL;
}

static struct mapping *mapping_find(GArray *mappings, uint64_t address)
{
	for (guint i = 0; mappings && i < mappings->len; i++) {
		struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

		if (address - mapping->start < mapping->size_bytes)
			return mapping;
	}
	return NULL;
}

static void range_unmap(GArray *mappings, uint64_t start, uint64_t size_bytes)
{
	for (guint i = mappings->len; i--;) {
		const struct mapping *old = &g_array_index(mappings, struct mapping, i);

		if (start - old->start < old->size_bytes || old->start - start < size_bytes)
			g_array_remove_index_fast(mappings, i);
	}
}

static const char *build_id_text(struct field_ref bytes)
{
	g_autoptr(GString) hex = g_string_new("");
	struct field_ref byte;

	if (!field_is(bytes, FIELD_ARRAY))
		return NULL;
	for (uint64_t left = field_elements(bytes, &byte); left; left--, byte.at = field_end(byte))
		g_string_append_printf(hex, "%02x", (uint8_t)field_integer(byte, 0));
	return hex->len ? g_intern_string(hex->str) : NULL;
}

void maps_take(struct maps *maps, const struct event *event)
{
	uint64_t process = event_process(event), start = (uint64_t)event_integer(event, 0);
	GArray *mappings = mappings_of(maps, process);
	struct mapping *known = mapping_find(mappings, start);
	enum meaning meaning = event->type->meaning;

	if (!maps->processes) {
		maps->processes = g_hash_table_new(g_int64_hash, g_int64_equal);
		maps->symbols = g_new0(struct memo, 1);
	}
	memo_forget(maps->symbols);
	if (meaning == MEANING_BINARY) {
		struct mapping added = { .start = start,
					 .size_bytes = (uint64_t)event_integer(event, 1),
					 .path = g_intern_string(event_text(event, 2)) };

		if (!mappings) {
			mappings = g_array_new(false, false, sizeof(added));
			g_hash_table_insert(maps->processes, g_memdup2(&process, sizeof(process)),
					    mappings);
		}
		range_unmap(mappings, start, added.size_bytes);
		g_array_append_val(mappings, added);
	} else if (known && meaning == MEANING_BUILD_ID) {
		known->build_id = build_id_text(event_slot(event, 1));
		known->binary = NULL;
	} else if (known && meaning == MEANING_DEBUG_LINK) {
		known->debug_link = g_intern_string(event_text(event, 1));
	} else if (known && meaning == MEANING_UNLOAD) {
		range_unmap(mappings, start, 1);
	}
}

const struct symbol *maps_symbol_seek(const struct maps *maps, uint64_t process, uint64_t address)
{
	struct mapping *mapping = mapping_find(mappings_of(maps, process), address);

	if (!mapping)
		return memo_keep(maps->symbols, address, process, NULL);
	if (!mapping->binary)
		mapping->binary = binary_get(mapping->path, mapping->build_id, mapping->debug_link);
	return memo_keep(maps->symbols, address, process,
			 (void *)binary_symbol(mapping->binary, address - mapping->start));
}

const char *maps_place(const struct maps *maps, uint64_t process, uint64_t address)
{
	const struct symbol *symbol = maps_symbol(maps, process, address);
	char hex[24];

	if (symbol)
		return symbol_place(symbol);
	snprintf(hex, sizeof(hex), "0x%" PRIx64, address);
	return g_intern_string(hex);
}
