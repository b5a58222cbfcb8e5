// SPDX-License-Identifier: MIT
#include "tools/locate/imports.h"

#include "tools/locate/symbols.h"

#define X86_EBX 3

/* musl lacks it. */
#ifndef R_AARCH64_IRELATIVE
#define R_AARCH64_IRELATIVE 1032
#endif

static const struct relocation_types {
	unsigned int machine, data, jump, indirect;
} relocation_types[] = {
	{ EM_X86_64, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT, R_X86_64_IRELATIVE },
	{ EM_386, R_386_GLOB_DAT, R_386_JMP_SLOT, R_386_IRELATIVE },
	{ EM_AARCH64, R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT, R_AARCH64_IRELATIVE },
	{ EM_ARM, R_ARM_GLOB_DAT, R_ARM_JUMP_SLOT, R_ARM_IRELATIVE },
};

static bool relocation_read(Elf_Data *data, bool has_addend, int index, GElf_Rela *relocation)
{
	GElf_Rel plain;

	if (has_addend)
		return gelf_getrela(data, index, relocation);
	if (!gelf_getrel(data, index, &plain))
		return false;
	*relocation = (GElf_Rela){ .r_offset = plain.r_offset, .r_info = plain.r_info };
	return true;
}

static void section_read(struct code_file *file, Elf_Scn *section, const GElf_Shdr *header,
			 const struct relocation_types *types, const struct versions *versions)
{
	Elf_Scn *table = elf_getscn(file->elf, header->sh_link);
	Elf_Data *data = elf_getdata(section, NULL), *symbols = elf_getdata(table, NULL);
	bool has_addend = header->sh_type == SHT_RELA;
	GElf_Shdr table_header = { 0 };
	GElf_Rela relocation;
	GElf_Sym symbol;

	gelf_getshdr(table, &table_header);
	for (int i = 0; relocation_read(data, has_addend, i, &relocation); i++) {
		size_t type = GELF_R_TYPE(relocation.r_info), index = GELF_R_SYM(relocation.r_info);
		struct import import = { .slot = relocation.r_offset };

		if (type == types->indirect) {
			import.resolver = has_addend ? (uint64_t)relocation.r_addend :
						       code_read_number(file, import.slot, 4);
		} else if ((type == types->data || type == types->jump) &&
			   gelf_getsym(symbols, (int)index, &symbol)) {
			import.name = elf_strptr(file->elf, table_header.sh_link, symbol.st_name);
			import.version = version_of(versions, index, &(bool){ false });
		}
		if (import.name || import.resolver)
			*APPEND(file->imports->all, file->imports->count) = import;
	}
}

const struct imports *imports_get(struct code_file *file)
{
	const struct relocation_types *types = NULL;
	struct versions versions;
	GElf_Shdr header;

	if (file->imports)
		return file->imports;
	file->imports = NEW(struct imports);
	for (size_t i = 0; i < ARRAY_SIZE(relocation_types); i++) {
		if (relocation_types[i].machine == file->machine)
			types = &relocation_types[i];
	}
	if (section_find(file->elf, ".got.plt", &header) ||
	    section_find(file->elf, ".got", &header))
		file->imports->table = header.sh_addr;
	versions_read(&versions, file->elf);
	for (Elf_Scn *section = NULL; types && (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_ALLOC &&
		    (header.sh_type == SHT_RELA || header.sh_type == SHT_REL))
			section_read(file, section, &header, types, &versions);
	}
	versions_free(&versions);
	SORT_BY_ADDRESS(file->imports->all, file->imports->count);
	return file->imports;
}

void imports_free(struct imports *imports)
{
	if (imports)
		free(imports->all);
	free(imports);
}

static const struct import *import_at(struct code_file *file, uint64_t slot)
{
	const struct imports *imports = imports_get(file);
	size_t count;

	if (file->word_bytes == 4)
		slot = (uint32_t)slot;
	count = COUNT_UP_TO(imports->all, imports->count, slot);
	return count && imports->all[count - 1].slot == slot ? &imports->all[count - 1] : NULL;
}

const struct import *import_of(struct code_file *file, const struct body *body,
			       const struct instruction *insn)
{
	uint64_t slot;

	if (insn->operation == OP_ADDRESS && insn->base != NO_REGISTER) {
		insn = body_setter(body, insn, insn->base);
		if (!insn || insn->flow != FLOW_NEXT)
			return NULL;
	}
	if (insn->operation != OP_LOAD || !body_constant(body, insn, &slot))
		return NULL;
	return import_at(file, slot);
}

const struct import *import_of_stub(struct code_file *file, uint64_t address)
{
	struct instruction insns[MAX_STUB_INSTRUCTIONS], *last;
	struct body stub = { .insns = insns };

	if (!stub_read(file, address, &stub))
		return NULL;
	last = &insns[stub.count - 1];
	/* A caller of such a stub has put the GOT's address in ebx. */
	if (file->machine == EM_386 && last->operation == OP_LOAD && last->base == X86_EBX &&
	    !symbol_around(file, last->address))
		return import_at(file, imports_get(file)->table + last->value);
	return import_of(file, &stub, last);
}
