// SPDX-License-Identifier: MIT
#include "tools/read/maps.h"

#include <inttypes.h>

#include "tools/read/binary-links.h"
#include "tools/read/unloads.h"

/* The kernel puts this after the path of a file that has been deleted or replaced. */
#define DELETED " (deleted)"

struct mapping {
	uint64_t start;
	struct binary_facts facts;
	struct binary *binary; /* opened on first use, when the facts are complete */
	int64_t sure_ns; /* it was loaded then, unless it is disowned */
	bool is_listed; /* a dump told of it, and not a load */
	bool is_lasting; /* it cannot be unloaded */
	bool is_disowned; /* the trace lacks some unload, which may be its own */
};

/* What the events of a process's dumps are, while they come. */
enum listing {
	LISTING_OTHER,
	LISTING_FIRST, /* a program's own, in the order in which the loader brought the binaries */
	LISTING_REPEAT, /* after a count of unloads */
	LISTING_STALE, /* a repeat that an unload has overtaken */
};

struct map {
	uint64_t process;
	const struct machine *machine;
	GArray *mappings;
	struct unload_tally tally;
	int64_t checked_ns; /* of its latest count of unloads, or of its beginning */
	enum listing listing;
	bool has_links; /* the binaries that the lasting ones need are marked */
};

static void map_free(void *data)
{
	struct map *map = data;

	g_array_unref(map->mappings);
	g_free(map);
}

static struct map *map_of(const struct maps *maps, uint64_t process)
{
	return maps->processes ? g_hash_table_lookup(maps->processes, &process) : NULL;
}

static struct map *map_add(struct maps *maps, const struct event *event)
{
	struct map *map = g_new0(struct map, 1);

	map->process = event_process(event);
	map->machine = event->type->machine;
	map->mappings = g_array_new(false, false, sizeof(struct mapping));
	map->checked_ns = event->time_ns;
	g_hash_table_replace(maps->processes, &map->process, map);
	return map;
}

static struct mapping *mapping_at(const struct map *map, guint index)
{
	return &g_array_index(map->mappings, struct mapping, index);
}

static struct mapping *mapping_find(const struct map *map, uint64_t address)
{
	for (guint i = 0; map && i < map->mappings->len; i++) {
		struct mapping *mapping = mapping_at(map, i);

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

const char *build_id_text(struct field_ref bytes)
{
	g_autoptr(GString) hex = g_string_new("");
	struct field_ref byte;

	if (!field_is(bytes, FIELD_ARRAY))
		return NULL;
	for (uint64_t left = field_elements(bytes, &byte); left; left--, byte.at = field_end(byte))
		g_string_append_printf(hex, "%02x", (uint8_t)field_integer(byte, 0));
	return hex->len ? g_intern_string(hex->str) : NULL;
}

static bool is_of_dump(const struct event *event)
{
	return g_str_has_prefix(event->type->name, "lttng_ust_statedump:");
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
		.sure_ns = event->time_ns,
		.is_listed = is_of_dump(event),
	};
}

/* Whether events may be missing since the binary was last known to be there. */
static bool was_unwatched(const struct maps *maps, const struct map *map,
			  const struct mapping *mapping)
{
	const int64_t *until_ns = maps->blind_until_ns ?
					  g_hash_table_lookup(maps->blind_until_ns, map->machine) :
					  NULL;

	return until_ns && *until_ns >= mapping->sure_ns;
}

/* Whether the events so far leave it open that the binary has been unloaded. */
static bool is_in_doubt(const struct maps *maps, const struct map *map,
			const struct mapping *mapping)
{
	return !mapping->is_lasting && (mapping->is_disowned || was_unwatched(maps, map, mapping));
}

/* The dl helper's events repeat a load, and a later dump cannot read a file that has gone. */
static bool tells_less(const struct event *event, const struct mapping *added,
		       const struct mapping *known)
{
	if (event->is_from_dump)
		return added->facts.was_gone && !added->facts.has_build_id;
	return known->facts.fingerprint.loaded &&
	       g_str_has_prefix(event->type->name, "lttng_ust_dl:");
}

/* Every program starts with these, and what dlopen() brings comes after them. */
static bool is_libc_or_loader(const char *path)
{
	static const char *const prefixes[] = { "libc.so", "libc-2.", "ld-linux", "ld-musl",
						"ld-2." };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (g_str_has_prefix(basename(path), prefixes[i]))
			return true;
	}
	return false;
}

