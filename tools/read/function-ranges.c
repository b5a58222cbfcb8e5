// SPDX-License-Identifier: MIT
#include "tools/read/function-ranges.h"

#include <dwarf.h>
#include <endian.h>
#include <stdbool.h>
#include <string.h>

struct range {
	uint64_t start, size_bytes;
};

static Elf_Data *frames_find(Elf *elf, GElf_Shdr *header)
{
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
		    !g_strcmp0(elf_strptr(elf, names, header->sh_name), ".eh_frame"))
			return elf_rawdata(section, NULL);
	}
	return NULL;
}

/*
 * Whether the entries that refer to @common give their addresses as compilers do. The byte that
 * says so is the last of its data, since only letters with no data follow the "R".
 */
static bool has_usual_addresses(const Dwarf_CIE *common)
{
	const char *letter = strchr(common->augmentation, 'R');

	return letter && !letter[1 + strspn(letter + 1, "SBG")] && common->augmentation_data_size &&
	       common->augmentation_data[common->augmentation_data_size - 1] ==
		       (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

static int start_compare(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

GArray *function_ranges_read(Dwfl_Module *module)
{
	GArray *ranges = g_array_new(false, false, sizeof(struct range));
	g_autoptr(GHashTable) usual = g_hash_table_new(NULL, NULL);
	GElf_Addr bias = 0;
	Elf *elf = dwfl_module_getelf(module, &bias);
	GElf_Shdr header = { 0 };
	Elf_Data *data = frames_find(elf, &header);
	const unsigned char *ident = data ? (unsigned char *)elf_getident(elf, NULL) : NULL;
	Dwarf_CFI_Entry entry;

	if (!ident || ident[EI_DATA] != ELFDATA2LSB || !data->d_buf)
		return ranges;
	for (Dwarf_Off at = 0, next = 0;
	     !dwarf_next_cfi(ident, data, true, at, &next, &entry) && next > at; at = next) {
		struct range range;
		uint32_t words[2];

		if (dwarf_cfi_cie_p(&entry)) {
			if (has_usual_addresses(&entry.cie))
				g_hash_table_add(usual, GSIZE_TO_POINTER(at));
			continue;
		}
		if (entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof(words) ||
		    !g_hash_table_contains(usual, GSIZE_TO_POINTER(entry.fde.CIE_pointer)))
			continue;
		memcpy(words, entry.fde.start, sizeof(words));
		range.start = bias + header.sh_addr + (uint64_t)(int32_t)le32toh(words[0]) +
			      (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
		range.size_bytes = le32toh(words[1]);
		g_array_append_val(ranges, range);
	}
	g_array_sort(ranges, start_compare);
	return ranges;
}

uint64_t function_start_find(const GArray *ranges, uint64_t address)
{
	const struct range *all = (const struct range *)ranges->data;
	guint low = 0;

	for (guint high = ranges->len; low < high;) {
		guint middle = low + (high - low) / 2;

		if (all[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && address - all[low - 1].start < all[low - 1].size_bytes ? all[low - 1].start :
									       address;
}
