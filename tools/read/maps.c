// SPDX-License-Identifier: MIT
#include "tools/read/maps.h"

#include <inttypes.h>

/* The kernel puts this after the path of a file that has been deleted or replaced. */
#define DELETED " (deleted)"

struct mapping {
	uint64_t start;
	struct binary_facts facts;
	struct binary *binary; /* opened on first use, when the facts are complete */
};

static GArray *mappings_of(const struct maps *maps, uint64_t process)
{
	return maps->processes ? g_hash_table_lookup(maps->processes, &process) : NULL;
}

static struct mapping *mapping_find(GArray *mappings, uint64_t address)
{
	for (guint i = 0; mappings && i < mappings->len; i++) {
		struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

		if (address - mapping->start < mapping->facts.size_bytes)
			return mapping;
	}
	return NULL;
}

static void range_unmap(GArray *mappings, uint64_t start, uint64_t size_bytes)
{
	for (guint i = mappings->len; i--;) {
		const struct mapping *old = &g_array_index(mappings, struct mapping, i);

		if (start - old->start < old->facts.size_bytes || old->start - start < size_bytes)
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

static struct mapping mapping_of(const struct event *event)
{
	const char *text = event_text(event, 2);
	bool is_deleted = g_str_has_suffix(text, DELETED);
	g_autofree char *path = g_strndup(text, strlen(text) - (is_deleted ? strlen(DELETED) : 0));

	return (struct mapping){
		.start = (uint64_t)event_integer(event, 0),
		.facts = { .path = g_intern_string(path),
			   .size_bytes = (uint64_t)event_integer(event, 1),
			   .is_measured = event->type->slots[3].member,
			   .has_build_id = event_integer(event, 3),
			   .was_gone = is_deleted,
			   .seen_ns = event->has_time ? event->time_ns : INT64_MAX },
	};
}

/* The dl helper's events repeat a load, and a later dump cannot read a file that has gone. */
static bool tells_less(const struct event *event, const struct mapping *added,
		       const struct mapping *known)
{
	if (!known || known->start != added->start || known->facts.path != added->facts.path)
		return false;
	if (event->is_from_dump)
		return added->facts.was_gone && !added->facts.has_build_id;
	return known->facts.fingerprint.loaded &&
	       g_str_has_prefix(event->type->name, "lttng_ust_dl:");
}

static void mapping_add(struct maps *maps, uint64_t process, const struct event *event)
{
	GArray *mappings = mappings_of(maps, process);
	struct mapping added = mapping_of(event);

	if (tells_less(event, &added, mapping_find(mappings, added.start)))
		return;
	if (!mappings) {
		mappings = g_array_new(false, false, sizeof(added));
		g_hash_table_insert(maps->processes, g_memdup2(&process, sizeof(process)),
				    mappings);
	}
	range_unmap(mappings, added.start, added.facts.size_bytes);
	g_array_append_val(mappings, added);
}

static void facts_add(struct binary_facts *facts, const struct event *event)
{
	struct weft_fingerprint fingerprint;

	switch (event->type->meaning) {
	case MEANING_BUILD_ID:
		facts->build_id = build_id_text(event_slot(event, 1));
		break;
	case MEANING_DEBUG_LINK:
		facts->debug_link = g_intern_string(event_text(event, 1));
		facts->debug_crc = (uint32_t)event_integer(event, 2);
		break;
	default:
		fingerprint = (struct weft_fingerprint){ (uint64_t)event_integer(event, 1),
							 (uint64_t)event_integer(event, 2) };
		facts->was_gone |= !fingerprint.loaded;
		if (fingerprint.loaded > WEFT_FINGERPRINT_EMPTY)
			facts->fingerprint = fingerprint;
	}
}

void maps_take(struct maps *maps, const struct event *event)
{
	uint64_t process = event_process(event), start = (uint64_t)event_integer(event, 0);
	GArray *mappings = mappings_of(maps, process);
	struct mapping *known = mapping_find(mappings, start);
	enum meaning meaning = event->type->meaning;

	if (!maps->processes) {
		maps->processes = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
							(GDestroyNotify)g_array_unref);
		maps->symbols = g_new0(struct memo, 1);
	}
	memo_forget(maps->symbols);
	if (meaning == MEANING_BINARY) {
		mapping_add(maps, process, event);
	} else if (meaning == MEANING_CHROOT) {
		binary_roots_add(event_text(event, 0));
	} else if (meaning == MEANING_DUMP_START) {
		/* A program dumps only as it starts or is forked. LTTng's also dump on demand. */
		if (process && event->type->layout->trace->is_wefts && !event->is_from_dump)
			g_hash_table_remove(maps->processes, &process);
	} else if (known && meaning == MEANING_UNLOAD) {
		range_unmap(mappings, start, 1);
	} else if (known && (meaning == MEANING_BUILD_ID || meaning == MEANING_DEBUG_LINK ||
			     meaning == MEANING_FINGERPRINT)) {
		facts_add(&known->facts, event);
		known->binary = NULL;
	}
}

const struct symbol *maps_symbol_seek(const struct maps *maps, uint64_t process, uint64_t address)
{
	struct mapping *mapping = mapping_find(mappings_of(maps, process), address);

	if (!mapping)
		return memo_keep(maps->symbols, address, process, NULL);
	if (!mapping->binary) {
		mapping->binary = binary_get(&mapping->facts);
		/* That may have found a better file for a binary that is already in use. */
		memo_forget(maps->symbols);
	}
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
