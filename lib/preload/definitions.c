// SPDX-License-Identifier: MIT
#include "definitions.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "loader-list.h"

#define VERSION_HIDDEN 0x8000

/* What is needed of a loaded binary's dynamic section. */
struct binary {
	const char *path;
	uintptr_t base, start, end;
	const ElfW(Dyn) * dynamic;
	const ElfW(Sym) * symbols;
	const char *strings;
	const ElfW(Half) * versions;
	const uint32_t *gnu_hash;
	const Elf_Symndx *hash;
	const char *soname;
};

typedef bool binary_test(const struct binary *binary, void *arg);

struct walk {
	binary_test *test;
	void *arg;
};

static bool binary_holds(const struct binary *binary, uintptr_t address)
{
	return address >= binary->start && address < binary->end;
}

static bool is_helper(const struct binary *binary)
{
	return binary_holds(binary, (uintptr_t)is_helper);
}

static void tags_read(struct binary *binary)
{
	const ElfW(Dyn) *soname = NULL;

	for (const ElfW(Dyn) *entry = binary->dynamic; entry->d_tag != DT_NULL; entry++) {
		uintptr_t value = entry->d_un.d_ptr;
		/* glibc relocates some entries, and musl none. */
		const void *at =
			(void *)(binary_holds(binary, value) ? value : binary->base + value);

		if (entry->d_tag == DT_SYMTAB)
			binary->symbols = at;
		else if (entry->d_tag == DT_STRTAB)
			binary->strings = at;
		else if (entry->d_tag == DT_VERSYM)
			binary->versions = at;
		else if (entry->d_tag == DT_GNU_HASH)
			binary->gnu_hash = at;
		else if (entry->d_tag == DT_HASH)
			binary->hash = at;
		else if (entry->d_tag == DT_SONAME)
			soname = entry;
	}
	binary->soname = soname ? binary->strings + soname->d_un.d_val : "";
}

static int binary_visit(struct dl_phdr_info *info, size_t info_bytes, void *arg)
{
	struct binary binary = { .path = info->dlpi_name, .base = info->dlpi_addr };
	const struct walk *walk = arg;

	for (unsigned int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		uintptr_t start = binary.base + segment->p_vaddr;

		if (segment->p_type == PT_DYNAMIC)
			binary.dynamic = (const void *)start;
		if (segment->p_type != PT_LOAD)
			continue;
		binary.start = binary.end ? binary.start : start;
		binary.end = start + segment->p_memsz;
	}
	if (!binary.dynamic)
		return 0;
	tags_read(&binary);
	return walk->test(&binary, walk->arg);
}

/* Tries the binaries in the order in which they came, and returns whether one passed. */
static bool binaries_walk(binary_test *test, void *arg)
{
	return loader_list_walk(binary_visit, &(struct walk){ test, arg });
}

static bool symbol_defines(const struct binary *binary, size_t index, const char *name)
{
	const ElfW(Sym) *symbol = &binary->symbols[index];

	return symbol->st_shndx != SHN_UNDEF &&
	       !(binary->versions && binary->versions[index] & VERSION_HIDDEN) &&
	       !strcmp(binary->strings + symbol->st_name, name);
}

