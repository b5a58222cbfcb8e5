// SPDX-License-Identifier: MIT
#include "tools/locate/debug-info.h"

#ifdef WEFT_NO_READERS

char *debug_info_inliners(struct code_file *file, const char *name, uint64_t start)
{
	return NULL;
}

enum convention debug_info_convention(struct code_file *file, uint64_t start)
{
	return CONVENTION_UNKNOWN;
}

const char *debug_info_result(struct code_file *file, uint64_t start)
{
	return NULL;
}

void debug_info_free(struct debug_info *info)
{
}

#else

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>

#include "tools/locate/debug-files.h"
#include "tools/locate/names.h"

/* These keep a search within about a second. The function's own unit is searched first. */
#define MAX_VISITED 4000000
#define MAX_READ_BYTES (64 * MIB)
#define MAX_DEPTH 128
#define MAX_INLINERS 3

struct debug_info {
	Elf *elf;
	Dwarf *dwarf; /* NULL if there is none */
	struct debug_file shared; /* what dwz moved out of it */
	Dwarf *shared_dwarf;
};

struct search {
	struct name name;
	char *identifier;
	const char *inliners[MAX_INLINERS];
	size_t nr_inliners;
	bool has_more;
	unsigned int nr_visited;
};

static Dwarf *dwarf_open(struct code_file *file, struct debug_info *info)
{
	const struct debug_file own = { file->elf, file->fd }, *source = &own;
	const char *shared_path;
	GElf_Shdr header;
	const void *id;
	ssize_t id_bytes;

	if (!section_find(own.elf, ".debug_info", &header)) {
		source = &debug_files_get(file)->separate;
		if (!source->elf || !section_find(source->elf, ".debug_info", &header))
			return NULL;
	}
	if (header.sh_flags & SHF_COMPRESSED && header.sh_size > MAX_READ_BYTES)
		return NULL;
	/* libdw changes the sections that it decompresses, so it gets a handle of its own. */
	info->elf = elf_begin(source->fd,
			      header.sh_size > MAX_READ_BYTES ? ELF_C_READ_MMAP : ELF_C_READ, NULL);
	info->dwarf = info->elf ? dwarf_begin_elf(info->elf, DWARF_C_READ, NULL) : NULL;
	id_bytes = info->dwarf ? dwelf_dwarf_gnu_debugaltlink(info->dwarf, &shared_path, &id) : 0;
	if (id_bytes <= 0)
		return info->dwarf;
	/* libdw would open whatever the path names, even a pipe. */
	info->shared = debug_file_by_id(file, id, (size_t)id_bytes, shared_path);
	if (info->shared.elf)
		info->shared_dwarf = dwarf_begin_elf(info->shared.elf, DWARF_C_READ, NULL);
	if (info->shared_dwarf) {
		dwarf_setalt(info->dwarf, info->shared_dwarf);
		return info->dwarf;
	}
	dwarf_end(info->dwarf);
	return NULL;
}

static Dwarf *dwarf_get(struct code_file *file)
{
	if (!file->debug_info) {
		file->debug_info = NEW(struct debug_info);
		file->debug_info->shared.fd = -1;
		file->debug_info->dwarf = dwarf_open(file, file->debug_info);
	}
	return file->debug_info->dwarf;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	dwarf_end(info->dwarf);
	dwarf_end(info->shared_dwarf);
	debug_file_close(&info->shared);
	elf_end(info->elf);
	free(info);
}

/* Steps through the units without dwarf_get_units(), which opens the files that split units name.
 */
static bool unit_next(Dwarf *dwarf, Dwarf_Off *offset, Dwarf_Die *unit)
{
	Dwarf_Off start = *offset;
	size_t header_bytes;

	return !dwarf_nextcu(dwarf, start, offset, &header_bytes, NULL, NULL, NULL) &&
	       dwarf_offdie(dwarf, start + header_bytes, unit);
}

