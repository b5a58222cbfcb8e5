// SPDX-License-Identifier: MIT
#include "tools/read/binary-links.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>

#include "daemon/base/elf-info.h"
#include "daemon/base/util.h"

static GHashTable *links_by_key;

static void entry_take(struct binary_links *links, Elf *elf, size_t strings, const GElf_Dyn *entry)
{
	bool is_name = entry->d_tag == DT_NEEDED || entry->d_tag == DT_SONAME;
	const char *name = is_name ? elf_strptr(elf, strings, entry->d_un.d_val) : NULL;

	/* Only a program has DT_DEBUG. */
	links->is_lasting |= entry->d_tag == DT_DEBUG ||
			     (entry->d_tag == DT_FLAGS_1 && entry->d_un.d_val & DF_1_NODELETE);
	if (name && entry->d_tag == DT_SONAME)
		links->name = g_intern_string(basename(name));
	else if (name)
		g_ptr_array_add(links->needed, (void *)g_intern_string(basename(name)));
}

/* Returns false if the file has no dynamic section. */
static bool dynamic_read(struct binary_links *links, Elf *elf)
{
	GElf_Shdr header;
	GElf_Ehdr file;
	GElf_Dyn entry;

	links->is_lasting |= gelf_getehdr(elf, &file) && file.e_type == ET_EXEC;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC ?
					 elf_getdata(section, NULL) :
					 NULL;

		for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++)
			entry_take(links, elf, header.sh_link, &entry);
		if (data)
			return true;
	}
	return false;
}

static Elf *elf_open_path(const char *path, int *fd)
{
	AUTO_CLOSE int place_fd = open(path, O_PATH | O_CLOEXEC);

	return elf_reopen(place_fd, fd);
}

static bool is_same_build(Elf *first, Elf *second)
{
	const void *first_id, *second_id;
	ssize_t id_bytes = dwelf_elf_gnu_build_id(first, &first_id);

	return id_bytes > 0 && dwelf_elf_gnu_build_id(second, &second_id) == id_bytes &&
	       !memcmp(first_id, second_id, (size_t)id_bytes);
}

/* The best file for symbols may have only debugging information, and no dynamic section. */
static void links_read(struct binary_links *links, const char *best_path, const char *own_path)
{
	AUTO_CLOSE int best_fd = -1, own_fd = -1;
	Elf *best = elf_open_path(best_path, &best_fd), *own = NULL;

	if (best && !dynamic_read(links, best))
		own = elf_open_path(own_path, &own_fd);
	if (own && is_same_build(best, own))
		dynamic_read(links, own);
	elf_end(own);
	elf_end(best);
}

const struct binary_links *binary_links_get(const struct binary_facts *facts)
{
	g_autofree char *build = binary_facts_key(facts);
	g_autofree char *key = g_strconcat(build, " ", facts->path, NULL);
	struct binary_file file = { 0 };
	struct binary_links *links;

	if (!links_by_key)
		links_by_key = g_hash_table_new(g_str_hash, g_str_equal);
	links = g_hash_table_lookup(links_by_key, key);
	if (links)
		return links;
	links = g_new0(struct binary_links, 1);
	links->name = g_intern_string(basename(facts->path));
	links->needed = g_ptr_array_new();
	g_hash_table_insert(links_by_key, g_steal_pointer(&key), links);
	binary_file_seek(&file, facts);
	if (file.worth >= WORTH_EXPORTS)
		links_read(links, file.path, facts->path);
	g_free(file.path);
	return links;
}
