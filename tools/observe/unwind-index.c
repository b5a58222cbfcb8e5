// SPDX-License-Identifier: MIT
#include "tools/observe/unwind-index.h"

#include <string.h>

#include "tools/locate/unwind-table.h"

/* .eh_frame_hdr begins so with every linker: a version, and the encodings of its three parts. */
static const uint8_t usual_header[] = { 1, 0x1b, 0x03, 0x3b };
#define HEADER_BYTES 12
#define ENTRY_BYTES 8

/* No process has memory here. */
#define MADE_UP_ADDRESS 1024

static int32_t made_up_entry[2];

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

struct unwind_index {
	struct range index; /* the sorted entries of .eh_frame_hdr */
	struct range arm_index;
	struct range stubs;
	struct code_file *unindexed; /* it has .eh_frame alone, as a static program does */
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

static const struct unwind_index *table_get(struct image *image)
{
	struct unwind_index *table = image->unwind_index;
	GElf_Shdr section;

	if (table)
		return table;
	table = image->unwind_index = NEW(struct unwind_index);
	for (size_t i = 0; i < image->nr_segments; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_GNU_EH_FRAME)
			index_find(image, segment, &table->index);
#ifdef __arm__
		if (segment->p_type == PT_ARM_EXIDX)
			table->arm_index = (struct range){ segment->p_vaddr, segment->p_filesz };
#endif
	}
	if (section_find(image->elf, ".plt", &section))
		table->stubs = (struct range){ section.sh_addr, section.sh_size };
	/* An empty table has only its end mark. */
	if (!table->index.size_bytes && section_find(image->elf, ".eh_frame", &section) &&
	    section.sh_size > sizeof(uint32_t))
		table->unindexed = locate_open(image->elf, image->contents_fd, image->path, NULL);
	return table;
}

bool unwind_index_exists(struct image *image)
{
	const struct unwind_index *table = table_get(image);

	return table->index.size_bytes || table->unindexed || table->arm_index.size_bytes;
}

bool unwind_index_is_stub(struct image *image, uint64_t address)
{
	const struct range *stubs = &table_get(image)->stubs;

	return address - stubs->address < stubs->size_bytes;
}

bool unwind_index_read(uint64_t address, unw_word_t *word)
{
	if (address - MADE_UP_ADDRESS > sizeof(made_up_entry) - sizeof(*word))
		return false;
	memcpy(word, (const char *)made_up_entry + (address - MADE_UP_ADDRESS), sizeof(*word));
	return true;
}

int unwind_index_search(const struct region *region, unw_addr_space_t addresses, unw_word_t ip,
			unw_proc_info_t *info, int needs_rules, void *arg)
{
	const struct unwind_index *table = table_get(region->image);
	unw_dyn_info_t found = { .start_ip = region->start, .end_ip = region->end };
	int result = -UNW_ENOINFO;
	const struct fde *fde;
	uint64_t entry;

	if (table->index.size_bytes) {
		found.format = UNW_INFO_FORMAT_REMOTE_TABLE;
		found.u.rti.table_data = region->bias + table->index.address;
		found.u.rti.segbase = found.u.rti.table_data - HEADER_BYTES;
		found.u.rti.table_len = table->index.size_bytes / sizeof(unw_word_t);
		result = search_dwarf_table(addresses, ip, &found, info, needs_rules, arg);
	}
	fde = table->unindexed ? fde_for_unwinding(table->unindexed, ip - region->bias, &entry) :
				 NULL;
	if (fde) {
		made_up_entry[1] = (int32_t)(entry - fde->start);
		found.format = UNW_INFO_FORMAT_REMOTE_TABLE;
		found.u.rti.table_data = MADE_UP_ADDRESS;
		found.u.rti.segbase = region->bias + fde->start;
		found.u.rti.table_len = ENTRY_BYTES / sizeof(unw_word_t);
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
