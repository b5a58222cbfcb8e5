// SPDX-License-Identifier: MIT
#include "tools/read/binary.h"

#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/base/util.h"
#include "tools/read/function-ranges.h"
#include "tools/read/source-lines.h"
#include "tools/read/symbol-table.h"

char *__cxa_demangle(const char *mangled, char *buffer, size_t *size, int *status);

struct binary {
	const char *path;
	GHashTable *searches; /* the interned paths from which its file has been sought */
	GHashTable *symbols; /* by offset */
	struct binary_file file;
	Dwfl_Module *module;
	Dwarf_Addr start; /* of the module */
	GArray *table;
	struct source_lines *lines; /* NULL until one is wanted */
	GArray *ranges; /* of its functions; NULL until one is wanted */
	bool lacked;
};

struct found_symbol {
	struct symbol symbol;
	struct binary *binary;
	uint64_t offset;
	const struct table_symbol *entry; /* or NULL */
	const char *place; /* NULL until it is wanted */
};

static GHashTable *binaries_by_key;
static GPtrArray *binaries;

/* libdw's own search knows no sysroot, and may ask a server. */
static int debuginfo_refuse(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			    const char *path, const char *link, GElf_Word crc, char **found)
{
	return -1;
}

static void binary_open(struct binary *binary)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = debuginfo_refuse };
	Dwfl *session = must(dwfl_begin(&callbacks));

	binary->table = NULL;
	binary->lines = NULL;
	g_clear_pointer(&binary->ranges, g_array_unref);
	binary->module = dwfl_report_elf(session, binary->path, binary->file.path, -1, 0, false);
	dwfl_report_end(session, NULL, NULL);
	if (!binary->module)
		return;
	dwfl_module_info(binary->module, NULL, &binary->start, NULL, NULL, NULL, NULL, NULL);
	binary->table = symbol_table_read(binary->module);
}

static const char *name_demangle(const char *name)
{
	g_autofree char *unversioned = g_strndup(name, strcspn(name, "@"));
	AUTO_FREE char *plain = NULL;

	/* It would also take a function called "f" for the type float. */
	if (g_str_has_prefix(unversioned, "_Z"))
		plain = __cxa_demangle(unversioned, NULL, NULL, &(int){ 0 });
	return g_intern_string(plain ? plain : unversioned);
}

static void symbol_find(struct binary *binary, struct found_symbol *found)
{
	const struct table_symbol *entry =
		binary->table ? symbol_table_find(binary->table, binary->start + found->offset) :
				NULL;

	found->binary = binary;
	found->entry = entry;
	found->place = NULL;
	found->symbol.plain_bytes = 0;
	found->symbol.found = entry;
	binary->lacked |= !entry && binary->file.worth < WORTH_SYMBOLS;
	found->symbol.name =
		entry ? name_demangle(entry->name) :
			g_strdup_printf("%s+0x%" PRIx64, basename(binary->path), found->offset);
}

static void binary_search(struct binary *binary, const struct binary_facts *facts)
{
	enum worth before = binary->file.worth;
	GHashTableIter symbols;
	void *found;

	binary_file_seek(&binary->file, facts);
	if (binary->file.worth == before || binary->file.worth < WORTH_EXPORTS)
		return;
	binary_open(binary);
	binary->lacked = false;
	g_hash_table_iter_init(&symbols, binary->symbols);
	while (g_hash_table_iter_next(&symbols, NULL, &found))
		symbol_find(binary, found);
}

struct binary *binary_get(const struct binary_facts *facts)
{
	g_autofree char *key = binary_facts_key(facts);
	struct binary *binary;

	if (!binaries) {
		binaries = g_ptr_array_new();
		binaries_by_key = g_hash_table_new(g_str_hash, g_str_equal);
	}
	binary = g_hash_table_lookup(binaries_by_key, key);
	if (!binary) {
		binary = g_new0(struct binary, 1);
		binary->path = facts->path;
		binary->searches = g_hash_table_new(NULL, NULL);
		binary->symbols = g_hash_table_new(g_int64_hash, g_int64_equal);
		g_hash_table_insert(binaries_by_key, g_steal_pointer(&key), binary);
		g_ptr_array_add(binaries, binary);
	}
	if (binary->file.worth < WORTH_LINES &&
	    g_hash_table_add(binary->searches, (void *)facts->path))
		binary_search(binary, facts);
	return binary;
}

