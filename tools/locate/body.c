// SPDX-License-Identifier: MIT
#include "tools/locate/body.h"

#include <sys/param.h>

#include "tools/locate/symbols.h"
#include "tools/locate/unwind-table.h"

#define MAX_BODY_BYTES (8 * MIB)
#define MAX_GUESSED_BYTES (64 * KIB)
#define MAX_ROUNDS 8
#define MAX_LOOK_BACK 32
#define MAX_PASSED 16
#define MAX_EXCLUSIVE_INSTRUCTIONS 32
#define LOCK_PREFIX 0xf0

enum byte_use {
	BYTE_UNKNOWN,
	BYTE_DATA,
	BYTE_FIRST,
	BYTE_LATER
};

struct reading {
	struct code_file *file;
	struct body *body;
	uint8_t *uses; /* of each byte */
	uint64_t *pending;
	size_t nr_pending;
	bool has_marks; /* symbols tell the data from the code */
	bool has_unsized_data;
	bool took_data_for_code;
};

static bool bounds_find(struct code_file *file, uint64_t address, struct body *body)
{
	const struct symbol *symbol = symbol_around(file, address);
	const GElf_Phdr *segment = segment_at(file, address);
	const struct fde *fde = fde_around(file, address);
	const struct symbols *symbols = symbols_get(file);
	size_t next = COUNT_UP_TO(symbols->all, symbols->count, address);

	if (!segment)
		return false;
	body->has_handlers = fde ? fde->has_handlers : file->machine == EM_ARM;
	if (symbol) {
		body->start = symbol->address;
		body->end = symbol->address + symbol->size_bytes;
	} else if (fde) {
		body->start = fde->start;
		body->end = fde->end;
	} else {
		/* Assembly code may have a name and no size. */
		symbol = symbol_at(file, address);
		if (!symbol)
			return false;
		body->is_guessed = true;
		body->start = address;
		body->end = MIN(address + MAX_GUESSED_BYTES, segment->p_vaddr + segment->p_filesz);
		if (next < symbols->count)
			body->end = MIN(body->end, symbols->all[next].address);
	}
	/* On ARM, only a symbol says that code is not Thumb. */
	if (file->machine == EM_ARM && (!symbol || symbol->is_thumb))
		return false;
	return body->end - body->start <= MAX_BODY_BYTES && body_has(body, address) &&
	       segment_at(file, body->start) == segment &&
	       segment_at(file, body->end - 1) == segment;
}

static uint8_t *use_of(const struct reading *reading, uint64_t address)
{
	return &reading->uses[address - reading->body->start];
}

static void data_note(struct reading *reading, uint64_t start, uint64_t end)
{
	for (uint64_t at = MAX(start, reading->body->start); at < MIN(end, reading->body->end);
	     at++) {
		reading->took_data_for_code |= *use_of(reading, at) > BYTE_DATA;
		*use_of(reading, at) = BYTE_DATA;
	}
}

static void marks_apply(struct reading *reading)
{
	const struct symbols *symbols = symbols_get(reading->file);
	const struct code_mark *marks = symbols->marks;
	size_t count = symbols->nr_marks, first = COUNT_UP_TO(marks, count, reading->body->start);

	reading->has_marks = first;
	/* An empty section may leave a mark for data at the very start of a function. */
	for (size_t i = first; i < count && marks[i].address < reading->body->end; i++) {
		if (marks[i].is_data)
			data_note(reading, marks[i].address,
				  i + 1 < count ? marks[i + 1].address : UINT64_MAX);
	}
}

/* Decodes the instruction at @address, unless it would overlap what is known. */
static bool instruction_fits(struct reading *reading, uint64_t address, struct instruction *insn)
{
	if (!instruction_read(reading->file, address, insn) ||
	    insn->size_bytes > reading->body->end - address)
		return false;
	for (size_t i = 0; i < insn->size_bytes; i++) {
		if (*use_of(reading, address + i) != BYTE_UNKNOWN)
			return false;
	}
	return true;
}

static void instruction_keep(struct reading *reading, const struct instruction *insn)
{
	struct body *body = reading->body;

	memset(use_of(reading, insn->address), BYTE_LATER, insn->size_bytes);
	*use_of(reading, insn->address) = BYTE_FIRST;
	*APPEND(body->insns, body->count) = *insn;
	if (reading->has_marks || !body_has(body, insn->value))
		return;
	data_note(reading, insn->value,
		  insn->value + (insn->has_unsized_data ? 4 : insn->data_bytes));
	reading->has_unsized_data |= insn->has_unsized_data;
}

