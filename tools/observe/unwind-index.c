// SPDX-License-Identifier: MIT
#include "tools/observe/unwind-index.h"

#include <string.h>

#include "tools/locate/unwind-table.h"
#include "tools/observe/debug-frame.h"

/* .eh_frame_hdr begins so with every linker: a version, and the encodings of its three parts. */
static const uint8_t usual_header[] = { 1, 0x1b, 0x03, 0x3b };
#define HEADER_BYTES 12
#define ENTRY_BYTES 8

/* No process has memory here. */
#define MADE_UP_ADDRESS 1024

static struct {
	struct {
		uint8_t index[ENTRY_BYTES];
		uint8_t entry[16 * KIB];
		unw_word_t slack;
	} memory;
	size_t size_bytes;
} made_up;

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
	struct code_file *file;
	bool is_unindexed; /* it has .eh_frame alone, as a static program does */
	bool has_sought_debug_frame;
	struct debug_frame *debug_frame;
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

static struct unwind_index *table_get(struct image *image)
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
	table->is_unindexed = !table->index.size_bytes &&
			      section_find(image->elf, ".eh_frame", &section) &&
			      section.sh_size > sizeof(uint32_t);
	table->file = locate_open(image->elf, image->contents_fd, image->path, NULL);
	return table;
}

bool unwind_index_exists(struct image *image)
{
	const struct unwind_index *table = table_get(image);

	return table->index.size_bytes || table->is_unindexed || table->arm_index.size_bytes;
}

bool unwind_index_is_stub(struct image *image, uint64_t address)
{
	const struct range *stubs = &table_get(image)->stubs;

	return address - stubs->address < stubs->size_bytes;
}

bool unwind_index_read(uint64_t address, unw_word_t *word)
{
	if (address - MADE_UP_ADDRESS >= made_up.size_bytes)
		return false;
	memcpy(word, (const char *)&made_up.memory + (address - MADE_UP_ADDRESS), sizeof(*word));
	return true;
}

void unwind_index_forget(void)
{
	made_up.size_bytes = 0;
}

/* Returns the address in the process of the entry for @ip, from a table that has no index, or 0. */
static uint64_t entry_find(const struct region *region, unw_word_t ip)
{
	struct unwind_index *table = table_get(region->image);
	uint64_t address = (unw_word_t)(ip - region->bias), entry;
	size_t size_bytes = 0, own_at = 0;

	made_up.size_bytes = sizeof(made_up.memory.index);
	if (table->is_unindexed && fde_for_unwinding(table->file, address, &entry))
		return region->bias + entry;
	if (!table->has_sought_debug_frame)
		table->debug_frame = debug_frame_read(table->file);
	table->has_sought_debug_frame = true;
	if (table->debug_frame)
		size_bytes = debug_frame_convert(table->debug_frame, address, region->bias,
						 made_up.memory.entry, sizeof(made_up.memory.entry),
						 &own_at);
	made_up.size_bytes += size_bytes;
	return size_bytes ? MADE_UP_ADDRESS + sizeof(made_up.memory.index) + own_at : 0;
}

int unwind_index_search(const struct region *region, unw_addr_space_t addresses, unw_word_t ip,
			unw_proc_info_t *info, int needs_rules, void *arg)
{
	const struct unwind_index *table = table_get(region->image);
	unw_dyn_info_t found = { .start_ip = region->start,
				 .end_ip = region->end,
				 .format = UNW_INFO_FORMAT_REMOTE_TABLE };
	int result = -UNW_ENOINFO;

	if (table->index.size_bytes) {
		found.u.rti.table_data = region->bias + table->index.address;
		found.u.rti.segbase = found.u.rti.table_data - HEADER_BYTES;
		found.u.rti.table_len = table->index.size_bytes / sizeof(unw_word_t);
		result = search_dwarf_table(addresses, ip, &found, info, needs_rules, arg);
	}
	found.u.rti.segbase = result == -UNW_ENOINFO ? entry_find(region, ip) : 0;
	if (found.u.rti.segbase) {
		/* The index has one row of zeroes. In this format, code counts from @start_ip. */
		found.format = UNW_INFO_FORMAT_IP_OFFSET;
		found.u.rti.table_data = MADE_UP_ADDRESS;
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
