// SPDX-License-Identifier: MIT
#include "tools/read/binary.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/util.h"
#include "tools/read/source-lines.h"
#include "tools/read/symbol-table.h"

char *__cxa_demangle(const char *mangled, char *buffer, size_t *size, int *status);

/* How much a file can tell, from least to most. */
enum worth {
	WORTH_NOTHING,
	WORTH_OTHER_BUILD,
	WORTH_EXPORTS,
	WORTH_SYMBOLS,
	WORTH_LINES,
};

struct binary {
	const char *path, *build_id, *debug_link;
	GHashTable *symbols; /* by offset; NULL until the first is sought */
	enum worth worth;
	char *best_path;
	Dwfl_Module *module;
	Dwarf_Addr start; /* of the module */
	GArray *table;
	struct source_lines *lines; /* NULL until one is wanted */
	bool lacked;
};

struct found_symbol {
	struct symbol symbol;
	struct binary *binary;
	uint64_t offset;
	const struct table_symbol *entry; /* or NULL */
	const char *place; /* NULL until it is wanted */
};

struct symbol_search symbol_search;

static GHashTable *binaries_by_key;
static GPtrArray *binaries;

struct binary *binary_get(const char *path, const char *build_id, const char *debug_link)
{
	g_autofree char *key = g_strconcat(build_id ? build_id : "", ":", path, NULL);
	struct binary *binary;

	if (!binaries) {
		binaries = g_ptr_array_new();
		binaries_by_key = g_hash_table_new(g_str_hash, g_str_equal);
	}
	binary = g_hash_table_lookup(binaries_by_key, key);
	if (binary)
		return binary;
	binary = g_new0(struct binary, 1);
	binary->path = g_intern_string(path);
	binary->build_id = g_intern_string(build_id);
	binary->debug_link = g_intern_string(debug_link);
	g_hash_table_insert(binaries_by_key, g_steal_pointer(&key), binary);
	g_ptr_array_add(binaries, binary);
	return binary;
}

/* Sets @build_id, which the caller frees. The path is from a trace, and may name any device. */
static enum worth file_examine(const char *path, char **build_id)
{
	struct stat status;
	bool regular = !stat(path, &status) && S_ISREG(status.st_mode);
	AUTO_CLOSE int fd = regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
	GString *hex = g_string_new("");
	enum worth worth = WORTH_NOTHING;
	const void *id = NULL;
	size_t names;

	if (elf && !elf_getshdrstrndx(elf, &names)) {
		worth = WORTH_EXPORTS;
		for (ssize_t i = 0, size = dwelf_elf_gnu_build_id(elf, &id); i < size; i++)
			g_string_append_printf(hex, "%02x", ((const uint8_t *)id)[i]);
	}
	for (Elf_Scn *section = NULL; worth && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header))
			continue;
		if (header.sh_type == SHT_SYMTAB)
			worth = MAX(worth, WORTH_SYMBOLS);
		if (!g_strcmp0(elf_strptr(elf, names, header.sh_name), ".debug_line"))
			worth = WORTH_LINES;
	}
	elf_end(elf);
	*build_id = g_string_free(hex, false);
	return worth;
}

/* Takes over @path. */
static void file_consider(struct binary *binary, char *path)
{
	g_autofree char *build_id = NULL;
	enum worth worth = file_examine(path, &build_id);

	if (worth && binary->build_id && strcmp(build_id, binary->build_id) != 0)
		worth = WORTH_OTHER_BUILD;
	if (worth <= binary->worth) {
		g_free(path);
		return;
	}
	g_free(binary->best_path);
	binary->best_path = path;
	binary->worth = worth;
}

/* The best file for each build id under the folders of --debug-dir, whatever its name. */
static GHashTable *debug_files_index(void)
{
	GHashTable *files = g_hash_table_new(g_str_hash, g_str_equal);
	FTS *walk;

	g_ptr_array_add(symbol_search.debug_folders, NULL);
	walk = fts_open((char **)symbol_search.debug_folders->pdata, FTS_LOGICAL, NULL);
	for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
		g_autofree char *id = NULL;
		struct binary *best;

		if (entry->fts_info != FTS_F || !file_examine(entry->fts_path, &id) || !*id)
			continue;
		best = g_hash_table_lookup(files, id);
		if (!best) {
			best = g_new0(struct binary, 1);
			g_hash_table_insert(files, g_steal_pointer(&id), best);
		}
		file_consider(best, g_strdup(entry->fts_path));
	}
	if (walk)
		fts_close(walk);
	return files;
}