/* Decodes what control reaches from @address. Returns false if some of that is no instruction. */
static bool flow_follow(struct reading *reading, uint64_t address)
{
	struct body *body = reading->body;
	struct instruction insn;
	bool is_whole = true;

	*APPEND(reading->pending, reading->nr_pending) = address;
	while (reading->nr_pending) {
		address = reading->pending[--reading->nr_pending];
		while (body_has(body, address) && *use_of(reading, address) == BYTE_UNKNOWN) {
			if (!instruction_fits(reading, address, &insn)) {
				is_whole = false;
				break;
			}
			instruction_keep(reading, &insn);
			/* Where no table gives the end, what follows a call may be anything. */
			if (body->is_guessed && insn.flow == FLOW_CALL &&
			    symbols_get(reading->file)->is_stripped)
				is_whole = false;
			if (insn.flow != FLOW_NEXT && is_direct(&insn))
				*APPEND(reading->pending, reading->nr_pending) = insn.value;
			if (!can_go_on(&insn))
				break;
			address += insn.size_bytes;
		}
	}
	return is_whole;
}

/* Whether a stretch that no jump leads to decodes as a compiler's code, right up to what follows.
 */
static bool gap_is_code(struct reading *reading, uint64_t address)
{
	struct instruction insn;

	if (reading->has_unsized_data || reading->body->is_guessed)
		return false;
	for (; body_has(reading->body, address) && *use_of(reading, address) == BYTE_UNKNOWN;
	     address += insn.size_bytes) {
		if (!instruction_fits(reading, address, &insn) || insn.is_odd)
			return false;
		/* Its literals may come next. */
		if (reading->file->machine == EM_ARM)
			break;
	}
	return true;
}

/* Decodes the cases of switches, and the handlers of exceptions. Returns whether that was all. */
static bool gaps_fill(struct reading *reading)
{
	struct body *body = reading->body;
	bool is_whole = true, is_code_here = false, is_judged = false;
	struct instruction insn;

	for (uint64_t at = body->start; at < body->end; at++) {
		if (*use_of(reading, at) != BYTE_UNKNOWN) {
			is_judged = false;
			continue;
		}
		if (!is_judged)
			is_code_here = gap_is_code(reading, at);
		is_judged = !is_code_here || reading->file->machine != EM_ARM;
		if (is_code_here && instruction_fits(reading, at, &insn)) {
			instruction_keep(reading, &insn);
			at += insn.size_bytes - 1;
		} else {
			is_whole = false;
		}
	}
	return is_whole;
}

/* Returns false if a jump leads into the middle of an instruction, or into data. */
static bool targets_mark(struct code_file *file, struct body *body)
{
	for (size_t i = 0; i < body->count; i++) {
		struct instruction *insn = &body->insns[i], *target;

		if (insn->flow != FLOW_JUMP || !is_direct(insn) || !body_has(body, insn->value))
			continue;
		/* glibc jumps over "lock" in a process that has one thread. */
		if (!body_at(body, insn->value) && is_x86(file) &&
		    code_read_number(file, insn->value - 1, 1) == LOCK_PREFIX)
			insn->value--;
		target = body_at(body, insn->value);
		if (!target)
			return false;
		target->is_target = true;
	}
	return true;
}

static void exclusives_protect(struct body *body)
{
	unsigned int left = 0;

	for (size_t i = 0; i < body->count; i++) {
		struct instruction *insn = &body->insns[i];

		if (insn->begins_exclusive)
			left = MAX_EXCLUSIVE_INSTRUCTIONS;
		if (insn->ends_exclusive || insn->flow == FLOW_RETURN || insn->flow == FLOW_CALL)
			left = 0;
		if (left) {
			insn->can_probe = false;
			left--;
		}
	}
}

/* Whether control may come to a place in the body that no direct jump leads to. */
static bool has_hidden_ways(const struct body *body)
{
	for (size_t i = 0; i < body->count; i++) {
		if (body->insns[i].flow == FLOW_JUMP && !is_direct(&body->insns[i]) &&
		    (!body->is_guessed || body->insns[i].operation == OP_LOAD_INDEXED))
			return true;
	}
	return body->has_handlers && !body->is_guessed;
}

