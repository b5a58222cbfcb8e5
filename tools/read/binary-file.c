// SPDX-License-Identifier: MIT
#include "tools/read/binary-file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/elf-info.h"
#include "daemon/base/recording-files.h"
#include "daemon/base/util.h"
#include "tools/decode/walk.h"

#define CRC_POLYNOMIAL 0xedb88320
#define MAX_COPIES_LEVELS 3

/* A file that may be a binary's. */
struct candidate {
	int fd;
	Elf *elf; /* NULL if it is absent, or no ELF file */
	size_t file_bytes;
	enum worth worth; /* if it is the right one */
	char *build_id; /* or NULL */
};

/* How a candidate was come upon. */
enum origin {
	ORIGIN_SAME_PATH,
	ORIGIN_COPY, /* the user has pointed to it */
	ORIGIN_DEBUG_LINK,
};

struct symbol_search symbol_search;

static GSList *roots; /* interned, the latest first */
static GSList *copy_folders; /* interned */

static enum worth elf_worth(Elf *elf)
{
	enum worth worth = WORTH_EXPORTS;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return WORTH_NOTHING;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header))
			continue;
		if (header.sh_type == SHT_SYMTAB)
			worth = MAX(worth, WORTH_SYMBOLS);
		if (!g_strcmp0(elf_strptr(elf, names, header.sh_name), ".debug_line"))
			worth = WORTH_LINES;
	}
	return worth;
}

/* The path is from a trace, and may name any device. */
static struct candidate candidate_open(const char *path)
{
	struct candidate file = { .fd = -1 };
	const void *id = NULL;
	struct stat status;
	GString *hex;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return file;
	file.file_bytes = (size_t)status.st_size;
	file.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	file.elf = file.fd < 0 ? NULL : elf_begin(file.fd, ELF_C_READ_MMAP, NULL);
	file.worth = elf_worth(file.elf);
	if (!file.worth)
		return file;
	hex = g_string_new("");
	for (ssize_t i = 0, size = dwelf_elf_gnu_build_id(file.elf, &id); i < size; i++)
		g_string_append_printf(hex, "%02x", ((const uint8_t *)id)[i]);
	file.build_id = g_string_free(hex, !hex->len);
	return file;
}

static void candidate_close(struct candidate *file)
{
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
	g_free(file->build_id);
}

#define AUTO_CANDIDATE __attribute__((cleanup(candidate_close))) struct candidate

/* The checksum that a debug link has of its file. */
static uint32_t candidate_crc(const struct candidate *file)
{
	size_t size_bytes = 0;
	const uint8_t *bytes = (const uint8_t *)elf_rawfile(file->elf, &size_bytes);
	uint32_t table[256], crc = UINT32_MAX;

	for (uint32_t byte = 0; byte < ARRAY_SIZE(table); byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < CHAR_BIT; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? CRC_POLYNOMIAL : 0);
	}
	for (size_t i = 0; i < size_bytes; i++)
		crc = crc >> CHAR_BIT ^ table[(uint8_t)crc ^ bytes[i]];
	return ~crc;
}

static struct weft_fingerprint candidate_fingerprint(const struct candidate *file)
{
	return elf_fingerprint(file->elf, file->fd, file->file_bytes);
}

static bool fingerprint_matches(const struct candidate *file, const struct binary_facts *facts)
{
	struct weft_fingerprint own = candidate_fingerprint(file), wanted = facts->fingerprint;

	return own.loaded == wanted.loaded &&
	       (!own.names || !wanted.names || own.names == wanted.names);
}

/* By the time of the inode, since a file that is moved into place keeps that of its contents. */
static bool path_may_have_changed(const struct binary_facts *facts)
{
	struct stat status;

	return facts->was_gone ||
	       (facts->is_measured && !stat(facts->path, &status) &&
		status.st_ctim.tv_sec * (int64_t)NS_PER_S + status.st_ctim.tv_nsec >
			facts->seen_ns);
}