static void root_search(struct binary *binary, const char *root)
{
	g_autofree char *folder = g_path_get_dirname(binary->path);
	const char *id = binary->build_id, *link = binary->debug_link;

	file_consider(binary, g_strconcat(root, binary->path, NULL));
	if (id && strlen(id) > 2)
		file_consider(binary, g_strdup_printf("%s/usr/lib/debug/.build-id/%.2s/%s.debug",
						      root, id, id + 2));
	if (!link)
		return;
	file_consider(binary, g_strconcat(root, folder, "/", link, NULL));
	file_consider(binary, g_strconcat(root, folder, "/.debug/", link, NULL));
	file_consider(binary, g_strconcat(root, "/usr/lib/debug", folder, "/", link, NULL));
}

static void file_search(struct binary *binary)
{
	static GHashTable *debug_files;
	const struct binary *indexed;

	if (symbol_search.sysroot)
		root_search(binary, symbol_search.sysroot);
	/* This machine's file of that name is not the board's, unless its build id says so. */
	if (!symbol_search.sysroot || binary->build_id)
		root_search(binary, "");
	if (binary->worth == WORTH_LINES || !binary->build_id || !symbol_search.debug_folders)
		return;
	if (!debug_files)
		debug_files = debug_files_index();
	indexed = g_hash_table_lookup(debug_files, binary->build_id);
	if (indexed)
		file_consider(binary, g_strdup(indexed->best_path));
}

/* libdw's own search knows no sysroot, and may ask a server. */
static int debuginfo_refuse(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			    const char *path, const char *link, GElf_Word crc, char **found)
{
	return -1;
}

static void binary_open(struct binary *binary)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = debuginfo_refuse };
	Dwfl *session;

	binary->symbols = g_hash_table_new(g_int64_hash, g_int64_equal);
	elf_version(EV_CURRENT);
	file_search(binary);
	if (binary->worth < WORTH_EXPORTS)
		return;
	session = must(dwfl_begin(&callbacks));
	binary->module = dwfl_report_elf(session, binary->path, binary->best_path, -1, 0, false);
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
	found->symbol.found = entry;
	binary->lacked |= !entry && binary->worth < WORTH_SYMBOLS;
	found->symbol.name =
		entry ? name_demangle(entry->name) :
			g_strdup_printf("%s+0x%" PRIx64, basename(binary->path), found->offset);
}

const struct symbol *binary_symbol(struct binary *binary, uint64_t offset)
{
	struct found_symbol *found;

	if (!binary->symbols)
		binary_open(binary);
	found = g_hash_table_lookup(binary->symbols, &offset);
	if (!found) {
		found = g_new0(struct found_symbol, 1);
		found->offset = offset;
		symbol_find(binary, found);
		g_hash_table_insert(binary->symbols, &found->offset, found);
	}
	return &found->symbol;
}

static NOINLINE const char *place_find(const struct found_symbol *found)
{
	struct binary *binary = found->binary;
	uint64_t address = binary->start + found->offset, within = address - found->entry->start;
	GString *place = g_string_new(found->symbol.name);

	if (within)
		g_string_append_printf(place, "+0x%" PRIx64, within);
	if (found->entry->is_function) {
		if (!binary->lines)
			binary->lines = source_lines_read(binary->module);
		/* An address in a function is where a call returns, which may be on the next line.
		 */
		source_line_append(place, binary->lines, address - (within > 1));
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

void binaries_for_each_lacking(void (*visit)(const char *path, const char *why, void *data),
			       void *data)
{
	static const char *const causes[] = {
		[WORTH_NOTHING] = "it was not found",
		[WORTH_OTHER_BUILD] = "the file of that name is another build",
		[WORTH_EXPORTS] = "it is stripped",
	};

	for (guint i = 0; binaries && i < binaries->len; i++) {
		struct binary *binary = binaries->pdata[i];

		if (binary->lacked)
			visit(binary->path, causes[binary->worth], data);
	}
}