static void mapping_add(const struct maps *maps, struct map *map, const struct event *event)
{
	struct mapping added = mapping_of(event);
	const struct mapping *known = mapping_find(map, added.start);
	bool is_own_dump = added.is_listed && !event->is_from_dump;

	if (known && known->start == added.start && known->facts.path == added.facts.path) {
		if (is_own_dump && map->listing == LISTING_REPEAT && !known->is_disowned)
			return;
		if (!is_in_doubt(maps, map, known) && tells_less(event, &added, known))
			return;
		added.is_lasting = known->is_lasting;
		added.is_listed |= known->is_listed;
	}
	range_unmap(map->mappings, added.start, added.facts.size_bytes);
	g_array_append_val(map->mappings, added);
	map->has_links = false;
	if (!is_own_dump || map->listing != LISTING_FIRST || !is_libc_or_loader(added.facts.path))
		return;
	for (guint i = 0; i < map->mappings->len; i++)
		mapping_at(map, i)->is_lasting |= mapping_at(map, i)->is_listed;
}

/* Returns NULL if there are several, since only one of them need be the one that is meant. */
static struct mapping *mapping_named(const struct map *map, const char *name)
{
	struct mapping *found = NULL;

	for (guint i = 0; i < map->mappings->len; i++) {
		struct mapping *mapping = mapping_at(map, i);

		if (binary_links_get(&mapping->facts)->name != name)
			continue;
		if (found)
			return NULL;
		found = mapping;
	}
	return found;
}

/* Only a program's first dump has an order to go by, so this asks the files what lasts. */
static void links_follow(struct map *map)
{
	g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) waiting = g_ptr_array_new();

	map->has_links = true;
	for (guint i = 0; i < map->mappings->len; i++) {
		struct mapping *mapping = mapping_at(map, i);
		const struct binary_links *links = binary_links_get(&mapping->facts);

		mapping->is_lasting |= links->is_lasting;
		if (mapping->is_lasting && mapping->is_listed)
			g_ptr_array_extend(waiting, links->needed, NULL, NULL);
	}
	for (guint i = 0; i < waiting->len; i++) {
		struct mapping *mapping = g_hash_table_add(reached, waiting->pdata[i]) ?
						  mapping_named(map, waiting->pdata[i]) :
						  NULL;

		if (!mapping || !mapping->is_listed)
			continue;
		mapping->is_lasting = true;
		g_ptr_array_extend(waiting, binary_links_get(&mapping->facts)->needed, NULL, NULL);
	}
}

static enum unload_verdict next_count_ask(struct maps *maps, const struct map *map)
{
	if (!map->machine->declared_meanings[MEANING_UNLOAD_COUNT])
		return UNLOADS_UNKNOWN;
	if (!maps->unload_checks)
		maps->unload_checks = unload_checks_read(maps->folder);
	return unload_checks_ask(maps->unload_checks, map->process, map->checked_ns);
}

static bool has_stayed(struct maps *maps, struct map *map, const struct mapping *mapping)
{
	if (was_unwatched(maps, map, mapping) && next_count_ask(maps, map) == UNLOADS_STARTLESS)
		return false;
	if (!is_in_doubt(maps, map, mapping))
		return true;
	if (!map->has_links)
		links_follow(map);
	return mapping->is_lasting ||
	       (!mapping->is_disowned && next_count_ask(maps, map) == UNLOADS_WHOLE);
}

