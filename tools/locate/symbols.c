// SPDX-License-Identifier: MIT
#include "tools/locate/symbols.h"

#include "tools/locate/debug-files.h"

#define MAX_VERSIONS 1024
#define VERSION_IS_HIDDEN 0x8000
/* How many symbols may lie between an address and the start of the function that has it. */
#define MAX_NESTED 64

static void version_name(struct versions *versions, unsigned int index, const char *name)
{
	if (index > VER_NDX_GLOBAL && index < MAX_VERSIONS)
		versions->names[index] = name;
}

static void definitions_read(struct versions *versions, Elf *elf, Elf_Data *data, size_t strings)
{
	GElf_Verdef version;
	GElf_Verdaux name;
	uint32_t at = 0;

	for (int i = 0; i < MAX_VERSIONS && gelf_getverdef(data, (int)at, &version); i++) {
		if (gelf_getverdaux(data, (int)(at + version.vd_aux), &name))
			version_name(versions, version.vd_ndx,
				     elf_strptr(elf, strings, name.vda_name));
		if (!version.vd_next)
			break;
		at += version.vd_next;
	}
}

static void needs_read(struct versions *versions, Elf *elf, Elf_Data *data, size_t strings)
{
	GElf_Verneed library;
	GElf_Vernaux name;
	uint32_t at = 0;

	for (int i = 0; i < MAX_VERSIONS && gelf_getverneed(data, (int)at, &library); i++) {
		uint32_t name_at = at + library.vn_aux;

		for (int j = 0; j < library.vn_cnt && j < MAX_VERSIONS &&
				gelf_getvernaux(data, (int)name_at, &name);
		     j++, name_at += name.vna_next)
			version_name(versions, name.vna_other,
				     elf_strptr(elf, strings, name.vna_name));
		if (!library.vn_next)
			break;
		at += library.vn_next;
	}
}

