// SPDX-License-Identifier: MIT
/* libdw could read this table, but a board has no libdw, and libunwind reads it only for a thread.
 */
#include "tools/locate/unwind-table.h"

#include <sys/param.h>

#define MAX_TABLE_BYTES (1024 * MIB)
#define MAX_REMEMBERED 16

/* The encodings of addresses, and the codes of rules, as the LSB and DWARF define them. */
enum {
	DW_EH_PE_absptr = 0x00,
	DW_EH_PE_udata4 = 0x03,
	DW_EH_PE_udata8 = 0x04,
	DW_EH_PE_sdata4 = 0x0b,
	DW_EH_PE_sdata8 = 0x0c,
	DW_EH_PE_pcrel = 0x10,
	DW_EH_PE_omit = 0xff,
};

enum {
	DW_CFA_nop = 0x00,
	DW_CFA_advance_loc1 = 0x02,
	DW_CFA_advance_loc4 = 0x04,
	DW_CFA_offset_extended = 0x05,
	DW_CFA_restore_extended = 0x06,
	DW_CFA_undefined = 0x07,
	DW_CFA_same_value = 0x08,
	DW_CFA_register = 0x09,
	DW_CFA_remember_state = 0x0a,
	DW_CFA_restore_state = 0x0b,
	DW_CFA_def_cfa = 0x0c,
	DW_CFA_def_cfa_register = 0x0d,
	DW_CFA_def_cfa_offset = 0x0e,
	DW_CFA_def_cfa_expression = 0x0f,
	DW_CFA_expression = 0x10,
	DW_CFA_offset_extended_sf = 0x11,
	DW_CFA_val_offset = 0x14,
	DW_CFA_val_offset_sf = 0x15,
	DW_CFA_val_expression = 0x16,
	DW_CFA_GNU_window_save = 0x2d,
	DW_CFA_GNU_args_size = 0x2e,
	DW_CFA_advance_loc = 0x40,
	DW_CFA_offset = 0x80,
	DW_CFA_restore = 0xc0,
};

struct unwind_table {
	uint64_t address;
	uint8_t *bytes;
	size_t size_bytes, count;
	struct fde *fdes;
};

/* Past its end, it reads zeroes. */
struct cursor {
	const struct code_file *file;
	size_t at, end;
};

struct cie {
	uint64_t code_factor;
	uint8_t address_encoding, handlers_encoding;
	bool has_sizes, is_signal_frame;
	struct cursor rules;
};

/* The frame's address is a register plus an offset. */
struct frame_rule {
	uint64_t reg, offset;
	bool is_known;
};

static uint64_t take(struct cursor *cursor, size_t size_bytes)
{
	uint64_t number = 0;

	if (size_bytes <= cursor->end - cursor->at)
		memcpy(&number, cursor->file->unwind_table->bytes + cursor->at, size_bytes);
	cursor->at += MIN(size_bytes, cursor->end - cursor->at);
	return number;
}

static uint64_t take_leb(struct cursor *cursor)
{
	uint64_t number = 0, byte = 0x80;

	for (unsigned int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
		byte = take(cursor, 1);
		number |= (byte & 0x7f) << shift;
	}
	return number;
}

/* Returns a cursor over the next @size_bytes, and passes them. */
static struct cursor take_block(struct cursor *cursor, uint64_t size_bytes)
{
	struct cursor block = *cursor;

	cursor->at += MIN(size_bytes, cursor->end - cursor->at);
	block.end = cursor->at;
	return block;
}

static uint64_t take_encoded(struct cursor *cursor, uint8_t encoding)
{
	uint64_t here = cursor->file->unwind_table->address + cursor->at, number;

	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		number = take(cursor, cursor->file->word_bytes);
		break;
	case DW_EH_PE_udata4:
		number = take(cursor, 4);
		break;
	case DW_EH_PE_sdata4:
		number = (uint64_t)(int32_t)take(cursor, 4);
		break;
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		number = take(cursor, 8);
		break;
	default:
		cursor->at = cursor->end;
		return 0;
	}
	return number && (encoding & 0x70) == DW_EH_PE_pcrel ? here + number : number;
}

static bool cie_read(const struct code_file *file, size_t at, struct cie *cie)
{
	struct cursor all = { file, at, file->unwind_table->size_bytes };
	struct cursor cursor = take_block(&all, take(&all, 4)), letters, data;
	uint64_t id = take(&cursor, 4), version = take(&cursor, 1), letter;

	*cie = (struct cie){ .handlers_encoding = DW_EH_PE_omit };
	letters = cursor;
	for (int i = 0; take(&cursor, 1); i++) {
		if (i > 8)
			return false;
	}
	cie->code_factor = take_leb(&cursor);
	take_leb(&cursor);
	if (version == 1)
		take(&cursor, 1);
	else
		take_leb(&cursor);
	letter = take(&letters, 1);
	cie->has_sizes = letter == 'z';
	if (id || !version || (letter && !cie->has_sizes))
		return false;
	data = take_block(&cursor, cie->has_sizes ? take_leb(&cursor) : 0);
	while (letter && (letter = take(&letters, 1))) {
		if (letter == 'R')
			cie->address_encoding = (uint8_t)take(&data, 1);
		else if (letter == 'L')
			cie->handlers_encoding = (uint8_t)take(&data, 1);
		else if (letter == 'P')
			take_encoded(&data, (uint8_t)take(&data, 1));
		else if (letter == 'S')
			cie->is_signal_frame = true;
	}
	cie->rules = cursor;
	return true;
}