static void count_take(const struct maps *maps, struct map *map, const struct event *event)
{
	bool is_whole = unload_tally_check(&map->tally, event);

	for (guint i = map->mappings->len; i--;) {
		struct mapping *mapping = mapping_at(map, i);

		if (count_lacks_start(event) && was_unwatched(maps, map, mapping)) {
			g_array_remove_index_fast(map->mappings, i);
			continue;
		}
		mapping->is_disowned |= !is_whole && is_in_doubt(maps, map, mapping);
		mapping->sure_ns = event->time_ns;
	}
	map->checked_ns = event->time_ns;
	map->listing = LISTING_REPEAT;
}

static void unload_take(struct map *map, uint64_t start)
{
	range_unmap(map->mappings, start, 1);
	map->tally.nr_seen++;
	map->listing = map->listing >= LISTING_REPEAT ? LISTING_STALE : LISTING_OTHER;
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

static void maps_begin(struct maps *maps, const char *folder)
{
	g_clear_pointer(&maps->unload_checks, g_hash_table_unref);
	g_free(maps->folder);
	maps->folder = g_strdup(folder);
}

static void maps_blind(struct maps *maps, const struct machine *machine, int64_t until_ns)
{
	const int64_t *known_ns;

	if (!maps->blind_until_ns)
		maps->blind_until_ns = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	known_ns = g_hash_table_lookup(maps->blind_until_ns, machine);
	if (known_ns && *known_ns >= until_ns)
		return;
	g_hash_table_insert(maps->blind_until_ns, (void *)machine,
			    g_memdup2(&until_ns, sizeof(until_ns)));
	if (maps->symbols)
		memo_forget(maps->symbols);
}

struct map_hooks maps_hooks(struct maps *maps)
{
	return (struct map_hooks){ maps, maps_begin, maps_blind };
}

static void map_take(const struct maps *maps, struct map *map, const struct event *event)
{
	uint64_t start = (uint64_t)event_integer(event, 0);
	enum meaning meaning = event->type->meaning;
	struct mapping *known = mapping_find(map, start);

	if (map->listing == LISTING_STALE && is_of_dump(event) && !event->is_from_dump)
		return;
	if (meaning == MEANING_BINARY) {
		mapping_add(maps, map, event);
	} else if (meaning == MEANING_UNLOAD) {
		unload_take(map, start);
	} else if (meaning == MEANING_UNLOAD_COUNT) {
		count_take(maps, map, event);
	} else if (known && (meaning == MEANING_BUILD_ID || meaning == MEANING_DEBUG_LINK ||
			     meaning == MEANING_FINGERPRINT)) {
		facts_add(&known->facts, event);
		known->binary = NULL;
		map->has_links = false;
	} else if (map->listing == LISTING_FIRST && !event->is_from_dump &&
		   g_str_has_suffix(event->type->name, ":end")) {
		map->listing = LISTING_OTHER;
	}
}

void maps_take(struct maps *maps, const struct event *event)
{
	struct map *map = map_of(maps, event_process(event));

	if (meaning_is_of_stacks(event->type->meaning))
		return;
	if (!maps->processes) {
		maps->processes =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, map_free);
		maps->symbols = g_new0(struct memo, 1);
	}
	memo_forget(maps->symbols);
	if (event->type->meaning == MEANING_CHROOT)
		binary_roots_add(event_text(event, 0));
	else if (event_starts_map(event))
		map_add(maps, event)->listing = LISTING_FIRST;
	else
		map_take(maps, map ? map : map_add(maps, event), event);
}

const struct symbol *maps_symbol_seek(const struct maps *maps, uint64_t process, uint64_t address)
{
	struct map *map = map_of(maps, process);
	struct mapping *mapping = mapping_find(map, address);

	/* What is read on first use changes no answer, and so counts as constant. */
	if (!mapping || !has_stayed((struct maps *)maps, map, mapping))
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