/* Clang writes no .debug_aranges. */
static bool unit_find(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit)
{
	for (Dwarf_Off offset = 0; unit_next(dwarf, &offset, unit);) {
		if (dwarf_haspc(unit, address) > 0)
			return true;
	}
	return false;
}

static const char *linkage_name(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
}

static bool is_wanted(const struct search *search, Dwarf_Die *die)
{
	const char *plain = dwarf_diename(die), *symbol;
	size_t length = strlen(search->identifier);
	struct name name;
	bool matches;

	if (!plain || strncmp(plain + (*plain == '~'), search->identifier, length) != 0)
		return false;
	symbol = linkage_name(die);
	/* A static C++ function has no symbol here, and so no scopes. */
	if (!symbol || *symbol != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
		return length && (!plain[length] || plain[length] == '<');
	name_of_symbol(&name, symbol);
	matches = name_match(&search->name, &name);
	name_free(&name);
	return matches;
}

static void inliner_add(struct search *search, Dwarf_Die *function)
{
	const char *name = dwarf_diename(function);

	/* A function's split part has the rest of it inlined, and so does one that calls itself. */
	if (!name || is_wanted(search, function))
		return;
	for (size_t i = 0; i < search->nr_inliners; i++) {
		if (!strcmp(search->inliners[i], name))
			return;
	}
	if (search->nr_inliners < MAX_INLINERS)
		search->inliners[search->nr_inliners++] = name;
	else
		search->has_more = true;
}

static bool may_hold_code(int tag)
{
	return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
	       tag == DW_TAG_lexical_block || tag == DW_TAG_namespace;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it. */
static void children_search(struct search *search, Dwarf_Die *parent, Dwarf_Die *function,
			    int depth)
{
	Dwarf_Die die;

	if (depth == MAX_DEPTH || dwarf_child(parent, &die))
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_inlined_subroutine && function && is_wanted(search, &die))
			inliner_add(search, function);
		if (may_hold_code(tag))
			children_search(search, &die, tag == DW_TAG_subprogram ? &die : function,
					depth + 1);
	} while (!search->has_more && ++search->nr_visited < MAX_VISITED &&
		 !dwarf_siblingof(&die, &die));
}

struct function_at {
	uint64_t address;
	Dwarf_Die die;
	bool is_found;
};