void versions_read(struct versions *versions, Elf *elf)
{
	GElf_Shdr header;

	*versions = (struct versions){ .names = must(calloc(MAX_VERSIONS, sizeof(char *))) };
	for (Elf_Scn *section = NULL;
	     (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
		if (header.sh_type == SHT_GNU_versym)
			versions->indexes = elf_getdata(section, NULL);
		else if (header.sh_type == SHT_GNU_verdef)
			definitions_read(versions, elf, elf_getdata(section, NULL), header.sh_link);
		else if (header.sh_type == SHT_GNU_verneed)
			needs_read(versions, elf, elf_getdata(section, NULL), header.sh_link);
	}
}

void versions_free(struct versions *versions)
{
	free(versions->names);
}

const char *version_of(const struct versions *versions, size_t symbol_index, bool *is_old)
{
	GElf_Versym index = 0;

	gelf_getversym(versions->indexes, (int)symbol_index, &index);
	*is_old = index & VERSION_IS_HIDDEN;
	index &= ~VERSION_IS_HIDDEN;
	return index < MAX_VERSIONS ? versions->names[index] : NULL;
}

/* In .symtab, a version is part of the name: NAME@OLD or NAME@@DEFAULT. */
static void version_split(struct symbol *symbol)
{
	const char *at = strchr(symbol->name, '@');

	if (!at)
		return;
	symbol->is_old_version = at[1] != '@';
	symbol->version = at + 1 + !symbol->is_old_version;
	symbol->name = must(strndup(symbol->name, (size_t)(at - symbol->name)));
	symbol->owns_name = true;
}

/* With link-time optimisation, the file is a temporary one. */
static const char *source_name(const char *name)
{
	return *name && *name != '<' && !strstr(name, "ltrans") ? basename(name) : NULL;
}

static void table_read(struct code_file *file, Elf *elf, Elf_Scn *section, const GElf_Shdr *header,
		       const struct versions *versions)
{
	bool is_dynamic = header->sh_type == SHT_DYNSYM;
	Elf_Data *data = elf_getdata(section, NULL);
	struct symbols *symbols = file->symbols;
	const char *source = NULL;
	bool is_linkers = false;
	GElf_Sym raw;

	for (int i = 0; gelf_getsym(data, i, &raw); i++) {
		const char *name = elf_strptr(elf, header->sh_link, raw.st_name) ?: "";
		unsigned int type = GELF_ST_TYPE(raw.st_info);
		struct symbol *symbol;

		if (type == STT_FILE) {
			source = source_name(name);
			is_linkers = !*name;
		}
		if (raw.st_shndx == SHN_UNDEF || !*name)
			continue;
		if (type == STT_NOTYPE && *name == '$' && !is_x86(file))
			*APPEND(symbols->marks, symbols->nr_marks) =
				(struct code_mark){ raw.st_value,
						    name[1] == 'd' || name[1] == 't' };
		if (type != STT_FUNC && type != STT_GNU_IFUNC)
			continue;
		symbol = APPEND(symbols->all, symbols->count);
		symbol->is_thumb = file->machine == EM_ARM && raw.st_value & 1;
		symbol->address = raw.st_value - symbol->is_thumb;
		symbol->size_bytes = raw.st_size;
		symbol->name = name;
		symbol->is_indirect = type == STT_GNU_IFUNC;
		symbol->is_exported = is_dynamic;
		/* GNU ld makes hidden symbols local, and lists them under a file with no name. */
		symbol->is_local = GELF_ST_BIND(raw.st_info) == STB_LOCAL &&
				   GELF_ST_VISIBILITY(raw.st_other) == STV_DEFAULT && !is_linkers;
		symbol->source = symbol->is_local ? source : NULL;
		if (is_dynamic)
			symbol->version = version_of(versions, (size_t)i, &symbol->is_old_version);
		else
			version_split(symbol);
	}
}

/* Reads the first table of that type. Returns whether there is one. */
static bool table_find(struct code_file *file, Elf *elf, unsigned int type,
		       const struct versions *versions)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == type) {
			table_read(file, elf, section, &header, versions);
			return true;
		}
	}
	return false;
}

const struct symbols *symbols_get(struct code_file *file)
{
	struct symbols *symbols = file->symbols;
	struct versions versions;

	if (symbols)
		return symbols;
	symbols = file->symbols = NEW(struct symbols);
	versions_read(&versions, file->elf);
	table_find(file, file->elf, SHT_DYNSYM, &versions);
	symbols->is_stripped =
		!table_find(file, file->elf, SHT_SYMTAB, &versions) &&
		!table_find(file, debug_files_get(file)->separate.elf, SHT_SYMTAB, &versions) &&
		!table_find(file, debug_files_get(file)->embedded, SHT_SYMTAB, &versions);
	versions_free(&versions);
	SORT_BY_ADDRESS(symbols->all, symbols->count);
	SORT_BY_ADDRESS(symbols->marks, symbols->nr_marks);
	return symbols;
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	for (size_t i = 0; i < symbols->count; i++) {
		if (symbols->all[i].owns_name)
			free((char *)symbols->all[i].name);
	}
	free(symbols->all);
	free(symbols->marks);
	free(symbols);
}

const struct symbol *symbol_around(struct code_file *file, uint64_t address)
{
	const struct symbols *symbols = symbols_get(file);
	size_t count = COUNT_UP_TO(symbols->all, symbols->count, address);

	for (size_t back = 1; back <= count && back <= MAX_NESTED; back++) {
		const struct symbol *symbol = &symbols->all[count - back];

		if (address - symbol->address < symbol->size_bytes)
			return symbol;
	}
	return NULL;
}

const struct symbol *symbol_at(struct code_file *file, uint64_t address)
{
	const struct symbols *symbols = symbols_get(file);
	size_t count = COUNT_UP_TO(symbols->all, symbols->count, address);

	return count && symbols->all[count - 1].address == address ? &symbols->all[count - 1] :
								     NULL;
}