/* The table has four words, a Bloom filter, buckets, and a hash for each symbol that it covers. */
static size_t gnu_hash_search(const struct binary *binary, const char *name)
{
	uint32_t nr_buckets = binary->gnu_hash[0], first = binary->gnu_hash[1], hash = 5381;
	const uint32_t *buckets =
		binary->gnu_hash + 4 + binary->gnu_hash[2] * (sizeof(long) / sizeof(uint32_t));

	for (const char *at = name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;
	for (size_t index = nr_buckets ? buckets[hash % nr_buckets] : 0; index; index++) {
		uint32_t other = buckets[nr_buckets + index - first];

		if ((other | 1) == (hash | 1) && symbol_defines(binary, index, name))
			return index;
		if (other & 1)
			break;
	}
	return STN_UNDEF;
}

/* Few binaries have only the older table, whose second word is the number of symbols. */
static size_t plain_search(const struct binary *binary, const char *name)
{
	for (size_t index = 1; binary->hash && index < binary->hash[1]; index++) {
		if (symbol_defines(binary, index, name))
			return index;
	}
	return STN_UNDEF;
}

static void *binary_lookup(const struct binary *binary, const char *name)
{
	size_t index = (binary->gnu_hash ? gnu_hash_search : plain_search)(binary, name);

	if (index == STN_UNDEF || is_helper(binary))
		return NULL;
	/* Only the loader knows how to call a resolver. */
	if (ELF32_ST_TYPE(binary->symbols[index].st_info) == STT_GNU_IFUNC)
		return dlsym(RTLD_NEXT, name);
	return (void *)(binary->base + binary->symbols[index].st_value);
}

struct survey {
	const char *const *names;
	size_t count;
	struct definition *found;
	bool is_behind;
};

static bool binary_survey(const struct binary *binary, void *arg)
{
	struct survey *survey = arg;

	survey->is_behind |= is_helper(binary);
	for (size_t i = 0; i < survey->count; i++) {
		struct definition *found = &survey->found[i];
		void *function = binary_lookup(binary, survey->names[i]);

		if (!function)
			continue;
		if (!survey->is_behind)
			found->is_shadowed = true;
		else if (found->function)
			found->has_rivals = true;
		else
			found->function = function;
	}
	return false;
}

void definitions_find(const char *const *names, size_t count, struct definition *found)
{
	binaries_walk(binary_survey, &(struct survey){ names, count, found, false });
}

static bool binary_needs(const struct binary *binary, const struct binary *other)
{
	const char *slash = strrchr(other->path, '/');

	for (const ElfW(Dyn) *entry = binary->dynamic; entry->d_tag != DT_NULL; entry++) {
		const char *needed;

		if (entry->d_tag != DT_NEEDED)
			continue;
		needed = binary->strings + entry->d_un.d_val;
		if (!strcmp(needed, other->soname) || !strcmp(needed, other->path) ||
		    (slash && !strcmp(needed, slash + 1)))
			return true;
	}
	return false;
}

struct search {
	const char *name;
	uintptr_t caller;
	const struct binary *from; /* whose scope is searched */
	void *function;
};

static void scope_search(const struct binary *binary, struct search *outer);

/* The first binary to need another is the one that brought it in, if it came before it. */
static bool loader_try(const struct binary *binary, void *arg)
{
	struct search *search = arg;

	if (binary->dynamic == search->from->dynamic)
		return true;
	if (!binary_needs(binary, search->from))
		return false;
	scope_search(binary, search);
	return true;
}

/* Every other library comes before the C++ runtime in a link, whichever was loaded first. */
static bool needed_try(const struct binary *binary, void *arg)
{
	struct search *search = arg;
	void *function = binary_lookup(binary, search->name);

	if (!function || !binary_needs(search->from, binary))
		return false;
	search->function = function;
	return !binary_lookup(binary, "__cxa_throw");
}

/* The loader searches the library that dlopen() was asked for, and then what that one needs. */
static void scope_search(const struct binary *binary, struct search *outer)
{
	struct search search = { .name = outer->name, .from = binary };

	binaries_walk(loader_try, &search);
	if (!search.function)
		search.function = binary_lookup(binary, search.name);
	if (!search.function)
		binaries_walk(needed_try, &search);
	outer->function = search.function;
}

static bool caller_try(const struct binary *binary, void *arg)
{
	struct search *search = arg;

	if (!binary_holds(binary, search->caller))
		return false;
	scope_search(binary, search);
	return true;
}

struct definition definition_find_local(const char *name, uintptr_t caller)
{
	struct search search = { .name = name, .caller = caller };
	struct definition found = { 0 };

	definitions_find(&name, 1, &found);
	if (found.has_rivals)
		binaries_walk(caller_try, &search);
	found.function = search.function ? search.function : found.function;
	return found;
}
