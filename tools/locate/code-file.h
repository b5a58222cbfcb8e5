/* SPDX-License-Identifier: MIT */
/* A binary's bytes by address, and the tables that have been read from it. Nothing in it is
 * trusted. */
#ifndef WEFT_LOCATE_CODE_FILE_H
#define WEFT_LOCATE_CODE_FILE_H

#include <gelf.h>
#include <string.h>

#include "tools/locate/locate.h"

/* Adds a zeroed element to an array that only this macro grows, and gives its address. */
#define APPEND(array, count)                                          \
	({                                                            \
		(array) = array_grow(array, count, sizeof(*(array))); \
		&(array)[(count)++];                                  \
	})
void *array_grow(void *array, size_t count, size_t element_bytes);

/* These are for an array of structures whose first member is an address. */
#define SORT_BY_ADDRESS(array, count) array_sort(array, count, sizeof(*(array)))
#define COUNT_UP_TO(array, count, address) \
	array_count_up_to(array, count, sizeof(*(array)), address)
void array_sort(void *array, size_t count, size_t element_bytes);
size_t array_count_up_to(const void *array, size_t count, size_t element_bytes, uint64_t address);

struct code_file {
	Elf *elf;
	int fd;
	char *path, *root;
	unsigned int machine; /* EM_NONE if its code cannot be decoded */
	unsigned int word_bytes;
	bool is_fixed; /* it is loaded at the addresses of its headers */
	GElf_Phdr *segments; /* those that are loaded */
	size_t nr_segments;

	/* Each is NULL until it is first needed. */
	struct cached_page *pages;
	struct debug_files *debug;
	struct symbols *symbols;
	struct unwind_table *unwind_table;
	struct imports *imports;
	struct disassembler *disassembler;
	struct debug_info *debug_info;
};

static inline bool is_x86(const struct code_file *file)
{
	return file->machine == EM_X86_64 || file->machine == EM_386;
}

/* Returns the segment that has a byte of the file at @address, or NULL. */
const GElf_Phdr *segment_at(const struct code_file *file, uint64_t address);
bool is_code(const struct code_file *file, uint64_t address);
struct spot spot_at(const struct code_file *file, uint64_t address);

/* Returns how many bytes it read. It stops at the end of the segment. */
size_t code_read(struct code_file *file, uint64_t address, void *to, size_t size_bytes);

/* Reads a number without a sign. Gives 0 if the file has none there. */
uint64_t code_read_number(struct code_file *file, uint64_t address, size_t size_bytes);

/* Calls @scan with all the code, piece by piece. It may read SCAN_SLACK_BYTES past a piece. */
#define SCAN_SLACK_BYTES 16
void code_scan(struct code_file *file,
	       void (*scan)(uint64_t address, const uint8_t *bytes, size_t size_bytes, void *arg),
	       void *arg);

/* Returns "" for a section with no name. */
const char *section_name(Elf *elf, const GElf_Shdr *header);

/* Returns NULL if the file has no bytes for such a section. */
Elf_Scn *section_find(Elf *elf, const char *name, GElf_Shdr *header);

#endif
