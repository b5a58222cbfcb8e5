// SPDX-License-Identifier: MIT
#include "tools/observe/unwind-table.h"

#include <string.h>

/* .eh_frame_hdr begins so with every linker: a version, and the encodings of its three parts. */
static const uint8_t usual_header[] = { 1, 0x1b, 0x03, 0x3b };
#define HEADER_BYTES 12
#define ENTRY_BYTES 8

/* libunwind exports these for its own ptrace and coredump libraries, and declares them nowhere. */
#define search_dwarf_table UNW_OBJ(dwarf_search_unwind_table)
#define search_arm_table UNW_OBJ(search_unwind_table)
int search_dwarf_table(unw_addr_space_t addresses, unw_word_t ip, unw_dyn_info_t *table,
		       unw_proc_info_t *info, int needs_rules, void *arg);
int search_arm_table(unw_addr_space_t addresses, unw_word_t ip, unw_dyn_info_t *table,
		     unw_proc_info_t *info, int needs_rules, void *arg);

struct range {
	uint64_t address;
	uint64_t size_bytes;
};

struct unwind_table {
	struct range index; /* the sorted entries of .eh_frame_hdr */
	struct range arm_index;
	struct range stubs;
};

static void index_find(struct image *image, const GElf_Phdr *segment, struct range *index)
{
	uint8_t header[HEADER_BYTES];
	uint32_t count;

	if (pread(image->contents_fd, header, sizeof(header), (off_t)segment->p_offset) !=
		    sizeof(header) ||
	    memcmp(header, usual_header, sizeof(usual_header)) != 0)
		return;
	memcpy(&count, header + HEADER_BYTES - sizeof(count), sizeof(count));
	*index = (struct range){ segment->p_vaddr + HEADER_BYTES, (uint64_t)count * ENTRY_BYTES };
}

static void stubs_find(Elf *elf, struct range *stubs)
{
	size_t names_index = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(elf, &names_index);
	for (size_t i = 1; gelf_getshdr(elf_getscn(elf, i), &header); i++) {
		const char *name = elf_strptr(elf, names_index, header.sh_name);

		if (name && !strcmp(name, ".plt"))
			*stubs = (struct range){ header.sh_addr, header.sh_size };
	}
}

static const struct unwind_table *table_get(struct image *image)
{
	struct unwind_table *table = image->unwind_table;

	if (table)
		return table;
	table = image->unwind_table = NEW(struct unwind_table);
	for (size_t i = 0; i < image->nr_segments; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_GNU_EH_FRAME)
			index_find(image, segment, &table->index);
#ifdef __arm__
		if (segment->p_type == PT_ARM_EXIDX)
			table->arm_index = (struct range){ segment->p_vaddr, segment->p_filesz };
#endif
	}
	stubs_find(image->elf, &table->stubs);
	return table;
}

bool unwind_table_exists(struct image *image)
{
	return table_get(image)->index.size_bytes || table_get(image)->arm_index.size_bytes;
}

bool unwind_table_is_stub(struct image *image, uint64_t address)
{
	const struct range *stubs = &table_get(image)->stubs;

	return address - stubs->address < stubs->size_bytes;
}

int unwind_table_search(const struct region *region, unw_addr_space_t addresses, unw_word_t ip,
			unw_proc_info_t *info, int needs_rules, void *arg)
{
	const struct unwind_table *table = table_get(region->image);
	unw_dyn_info_t found = { .start_ip = region->start, .end_ip = region->end };
	int result = -UNW_ENOINFO;

	if (table->index.size_bytes) {
		found.format = UNW_INFO_FORMAT_REMOTE_TABLE;
		found.u.rti.table_data = region->bias + table->index.address;
		found.u.rti.segbase = found.u.rti.table_data - HEADER_BYTES;
		found.u.rti.table_len = table->index.size_bytes / sizeof(unw_word_t);
		result = search_dwarf_table(addresses, ip, &found, info, needs_rules, arg);
	}
#ifdef __arm__
	if (result == -UNW_ENOINFO && table->arm_index.size_bytes) {
		found.format = UNW_INFO_FORMAT_ARM_EXIDX;
		found.u.rti.table_data = region->bias + table->arm_index.address;
		found.u.rti.table_len = table->arm_index.size_bytes;
		result = search_arm_table(addresses, ip, &found, info, needs_rules, arg);
	}
#endif
	return result;
}
