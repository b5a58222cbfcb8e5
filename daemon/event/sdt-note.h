/* SPDX-License-Identifier: MIT */
/* The notes by which a binary describes its SDT probes, as <sys/sdt.h> writes them. */
#ifndef WEFTD_EVENT_SDT_NOTE_H
#define WEFTD_EVENT_SDT_NOTE_H

#include <gelf.h>

#include "daemon/base/util.h"

/* One site of a probe. The texts last as long as the Elf. */
struct sdt_note {
	const char *provider, *name;
	const char *operands; /* with blanks between them */
	uint64_t address; /* as the binary's headers have it */
	uint64_t semaphore; /* the same, or 0 */
	bool is_thumb; /* the kernel cannot probe it */
};

void sdt_notes_for_each(Elf *elf, int fd, void (*visit)(const struct sdt_note *note, void *arg),
			void *arg);

/* Returns 0 for an address that the file has no bytes for. */
uint64_t elf_file_offset(Elf *elf, uint64_t address);

/* Returns NULL if the binary has no section of that name. */
Elf_Scn *elf_section_find(Elf *elf, const char *name, GElf_Shdr *header);

#endif