/* After a call that never returns, a literal may be taken for code before its reader is seen. */
static bool body_decode(struct reading *reading)
{
	struct body *body = reading->body;

	for (int round = 0; round < MAX_ROUNDS; round++) {
		bool is_whole = flow_follow(reading, body->start);

		is_whole &= gaps_fill(reading) || !has_hidden_ways(body);
		if (!reading->took_data_for_code)
			return is_whole;
		for (uint64_t at = body->start; at < body->end; at++) {
			if (*use_of(reading, at) != BYTE_DATA)
				*use_of(reading, at) = BYTE_UNKNOWN;
		}
		reading->took_data_for_code = false;
		body->count = 0;
	}
	return false;
}

struct body *body_read(struct code_file *file, uint64_t address)
{
	struct body *body = NEW(struct body);
	struct reading reading = { .file = file, .body = body };
	bool is_whole = bounds_find(file, address, body);

	if (is_whole) {
		reading.uses = must(calloc(1, body->end - body->start));
		marks_apply(&reading);
		is_whole = body_decode(&reading);
		SORT_BY_ADDRESS(body->insns, body->count);
	}
	free(reading.uses);
	free(reading.pending);
	if (!is_whole || !targets_mark(file, body)) {
		body_free(body);
		return NULL;
	}
	exclusives_protect(body);
	return body;
}

void body_free(struct body *body)
{
	if (body)
		free(body->insns);
	free(body);
}

struct body *body_reuse(struct code_file *file, uint64_t address, struct body **last)
{
	if (!*last || !body_has(*last, address)) {
		body_free(*last);
		*last = body_read(file, address);
	}
	return *last;
}

bool stub_read(struct code_file *file, uint64_t address, struct body *stub)
{
	struct instruction *last;

	do {
		last = &stub->insns[stub->count];
		if (stub->count++ == MAX_STUB_INSTRUCTIONS ||
		    !instruction_read(file, address, last))
			return false;
		address += last->size_bytes;
	} while (last->flow == FLOW_NEXT);
	return last->flow == FLOW_JUMP && !last->is_conditional;
}

struct instruction *body_at(const struct body *body, uint64_t address)
{
	size_t count = COUNT_UP_TO(body->insns, body->count, address);

	return count && body->insns[count - 1].address == address ? &body->insns[count - 1] : NULL;
}

struct instruction *body_next(const struct body *body, const struct instruction *insn)
{
	size_t next = (size_t)(insn - body->insns) + 1;

	if (next == body->count || body->insns[next].address != insn->address + insn->size_bytes)
		return NULL;
	return &body->insns[next];
}

const struct instruction *body_setter(const struct body *body, const struct instruction *insn,
				      uint8_t reg)
{
	for (int i = 0; i < MAX_LOOK_BACK && insn > body->insns && !insn->is_target; i++) {
		insn--;
		if (!can_go_on(insn) || !body_next(body, insn))
			break;
		if (insn->flow == FLOW_CALL || insn->written & REGISTER_BIT(reg))
			return insn->flow == FLOW_CALL ||
					       (insn->to == reg && !insn->is_conditional) ?
				       insn :
				       NULL;
	}
	return NULL;
}

bool body_constant(const struct body *body, const struct instruction *insn, uint64_t *constant)
{
	*constant = insn->value;
	for (int i = 0; insn->base != NO_REGISTER; i++) {
		insn = body_setter(body, insn, insn->base);
		if (i == MAX_LOOK_BACK || !insn || insn->flow != FLOW_NEXT ||
		    insn->operation != OP_ADDRESS)
			return false;
		*constant += insn->value;
	}
	return true;
}

const struct instruction *body_first_probe(const struct code_file *file, const struct body *body,
					   const struct instruction *insn, uint64_t *written)
{
	*written = 0;
	for (int i = 0; insn && i < MAX_PASSED; i++, insn = body_next(body, insn)) {
		/* On ARM, a probe fires only if its instruction's condition holds. */
		if (insn->can_probe && !(insn->is_conditional && file->machine == EM_ARM))
			return insn;
		*written |= insn->written;
		if (insn->flow != FLOW_NEXT || insn->begins_exclusive ||
		    *written & REGISTER_BIT(registers_of(file)->stack))
			break;
	}
	return NULL;
}
