// SPDX-License-Identifier: MIT
/* Finds the places to which a function returns. */
#include "tools/locate/imports.h"

#define MAX_TAIL_CALLS 4
#define MAX_TARGETS 4096

struct search {
	struct code_file *file;
	uint64_t *targets; /* functions, stubs and slots that lead to the function; sorted */
	uint64_t *later; /* functions that tail-call those */
	struct spot *spots;
	size_t nr_targets, nr_later, nr_spots, most;
	struct body *last;
};

static bool return_spot(struct code_file *file, const struct body *body,
			const struct instruction *call, struct spot *spot)
{
	const struct instruction *insn;
	uint64_t written;

	if (call->flow != FLOW_CALL)
		return false;
	insn = body_first_probe(file, body, body_next(body, call), &written);
	if (!insn || written & REGISTER_BIT(registers_of(file)->result))
		return false;
	*spot = spot_at(file, insn->address);
	spot->stack_bytes = is_x86(file) ? -(int32_t)file->word_bytes : 0;
	return true;
}

bool locate_return_address(struct code_file *file, uint64_t address, struct spot *spot)
{
	struct body *body = body_read(file, address);
	const struct instruction *insn = body ? body_at(body, address) : NULL;
	bool is_safe = insn && insn > body->insns && return_spot(file, body, insn - 1, spot);

	body_free(body);
	return is_safe;
}

static bool is_target(const struct search *search, uint64_t address)
{
	size_t count = COUNT_UP_TO(search->targets, search->nr_targets, address);

	return count && search->targets[count - 1] == address;
}

/* The bytes at @address look like a branch to @target. Only their whole function can confirm that.
 */
static void branch_consider(struct search *search, uint64_t address, uint64_t target)
{
	const struct instruction *insn;
	const struct body *body;
	struct spot spot;

	if (!is_target(search, target))
		return;
	body = body_reuse(search->file, address, &search->last);
	if (!body || !COUNT_UP_TO(body->insns, body->count, address))
		return;
	insn = &body->insns[COUNT_UP_TO(body->insns, body->count, address) - 1];
	if (insn->base != NO_REGISTER || insn->value != target)
		return;
	if (return_spot(search->file, body, insn, &spot))
		*APPEND(search->spots, search->nr_spots) = spot;
	else if (insn->flow == FLOW_JUMP && !is_target(search, body->start))
		*APPEND(search->later, search->nr_later) = body->start;
}

static void x86_scan(uint64_t address, const uint8_t *bytes, size_t size_bytes, void *arg)
{
	const struct search *search = arg;

	for (size_t i = 0; i < size_bytes; i++) {
		const uint8_t *at = bytes + i;
		bool is_slot = at[0] == 0xff && (at[1] == 0x15 || at[1] == 0x25);
		size_t opcode_bytes = is_slot || (at[0] == 0x0f && at[1] >> 4 == 8) ? 2 : 1;
		uint64_t from = address + i + opcode_bytes + 4;
		int32_t distance;

		if (*at == 0xeb || *at >> 4 == 7) {
			branch_consider(arg, address + i,
					address + i + 2 + signed_bits(at[1], 0, 8));
		} else if (opcode_bytes == 2 || *at == 0xe8 || *at == 0xe9) {
			memcpy(&distance, at + opcode_bytes, sizeof(distance));
			if (is_slot && search->file->machine == EM_386)
				from = 0;
			branch_consider(arg, address + i, from + (uint64_t)distance);
		}
	}
}

static void arm_scan(uint64_t address, const uint8_t *bytes, size_t size_bytes, void *arg)
{
	const struct search *search = arg;

	for (size_t i = -address % 4; i < size_bytes; i += 4) {
		struct instruction insn = { .address = address + i, .base = NO_REGISTER };
		uint32_t word;

		memcpy(&word, bytes + i, sizeof(word));
		if (search->file->machine == EM_AARCH64)
			arm64_decode(word, &insn);
		if (insn.flow != FLOW_NEXT && is_direct(&insn))
			branch_consider(arg, insn.address, insn.value);
		else if (search->file->machine == EM_ARM && bits(word, 25, 3) == 5)
			branch_consider(arg, insn.address,
					insn.address + 8 + 4 * signed_bits(word, 0, 24));
	}
}