static enum worth candidate_judge(const struct candidate *file, const struct binary_facts *facts,
				  enum origin origin)
{
	struct weft_binary own = { 0 };
	GElf_Word crc;

	if (facts->build_id)
		return g_strcmp0(file->build_id, facts->build_id) ? WORTH_OTHER_BUILD : file->worth;
	if (facts->debug_link && candidate_crc(file) == facts->debug_crc)
		return file->worth;
	elf_describe(file->elf, &own);
	if (origin == ORIGIN_DEBUG_LINK ||
	    (facts->is_measured && own.size_bytes != facts->size_bytes))
		return WORTH_OTHER_BUILD;
	if (facts->fingerprint.loaded)
		return fingerprint_matches(file, facts) ? file->worth : WORTH_OTHER_BUILD;

	/* LTTng and release 0.1.0 record no fingerprint. */
	if (facts->debug_link && dwelf_elf_gnu_debuglink(file->elf, &crc))
		return crc == facts->debug_crc ? file->worth : WORTH_OTHER_BUILD;
	if (facts->is_measured && !facts->was_gone && facts->has_build_id == !file->build_id)
		return WORTH_OTHER_BUILD;
	return origin == ORIGIN_SAME_PATH && path_may_have_changed(facts) ? WORTH_MAYBE_CHANGED :
									    file->worth;
}

/* Takes over @path. */
static void file_consider(struct binary_file *best, const struct binary_facts *facts,
			  enum origin origin, char *path)
{
	AUTO_CANDIDATE file = candidate_open(path);
	enum worth worth =
		file.worth > best->worth ? candidate_judge(&file, facts, origin) : WORTH_NOTHING;

	if (worth <= best->worth) {
		g_free(path);
		return;
	}
	g_free(best->path);
	*best = (struct binary_file){ worth, path };
}

static void root_search(struct binary_file *best, const struct binary_facts *facts,
			const char *root)
{
	g_autofree char *folder = g_path_get_dirname(facts->path);
	const char *id = facts->build_id, *link = facts->debug_link;

	file_consider(best, facts, *root ? ORIGIN_COPY : ORIGIN_SAME_PATH,
		      g_strconcat(root, facts->path, NULL));
	if (id && strlen(id) > 2)
		file_consider(best, facts, ORIGIN_COPY,
			      g_strdup_printf("%s/usr/lib/debug/.build-id/%.2s/%s.debug", root, id,
					      id + 2));
	if (!link)
		return;
	file_consider(best, facts, ORIGIN_DEBUG_LINK, g_strconcat(root, folder, "/", link, NULL));
	file_consider(best, facts, ORIGIN_DEBUG_LINK,
		      g_strconcat(root, folder, "/.debug/", link, NULL));
	file_consider(best, facts, ORIGIN_DEBUG_LINK,
		      g_strconcat(root, "/usr/lib/debug", folder, "/", link, NULL));
}

static char *index_key(const char *build_id, uint64_t loaded)
{
	return build_id ? g_strdup(build_id) : g_strdup_printf("#%" PRIx64, loaded);
}

struct debug_index {
	GHashTable *files;
	bool by_build_id;
};

static int debug_file_add(const struct walk_entry *entry, void *arg)
{
	const struct debug_index *index = arg;
	AUTO_CANDIDATE file = candidate_open(entry->path);
	GElf_Ehdr header;
	char *key;

	if (!file.worth || index->by_build_id == !file.build_id ||
	    !gelf_getehdr(file.elf, &header) || header.e_type == ET_REL)
		return 0;
	key = index_key(file.build_id,
			index->by_build_id ? 0 : candidate_fingerprint(&file).loaded);
	g_hash_table_insert(
		index->files, key,
		g_slist_prepend(g_hash_table_lookup(index->files, key), g_strdup(entry->path)));
	return 0;
}