const struct symbol *binary_symbol(struct binary *binary, uint64_t offset)
{
	struct found_symbol *found = g_hash_table_lookup(binary->symbols, &offset);

	if (!found) {
		found = g_new0(struct found_symbol, 1);
		found->offset = offset;
		symbol_find(binary, found);
		g_hash_table_insert(binary->symbols, &found->offset, found);
	}
	return &found->symbol;
}

static struct source_lines *lines_of(struct binary *binary)
{
	if (!binary->lines)
		binary->lines = source_lines_read(binary->module);
	return binary->lines;
}

static NOINLINE const char *place_find(const struct found_symbol *found)
{
	struct binary *binary = found->binary;
	uint64_t address = binary->start + found->offset, within = address - found->entry->start;
	GString *place = g_string_new(found->symbol.name);

	if (within)
		g_string_append_printf(place, "+0x%" PRIx64, within);
	if (found->entry->is_function) {
		/* An address in a function is where a call returns, which may be on the next line.
		 */
		source_line_append(place, lines_of(binary), address - (within > 1));
	}
	return g_string_free(place, false);
}

const char *symbol_place(const struct symbol *symbol)
{
	struct found_symbol *found = (struct found_symbol *)symbol;

	if (!found->place)
		found->place = found->entry ? place_find(found) : symbol->name;
	return found->place;
}

const char *symbol_binary(const struct symbol *symbol)
{
	return ((const struct found_symbol *)symbol)->binary->path;
}

uint64_t symbol_offset(const struct symbol *symbol)
{
	return ((const struct found_symbol *)symbol)->offset;
}

bool symbol_same_function(const struct symbol *a, const struct symbol *b)
{
	return a->found && b->found &&
	       ((const struct found_symbol *)a)->entry == ((const struct found_symbol *)b)->entry;
}

/* A function with no symbol is still known by its entry in the tables for unwinding. */
static const char *nameless_find(struct binary *binary, uint64_t offset)
{
	g_autofree char *name = NULL;

	if (binary->module) {
		if (!binary->ranges)
			binary->ranges = function_ranges_read(binary->module);
		offset =
			function_start_find(binary->ranges, binary->start + offset) - binary->start;
	}
	name = g_strdup_printf("%s+0x%" PRIx64, basename(binary->path), offset);
	return g_intern_string(name);
}

void binary_frames_find(struct binary *binary, uint64_t offset, struct binary_frames *frames)
{
	uint64_t address = binary->start + offset;
	const struct table_symbol *entry =
		binary->table ? symbol_table_find(binary->table, address) : NULL;
	Dwarf_Die inlined[MAX_INLINE_DEPTH];
	unsigned int nr_inlined = 0;

	frames->found = entry && entry->size_bytes;
	frames->names[0] =
		frames->found ? name_demangle(entry->name) : nameless_find(binary, offset);
	if (frames->found && binary->file.worth == WORTH_LINES)
		nr_inlined =
			source_inlined_find(lines_of(binary), address, inlined, MAX_INLINE_DEPTH);
	for (unsigned int i = 0; i < nr_inlined; i++) {
		g_autofree char *name = source_inlined_name(&inlined[i]);

		frames->names[1 + i] = name_demangle(name);
	}
	frames->count = 1 + nr_inlined;
}

void binary_note_lack(struct binary *binary, bool may_be_stripped)
{
	binary->lacked |= binary->file.worth < (may_be_stripped ? WORTH_EXPORTS : WORTH_SYMBOLS);
}

char *binary_frame_line(struct binary *binary, uint64_t offset, unsigned int index)
{
	if (!binary->module || binary->file.worth < WORTH_LINES)
		return NULL;
	return source_frame_line(lines_of(binary), binary->start + offset, index);
}

void binaries_for_each_lacking(void (*visit)(const char *path, const char *why, void *data),
			       void *data)
{
	static const char *const causes[] = {
		[WORTH_NOTHING] = "it was not found",
		[WORTH_MAYBE_CHANGED] = "it has no build id, and may have changed since it ran",
		[WORTH_OTHER_BUILD] = "the file of that name is another build",
		[WORTH_EXPORTS] = "it is stripped",
	};

	for (guint i = 0; binaries && i < binaries->len; i++) {
		struct binary *binary = binaries->pdata[i];

		if (binary->lacked)
			visit(binary->path, causes[binary->file.worth], data);
	}
}
