// SPDX-License-Identifier: MIT
#include "daemon/event/sdt-note.h"

#include <string.h>

#define SDT_NOTE_TYPE 3
#define ARM_NOP 0xe320f000
#define ARM_OLD_NOP 0xe1a00000 /* mov r0, r0 */

uint64_t elf_file_offset(Elf *elf, uint64_t address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	}
	return 0;
}

Elf_Scn *elf_section_find(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names = 0;

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *found = gelf_getshdr(section, header) ?
					    elf_strptr(elf, names, header->sh_name) :
					    NULL;

		if (found && !strcmp(found, name))
			return section;
	}
	return NULL;
}

/* A note's address has no bit for Thumb, so only the instruction there tells. */
static bool is_thumb(Elf *elf, int fd, uint64_t address)
{
	uint32_t code = 0;
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header) || header.e_machine != EM_ARM)
		return false;
	return pread(fd, &code, sizeof(code), (off_t)elf_file_offset(elf, address)) < 0 ||
	       address % 4 || (code != ARM_NOP && code != ARM_OLD_NOP);
}

/*
 * A note has three addresses: the probe's, that of the section .stapsdt.base, and the semaphore's.
 * Three strings follow. A tool that moves the sections, as prelink does, leaves the notes as they
 * are, and the base then shows how far they have moved.
 */
void sdt_notes_for_each(Elf *elf, int fd, void (*visit)(const struct sdt_note *note, void *arg),
			void *arg)
{
	size_t word = gelf_getclass(elf) == ELFCLASS64 ? 8 : 4, owner, at;
	GElf_Shdr section;
	uint64_t base = elf_section_find(elf, ".stapsdt.base", &section) ? section.sh_addr : 0;
	Elf_Data *data = elf_getdata(elf_section_find(elf, ".note.stapsdt", &section), NULL);
	GElf_Nhdr header;

	for (size_t next = 0; (next = gelf_getnote(data, next, &header, &owner, &at));) {
		const char *bytes = (const char *)data->d_buf + at,
			   *last = bytes + header.n_descsz - 1;
		struct sdt_note note = { .provider = bytes + 3 * word };
		uint64_t noted_base = 0, shift;

		if (header.n_type != SDT_NOTE_TYPE || header.n_namesz != sizeof("stapsdt") ||
		    memcmp((const char *)data->d_buf + owner, "stapsdt", header.n_namesz) != 0 ||
		    header.n_descsz <= 3 * word || *last || strchr(note.provider, '\0') == last)
			continue;
		note.name = strchr(note.provider, '\0') + 1;
		note.operands = strchr(note.name, '\0');
		note.operands += note.operands != last;
		memcpy(&note.address, bytes, word);
		memcpy(&noted_base, bytes + word, word);
		memcpy(&note.semaphore, bytes + 2 * word, word);
		/* The linker gives the address 0 to a site in code that it has dropped. */
		if (!note.address)
			continue;
		shift = base && noted_base ? base - noted_base : 0;
		note.address += shift;
		note.semaphore += note.semaphore ? shift : 0;
		note.is_thumb = is_thumb(elf, fd, note.address);
		visit(&note, arg);
	}
}