/* Lists the files under --debug-dir by build id, or else those that have none by fingerprint. */
static GHashTable *debug_files_index(bool by_build_id)
{
	GHashTable *files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (guint i = 0; i < symbol_search.debug_folders->len; i++)
		walk_tree(symbol_search.debug_folders->pdata[i], debug_file_add,
			  &(struct debug_index){ files, by_build_id });
	return files;
}

static void debug_folders_search(struct binary_file *best, const struct binary_facts *facts)
{
	static GHashTable *indexes[2];
	g_autofree char *key = index_key(facts->build_id, facts->fingerprint.loaded);
	bool by_build_id = facts->build_id;

	if (!indexes[by_build_id])
		indexes[by_build_id] = debug_files_index(by_build_id);
	for (const GSList *path = g_hash_table_lookup(indexes[by_build_id], key); path;
	     path = path->next)
		file_consider(best, facts, ORIGIN_COPY, g_strdup(path->data));
}

void binary_roots_add(const char *path)
{
	void *root = (void *)g_intern_string(path);

	roots = g_slist_prepend(g_slist_remove(roots, root), root);
}

/* The recording's folder is above the trace's, or above that of a part which has the trace. */
void binary_copies_add(const char *stream_path)
{
	for (int levels = 1; levels <= MAX_COPIES_LEVELS; levels++) {
		g_autoptr(GString) path = g_string_new(stream_path);
		g_autofree char *folder = NULL;

		for (int i = 0; i <= levels; i++)
			g_string_append(path, "/..");
		folder = g_canonicalize_filename(g_string_append(path, "/" KEPT_BINARIES)->str,
						 NULL);
		if (g_file_test(folder, G_FILE_TEST_IS_DIR) &&
		    !g_slist_find(copy_folders, g_intern_string(folder)))
			copy_folders =
				g_slist_prepend(copy_folders, (void *)g_intern_string(folder));
	}
}

static void copies_search(struct binary_file *best, const struct binary_facts *facts,
			  const char *folder)
{
	g_autofree char *path = facts->build_id ? g_strconcat(folder, "/", facts->build_id, NULL) :
						  g_strdup_printf("%s/" KEPT_UNNAMED_FORMAT, folder,
								  facts->fingerprint.loaded);

	file_consider(best, facts, ORIGIN_COPY, g_strdup(path));
	file_consider(best, facts, ORIGIN_DEBUG_LINK, g_strconcat(path, KEPT_DEBUG_SUFFIX, NULL));
}

void binary_file_seek(struct binary_file *best, const struct binary_facts *facts)
{
	bool is_known = facts->build_id || facts->fingerprint.loaded;

	elf_version(EV_CURRENT);
	if (symbol_search.sysroot)
		root_search(best, facts, symbol_search.sysroot);
	/* This machine's file of that name is not the board's, unless its contents say so. */
	if (!symbol_search.sysroot || is_known)
		root_search(best, facts, "");
	for (const GSList *root = roots; root && is_known && best->worth < WORTH_EXPORTS;
	     root = root->next)
		root_search(best, facts, root->data);
	for (const GSList *folder = copy_folders; folder && is_known; folder = folder->next)
		copies_search(best, facts, folder->data);
	if (best->worth < WORTH_LINES && is_known && symbol_search.debug_folders)
		debug_folders_search(best, facts);
}

char *binary_facts_key(const struct binary_facts *facts)
{
	if (facts->build_id)
		return g_strdup(facts->build_id);
	if (facts->fingerprint.loaded)
		return g_strdup_printf("#%" PRIx64 " %" PRIx64 " %" PRIx64 " %x",
				       facts->fingerprint.loaded, facts->fingerprint.names,
				       facts->size_bytes, facts->debug_crc);
	/* The file may have been rebuilt between two runs in one trace. */
	return g_strdup_printf(":%d %" PRIx64 " %x %s",
			       !symbol_search.sysroot && path_may_have_changed(facts),
			       facts->size_bytes, facts->debug_crc, facts->path);
}