static bool leads_to(const struct import *import, const struct located *function, bool is_own)
{
	if (import->name)
		return function->is_exported && !strcmp(import->name, function->symbol);
	return is_own && import->resolver == function->resolver;
}

static void imports_add(struct search *search, const struct located *function, bool is_own)
{
	static const char *const sections[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	const struct imports *imports = imports_get(search->file);
	GElf_Shdr header;

	for (size_t i = 0; i < imports->count; i++) {
		if (leads_to(&imports->all[i], function, is_own))
			*APPEND(search->later, search->nr_later) = imports->all[i].slot;
	}
	for (size_t i = 0; search->nr_later && i < ARRAY_SIZE(sections); i++) {
		if (!section_find(search->file->elf, sections[i], &header))
			continue;
		for (uint64_t at = header.sh_addr;
		     at - header.sh_addr < header.sh_size && is_code(search->file, at);
		     at += is_x86(search->file) ? 8 : 4) {
			const struct import *import = import_of_stub(search->file, at);

			if (import && leads_to(import, function, is_own))
				*APPEND(search->later, search->nr_later) = at;
		}
	}
}

size_t locate_callers(struct code_file *file, const struct located *function, bool is_own,
		      struct spot **spots)
{
	struct search search = { .file = file };
	size_t kept = 0;

	imports_add(&search, function, is_own);
	for (size_t i = 0; is_own && i < function->nr_entries; i++)
		*APPEND(search.later, search.nr_later) = function->entries[i].start;
	for (int i = 0; i <= MAX_TAIL_CALLS && search.nr_later && search.nr_targets < MAX_TARGETS;
	     i++) {
		while (search.nr_later)
			*APPEND(search.targets, search.nr_targets) =
				search.later[--search.nr_later];
		SORT_BY_ADDRESS(search.targets, search.nr_targets);
		search.nr_spots = 0;
		code_scan(file, is_x86(file) ? x86_scan : arm_scan, &search);
	}
	SORT_BY_ADDRESS(search.spots, search.nr_spots);
	for (size_t i = 0; i < search.nr_spots; i++) {
		if (!kept || search.spots[kept - 1].address != search.spots[i].address)
			search.spots[kept++] = search.spots[i];
	}
	body_free(search.last);
	free(search.targets);
	free(search.later);
	*spots = search.spots;
	return kept;
}

static void pointer_calls_scan(uint64_t address, const uint8_t *bytes, size_t size_bytes, void *arg)
{
	struct search *search = arg;
	struct code_file *file = search->file;

	for (size_t i = is_x86(file) ? 0 : -address % 4;
	     i < size_bytes && search->nr_spots <= search->most; i += is_x86(file) ? 1 : 4) {
		const struct instruction *insn;
		const struct body *body;
		struct spot spot;
		uint32_t word;

		/* These are x86's call, arm64's blr and blraa, and ARM's blx. */
		memcpy(&word, bytes + i, sizeof(word));
		if (is_x86(file) ?
			    (word & 0x38ff) != 0x10ff :
			    (word & 0xfefff000) != 0xd63f0000 && bits(word, 4, 24) != 0x12fff3)
			continue;
		body = body_reuse(file, address + i, &search->last);
		if (!body || !COUNT_UP_TO(body->insns, body->count, address + i))
			continue;
		insn = &body->insns[COUNT_UP_TO(body->insns, body->count, address + i) - 1];
		if (!is_direct(insn) && return_spot(file, body, insn, &spot))
			*APPEND(search->spots, search->nr_spots) = spot;
	}
}

size_t locate_pointer_calls(struct code_file *file, size_t most, struct spot **spots)
{
	struct search search = { .file = file, .most = most };

	code_scan(file, pointer_calls_scan, &search);
	body_free(search.last);
	*spots = search.spots;
	return search.nr_spots <= most ? search.nr_spots : 0;
}