static void fde_read(struct code_file *file, struct cursor *cursor)
{
	struct unwind_table *table = file->unwind_table;
	size_t id_at = cursor->at;
	uint64_t back = take(cursor, 4);
	struct fde fde = { .at = (uint32_t)id_at - 4, .cie_at = (uint32_t)(id_at - back) };
	struct cursor data;
	struct cie cie;

	if (!back || back > id_at || !cie_read(file, fde.cie_at, &cie))
		return;
	fde.start = take_encoded(cursor, cie.address_encoding);
	fde.end = fde.start + take_encoded(cursor, cie.address_encoding & 0x0f);
	data = take_block(cursor, cie.has_sizes ? take_leb(cursor) : 0);
	fde.has_handlers = take_encoded(&data, cie.handlers_encoding);
	fde.is_signal_frame = cie.is_signal_frame;
	fde.rules_at = (uint32_t)cursor->at;
	fde.rules_end = (uint32_t)cursor->end;
	if (!fde.start || fde.end <= fde.start)
		return;
	if (table->count && !fde.is_signal_frame)
		table->fdes[table->count - 1].following = fde.start;
	*APPEND(table->fdes, table->count) = fde;
}

static const struct unwind_table *unwind_table_get(struct code_file *file)
{
	struct unwind_table *table = file->unwind_table;
	struct cursor all = { .file = file };
	const GElf_Phdr *segment;
	GElf_Shdr header;

	if (table)
		return table;
	table = file->unwind_table = NEW(struct unwind_table);
	if (!section_find(file->elf, ".eh_frame", &header))
		return table;
	segment = segment_at(file, header.sh_addr);
	if (!segment || header.sh_size > MIN(segment->p_filesz, MAX_TABLE_BYTES))
		return table;
	table->address = header.sh_addr;
	table->bytes = must(malloc(header.sh_size + 1));
	table->size_bytes = code_read(file, table->address, table->bytes, header.sh_size);
	for (all.end = table->size_bytes; all.at < all.end;) {
		struct cursor entry = take_block(&all, take(&all, 4));

		fde_read(file, &entry);
	}
	SORT_BY_ADDRESS(table->fdes, table->count);
	return table;
}

void unwind_table_free(struct unwind_table *table)
{
	if (!table)
		return;
	free(table->bytes);
	free(table->fdes);
	free(table);
}

const struct fde *fde_for_unwinding(struct code_file *file, uint64_t address, uint64_t *entry)
{
	const struct unwind_table *table = unwind_table_get(file);
	size_t count = COUNT_UP_TO(table->fdes, table->count, address);

	if (!count || address >= table->fdes[count - 1].end)
		return NULL;
	*entry = table->address + table->fdes[count - 1].at;
	return &table->fdes[count - 1];
}

const struct fde *fde_around(struct code_file *file, uint64_t address)
{
	const struct fde *fde = fde_for_unwinding(file, address, &(uint64_t){ 0 });

	return fde && !fde->is_signal_frame ? fde : NULL;
}

/* Passes the operands of a rule that is about another register. Returns false if it is no such
 * rule. */
static bool rule_skip(struct cursor *cursor, uint8_t code)
{
	switch (code & 0xc0 ?: code) {
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		take_leb(cursor);
		take_block(cursor, take_leb(cursor));
		return true;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		take_leb(cursor);
		take_leb(cursor);
		return true;
	case DW_CFA_offset:
	case DW_CFA_restore_extended:
	case DW_CFA_undefined:
	case DW_CFA_same_value:
	case DW_CFA_GNU_args_size:
		take_leb(cursor);
		return true;
	case DW_CFA_nop:
	case DW_CFA_restore:
	case DW_CFA_GNU_window_save:
		return true;
	default:
		return false;
	}
}

/* Applies the rules that hold @distance bytes into the code. */
static void rules_run(struct cursor cursor, const struct cie *cie, uint64_t distance,
		      struct frame_rule *rule)
{
	struct frame_rule remembered[MAX_REMEMBERED];
	size_t depth = 0;

	for (uint64_t passed = 0; passed <= distance && cursor.at < cursor.end;) {
		uint8_t code = (uint8_t)take(&cursor, 1);

		if ((code & 0xc0) == DW_CFA_advance_loc) {
			passed += (code & 0x3f) * cie->code_factor;
		} else if (code >= DW_CFA_advance_loc1 && code <= DW_CFA_advance_loc4) {
			passed += take(&cursor, 1U << (code - DW_CFA_advance_loc1)) *
				  cie->code_factor;
		} else if (code == DW_CFA_def_cfa) {
			rule->reg = take_leb(&cursor);
			rule->offset = take_leb(&cursor);
			rule->is_known = true;
		} else if (code == DW_CFA_def_cfa_register) {
			rule->reg = take_leb(&cursor);
		} else if (code == DW_CFA_def_cfa_offset) {
			rule->offset = take_leb(&cursor);
		} else if (code == DW_CFA_def_cfa_expression) {
			take_block(&cursor, take_leb(&cursor));
			rule->is_known = false;
		} else if (code == DW_CFA_remember_state && depth < MAX_REMEMBERED) {
			remembered[depth++] = *rule;
		} else if (code == DW_CFA_restore_state && depth) {
			*rule = remembered[--depth];
		} else if (!rule_skip(&cursor, code)) {
			rule->is_known = false;
			return;
		}
	}
}

bool has_frame_at(struct code_file *file, uint64_t address)
{
	const struct fde *fde = fde_around(file, address);
	struct frame_rule at_entry = { 0 }, rule;
	struct cie cie;

	if (!fde || !cie_read(file, fde->cie_at, &cie))
		return false;
	rules_run(cie.rules, &cie, 0, &at_entry);
	rule = at_entry;
	rules_run((struct cursor){ file, fde->rules_at, fde->rules_end }, &cie,
		  address - fde->start, &rule);
	return rule.is_known && (rule.reg != at_entry.reg || rule.offset != at_entry.offset);
}