static int function_consider(Dwarf_Die *die, void *arg)
{
	struct function_at *wanted = arg;

	wanted->die = *die;
	wanted->is_found = dwarf_haspc(die, wanted->address) > 0;
	return wanted->is_found ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static bool function_find(Dwarf_Die *unit, uint64_t address, Dwarf_Die *die)
{
	struct function_at wanted = { .address = address };

	dwarf_getfuncs(unit, function_consider, &wanted, 0);
	*die = wanted.die;
	return wanted.is_found;
}

static char *inliners_list(const struct search *search)
{
	char *list = NULL;

	for (size_t i = 0; i < search->nr_inliners; i++) {
		AUTO_FREE char *before = list;
		bool is_last = i + 1 == search->nr_inliners;

		list = format_text("%s%s\"%.100s\"%s", before ?: "",
				   !i				? "" :
				   is_last && !search->has_more ? " and " :
								  ", ",
				   search->inliners[i],
				   is_last && search->has_more ? " and others" : "");
	}
	return list;
}

char *debug_info_inliners(struct code_file *file, const char *name, uint64_t start)
{
	Dwarf *dwarf = dwarf_get(file);
	struct search search = { 0 };
	bool is_local = false;
	Dwarf_Die unit, die;

	if (!dwarf)
		return NULL;
	name_of_text(&search.name, name);
	search.identifier = name_identifier(&search.name);
	if (start && unit_find(dwarf, start, &unit)) {
		const char *unit_name = dwarf_diename(&unit) ?: "";

		if (function_find(&unit, start, &die)) {
			/* Its symbol tells it from its overloads, and its own name from its
			 * aliases. */
			name_free(&search.name);
			free(search.identifier);
			name_of_symbol(&search.name, linkage_name(&die)		 ?:
							     dwarf_diename(&die) ?:
										   name);
			search.identifier = name_identifier(&search.name);
			is_local =
				!dwarf_hasattr_integrate(&die, DW_AT_external) && *unit_name != '<';
		}
		children_search(&search, &unit, NULL, 0);
	}
	for (Dwarf_Off offset = 0; !is_local && !search.has_more &&
				   search.nr_visited < MAX_VISITED &&
				   unit_next(dwarf, &offset, &unit);)
		children_search(&search, &unit, NULL, 0);
	name_free(&search.name);
	free(search.identifier);
	return inliners_list(&search);
}

static size_t parameters_count(Dwarf_Die *function, bool only_placed)
{
	size_t count = 0;
	Dwarf_Die die;

	for (int end = dwarf_child(function, &die); !end; end = dwarf_siblingof(&die, &die))
		count += dwarf_tag(&die) == DW_TAG_formal_parameter &&
			 (!only_placed || dwarf_hasattr(&die, DW_AT_location));
	return count;
}

enum convention debug_info_convention(struct code_file *file, uint64_t start)
{
	Dwarf *dwarf = dwarf_get(file);
	Dwarf_Die unit, die, declared;
	Dwarf_Attribute attribute;
	Dwarf_Word convention;
	const char *producer;

	if (!dwarf || !unit_find(dwarf, start, &unit))
		return CONVENTION_UNKNOWN;
	producer = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute));
	if (producer && !strncmp(producer, "GNU ", 4))
		return CONVENTION_KEPT;
	/* With only line tables, a function has no entry, or one with no line. */
	if (!function_find(&unit, start, &die) || !dwarf_hasattr_integrate(&die, DW_AT_decl_line))
		return CONVENTION_UNKNOWN;
	if (!dwarf_formudata(dwarf_attr_integrate(&die, DW_AT_calling_convention, &attribute),
			     &convention) &&
	    convention == DW_CC_nocall)
		return CONVENTION_ALTERED;
	/* Before LLVM 15, the only sign is a parameter that has no place. */
	if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &declared))
		declared = die;
	return parameters_count(&die, true) < parameters_count(&declared, false) ?
		       CONVENTION_ALTERED :
		       CONVENTION_KEPT;
}

/* Replaces @die with its type, less typedefs and qualifiers. */
static bool type_follow(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), die) &&
	       !dwarf_peel_type(die, die);
}

const char *debug_info_result(struct code_file *file, uint64_t start)
{
	static const char *const signeds[] = { [1] = "i8", [2] = "i16", [4] = "i32", [8] = "i64" };
	static const char *const unsigneds[] = {
		[1] = "u8", [2] = "u16", [4] = "u32", [8] = "u64"
	};
	Dwarf *dwarf = dwarf_get(file);
	Dwarf_Attribute attribute;
	Dwarf_Word encoding;
	Dwarf_Die unit, die;
	size_t size_bytes;

	if (!dwarf || !unit_find(dwarf, start, &unit) || !function_find(&unit, start, &die) ||
	    !type_follow(&die))
		return NULL;
	if (dwarf_tag(&die) == DW_TAG_enumeration_type && !type_follow(&die))
		return NULL;
	size_bytes = (size_t)dwarf_bytesize(&die);
	if (dwarf_tag(&die) == DW_TAG_pointer_type || dwarf_tag(&die) == DW_TAG_reference_type ||
	    dwarf_tag(&die) == DW_TAG_rvalue_reference_type)
		return "ptr";
	if (dwarf_tag(&die) != DW_TAG_base_type || size_bytes >= ARRAY_SIZE(signeds) ||
	    dwarf_formudata(dwarf_attr(&die, DW_AT_encoding, &attribute), &encoding))
		return NULL;
	if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
		return signeds[size_bytes];
	if (encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char ||
	    encoding == DW_ATE_UTF)
		return unsigneds[size_bytes];
	return encoding == DW_ATE_boolean ? "bool" : NULL;
}

#endif
