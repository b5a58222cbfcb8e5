// SPDX-License-Identifier: MIT
#include "tools/locate/exits.h"

#include <inttypes.h>

#include "tools/locate/imports.h"
#include "tools/locate/indirect.h"
#include "tools/locate/symbols.h"
#include "tools/locate/unwind-table.h"

/* Beyond this many other functions, a tail call counts as one to unknown code. */
#define MAX_CALLEES 512
#define MAX_PADDING_INSTRUCTIONS 64
#define MAX_TABLE_ENTRIES 4096

struct piece {
	struct body *body;
	bool is_all_reached;
};

struct step {
	size_t piece;
	struct instruction *insn;
};

struct walk {
	struct code_file *file;
	struct located *function;
	struct piece *pieces;
	struct step *steps; /* in the order in which they were reached */
	size_t nr_pieces, nr_steps;
};

static void step_add(struct walk *walk, size_t piece, struct instruction *insn)
{
	if (insn->is_reached)
		return;
	insn->is_reached = true;
	*APPEND(walk->steps, walk->nr_steps) = (struct step){ piece, insn };
}

/* Returns the index of the piece that has an instruction at @address, or -1. */
static ssize_t piece_get(struct walk *walk, uint64_t address)
{
	struct body *body;

	for (size_t i = 0; i < walk->nr_pieces; i++) {
		if (body_has(walk->pieces[i].body, address) &&
		    body_at(walk->pieces[i].body, address))
			return (ssize_t)i;
	}
	if (walk->nr_pieces >= walk->function->nr_entries + MAX_CALLEES)
		return -1;
	body = body_read(walk->file, address);
	if (!body || !body_at(body, address)) {
		body_free(body);
		return -1;
	}
	APPEND(walk->pieces, walk->nr_pieces)->body = body;
	return (ssize_t)walk->nr_pieces - 1;
}

static bool go_to(struct walk *walk, uint64_t address)
{
	ssize_t piece = piece_get(walk, address);

	if (piece >= 0)
		step_add(walk, (size_t)piece, body_at(walk->pieces[piece].body, address));
	return piece >= 0;
}

static struct function_exit *exit_add(struct walk *walk, enum exit_kind kind,
				      const struct instruction *insn)
{
	struct function_exit *exit = APPEND(walk->function->exits, walk->function->nr_exits);

	exit->kind = kind;
	exit->spot = spot_at(walk->file, insn->address);
	exit->spot.stack_bytes = kind == EXIT_RETURN ? insn->stack_bytes : 0;
	if (!insn->can_probe)
		exit->spot.offset = 0;
	return exit;
}

static void return_take(struct walk *walk, const struct body *body, const struct instruction *insn)
{
	const struct instruction *before = insn > body->insns ? insn - 1 : NULL;

	if (insn->can_probe)
		exit_add(walk, EXIT_RETURN, insn);
	/* The kernel refuses "retaa", but the instruction that drops the frame comes just before.
	 */
	else if (before && !insn->is_target && body_next(body, before) && before->can_probe &&
		 before->flow == FLOW_NEXT && before->stack_bytes > 0 &&
		 !(before->written & REGISTER_BIT(registers_of(walk->file)->result)))
		exit_add(walk, EXIT_RETURN, before);
	else
		exit_add(walk, EXIT_UNKNOWN, insn);
}

static bool is_entry(const struct walk *walk, uint64_t address)
{
	for (size_t i = 0; i < walk->function->nr_entries; i++) {
		const struct function_entry *entry = &walk->function->entries[i];

		if (address >= entry->start && address <= entry->spot.address)
			return true;
	}
	return false;
}

static void import_take(struct walk *walk, const struct instruction *insn,
			const struct import *import)
{
	struct implementations choices;
	bool is_known, loops = false;

	if (import->name && walk->function->is_exported &&
	    !strcmp(import->name, walk->function->symbol) && !import->version) {
		exit_add(walk, EXIT_LOOP, insn);
	} else if (import->name) {
		exit_add(walk, EXIT_IMPORT, insn)->symbol = format_text(
			"%s%s%s", import->name, import->version ? "@" : "", import->version ?: "");
	} else {
		implementations_find(walk->file, import->resolver, &choices);
		is_known = choices.count;
		for (size_t i = 0; i < choices.count; i++) {
			loops |= is_entry(walk, choices.starts[i]);
			is_known &= go_to(walk, choices.starts[i]);
		}
		if (!is_known || loops)
			exit_add(walk, is_known ? EXIT_LOOP : EXIT_UNKNOWN, insn);
	}
}

/*
 * For an erratum of the Cortex-A53, or for a far jump, a linker puts a few instructions outside any
 * function. Returns where those at @address lead, or @address if it has no such veneer.
 */
static uint64_t veneer_pass(struct code_file *file, uint64_t address)
{
	struct instruction insns[MAX_STUB_INSTRUCTIONS];
	struct body stub = { .insns = insns };
	uint64_t target;

	if (is_x86(file) || fde_around(file, address) || symbol_around(file, address) ||
	    !stub_read(file, address, &stub) || insns[stub.count - 1].operation != OP_ADDRESS ||
	    !body_constant(&stub, &insns[stub.count - 1], &target))
		return address;
	return target;
}

/* GCC puts the label of what __builtin_unreachable() marks at the very end of a piece. */
static bool is_never_taken(struct code_file *file, const struct instruction *insn, uint64_t target)
{
	const struct fde *before = fde_around(file, target - 1);

	return before && before->end == target && !fde_around(file, target) &&
	       has_frame_at(file, insn->address);
}

static void jump_take(struct walk *walk, const struct body *body, const struct instruction *insn,
		      uint64_t target)
{
	const struct import *import;

	if (!body_has(body, target))
		target = veneer_pass(walk->file, target);
	if (is_entry(walk, target)) {
		exit_add(walk, EXIT_LOOP, insn);
		return;
	}
	import = body_has(body, target) ? NULL : import_of_stub(walk->file, target);
	if (import)
		import_take(walk, insn, import);
	else if (!go_to(walk, target) && !is_never_taken(walk->file, insn, target))
		exit_add(walk, EXIT_UNKNOWN, insn);
}

/* Whether the elements of a table at @table lead into @body, and then one of them into @part. */
static bool table_leads_to(struct code_file *file, uint64_t table, bool is_relative,
			   const struct body *body, const struct fde *part)
{
	size_t size_bytes = is_relative ? 4 : file->word_bytes;

	for (size_t i = 0; i < MAX_TABLE_ENTRIES; i++) {
		uint64_t target = code_read_number(file, table + i * size_bytes, size_bytes);

		if (is_relative)
			target = table + (uint64_t)(int32_t)target;
		if (target >= part->start && target < part->end)
			return true;
		if (!body_has(body, target))
			break;
	}
	return false;
}

/* Returns the start of the body's cold part, to which perhaps only a table leads, or 0. */
static uint64_t cold_part_find(struct code_file *file, const struct body *body)
{
	const struct fde *own = fde_around(file, body->start);
	const struct fde *next = own && own->following ? fde_around(file, own->following) : NULL;
	const struct symbol *symbol = symbol_at(file, body->start);
	const struct symbols *symbols = symbols_get(file);

	for (size_t i = 0; !own && symbol && i < symbols->count; i++) {
		const struct symbol *other = &symbols->all[i];
		size_t length = strlen(symbol->name);

		if (!strncmp(other->name, symbol->name, length) &&
		    !strncmp(other->name + length, ".cold", 5) &&
		    (!symbol->source || symbol->source == other->source))
			return other->address;
	}
	if (!next || !is_x86(file) || next->start >= body->start)
		return 0;
	symbol = symbol_at(file, next->start);
	if (symbol && !strstr(symbol->name, ".cold"))
		return 0;
	if (symbol || has_frame_at(file, next->start))
		return next->start;
	for (size_t i = 0; i < body->count; i++) {
		const struct instruction *insn = &body->insns[i];

		if (insn->base == NO_REGISTER && !body_has(body, insn->value) &&
		    (insn->operation == OP_LOAD_INDEXED ||
		     (insn->operation == OP_ADDRESS && insn->flow == FLOW_NEXT)) &&
		    table_leads_to(file, insn->value, insn->operation == OP_ADDRESS, body, next))
			return next->start;
	}
	return 0;
}

static void piece_reach(struct walk *walk, size_t piece)
{
	struct body *body = walk->pieces[piece].body;

	walk->pieces[piece].is_all_reached = true;
	for (size_t i = 0; i < body->count; i++) {
		if (!body->insns[i].is_padding)
			step_add(walk, piece, &body->insns[i]);
	}
}

/* A table or an exception may lead anywhere in the function. */
static void function_reach(struct walk *walk, size_t piece, const struct instruction *from)
{
	uint64_t cold_start;
	ssize_t cold;

	if (walk->pieces[piece].is_all_reached)
		return;
	piece_reach(walk, piece);
	cold_start = cold_part_find(walk->file, walk->pieces[piece].body);
	if (!cold_start)
		return;
	cold = piece_get(walk, cold_start);
	if (cold >= 0)
		piece_reach(walk, (size_t)cold);
	else
		exit_add(walk, EXIT_UNKNOWN, from);
}

/* Whether @reg has an element of a table, or the address of a label. */
static bool is_from_table(const struct body *body, const struct instruction *insn, uint8_t reg)
{
	/* The element may be copied or widened on its way. */
	while (reg != NO_REGISTER && (insn = body_setter(body, insn, reg)) &&
	       insn->flow == FLOW_NEXT) {
		if (insn->operation != OP_ADDRESS)
			return insn->operation == OP_LOAD_INDEXED;
		if (is_direct(insn))
			return body_has(body, insn->value);
		reg = insn->base;
	}
	return false;
}

/* Some compilers, such as Clang 14 for arm64, leave epilogues out of the unwind table. */
static bool surely_has_frame(struct code_file *file, const struct body *body,
			     const struct instruction *insn)
{
	for (const struct instruction *at = insn;
	     !is_x86(file) && at > body->insns && at[-1].flow == FLOW_NEXT; at--) {
		if (at[-1].written & REGISTER_BIT(registers_of(file)->stack))
			return false;
	}
	return has_frame_at(file, insn->address);
}

/* A tail call leaves no frame behind, and does not add up its target from a table of distances. */
static bool stays_within(struct code_file *file, const struct body *body,
			 const struct instruction *insn)
{
	uint64_t first;

	if (insn->is_table_jump || surely_has_frame(file, body, insn))
		return true;
	if (insn->operation == OP_ADDRESS)
		insn = body_setter(body, insn, insn->base);
	if (!insn || insn->flow == FLOW_CALL)
		return false;
	if (insn->operation == OP_SUM)
		return is_from_table(body, insn, insn->base) ||
		       is_from_table(body, insn, insn->other);
	if (insn->operation == OP_LOAD_INDEXED && body_constant(body, insn, &first)) {
		first = code_read_number(file, first, file->word_bytes);
		return first != body->start && body_has(body, first);
	}
	return insn->operation == OP_SUM_INDEXED;
}

/* Assembly code may run on into the function after it. A compiler's does so only where it cannot
 * be. */
static void end_pass(struct walk *walk, const struct body *body, const struct instruction *insn)
{
	uint64_t address = insn->address + insn->size_bytes;
	struct instruction next;

	if (address != body->end)
		return;
	while (insn->is_padding && insn > body->insns)
		insn--;
	if (insn->flow == FLOW_CALL || !can_go_on(insn) || has_frame_at(walk->file, insn->address))
		return;
	for (int i = 0; i < MAX_PADDING_INSTRUCTIONS && !is_entry(walk, address) &&
			instruction_read(walk->file, address, &next) && next.is_padding;
	     i++)
		address += next.size_bytes;
	jump_take(walk, body, insn, address);
}

static void step_take(struct walk *walk, size_t piece, const struct instruction *insn)
{
	struct body *body = walk->pieces[piece].body;
	struct instruction *next = body_next(body, insn);
	const struct import *import;

	if (insn->flow == FLOW_RETURN) {
		return_take(walk, body, insn);
	} else if (insn->flow == FLOW_JUMP && is_direct(insn)) {
		jump_take(walk, body, insn, insn->value);
	} else if (insn->flow == FLOW_JUMP && (import = import_of(walk->file, body, insn))) {
		import_take(walk, insn, import);
	} else if (insn->flow == FLOW_JUMP) {
		if (!stays_within(walk->file, body, insn))
			exit_add(walk, EXIT_UNKNOWN, insn);
		function_reach(walk, piece, insn);
	} else if (insn->flow == FLOW_CALL) {
		/* A retpoline calls a place in itself, and returns from there to anywhere. */
		if (is_direct(insn) && insn->value > insn->address + insn->size_bytes &&
		    body_has(body, insn->value))
			exit_add(walk, EXIT_UNKNOWN, insn);
		if (body->has_handlers)
			function_reach(walk, piece, insn);
	} else if (is_direct(insn) && insn->value != body->start && body_at(body, insn->value)) {
		/* Other code may jump to a label whose address is taken. */
		step_add(walk, piece, body_at(body, insn->value));
	}
	if (can_go_on(insn) && next)
		step_add(walk, piece, next);
	else if (can_go_on(insn))
		end_pass(walk, body, insn);
}

static int entry_place(struct walk *walk, struct function_entry *entry, struct error *error)
{
	const struct symbol *symbol = symbol_at(walk->file, entry->start);
	const struct instruction *first;
	const struct body *body;
	uint64_t written;
	ssize_t piece;

	if (symbol && symbol->is_thumb)
		return fail(error,
			    "\"%.300s\" in %.300s is Thumb code, which the kernel cannot probe.\n"
			    "Build it with -marm.",
			    walk->function->name, walk->file->path);
	piece = piece_get(walk, entry->start);
	if (piece < 0)
		return fail(error,
			    "cannot decode all of \"%.300s\", at %#" PRIx64
			    " in %.300s, so its returns cannot be probed safely.\n"
			    "Name a function that calls it.",
			    walk->function->name, entry->start, walk->file->path);
	body = walk->pieces[piece].body;
	first = body_first_probe(walk->file, body, body_at(body, entry->start), &written);
	if (!first)
		return fail(error,
			    "\"%.300s\" begins, at %#" PRIx64
			    " in %.300s, with an instruction that the kernel cannot probe.\n"
			    "Name a function that calls it.",
			    walk->function->name, entry->start, walk->file->path);
	entry->spot = spot_at(walk->file, first->address);
	entry->has_other_arguments |= !!(written & registers_of(walk->file)->arguments);
	return go_to(walk, entry->start) ? 0 : -1;
}

static int exit_compare(const void *left, const void *right)
{
	const struct function_exit *a = left, *b = right;

	if (a->spot.address != b->spot.address)
		return a->spot.address < b->spot.address ? -1 : 1;
	return (int)a->kind - (int)b->kind;
}

/* Symbols may overlap, so two pieces may have the same instruction. */
static void exits_order(struct located *function)
{
	struct function_exit *exits = function->exits;
	size_t kept = 0;

	if (!exits)
		return;
	qsort(exits, function->nr_exits, sizeof(*exits), exit_compare);
	for (size_t i = 0; i < function->nr_exits; i++) {
		if (kept && !exit_compare(&exits[kept - 1], &exits[i]))
			free(exits[i].symbol);
		else
			exits[kept++] = exits[i];
	}
	function->nr_exits = kept;
}

int exits_find(struct code_file *file, struct located *function, struct error *error)
{
	struct walk walk = { .file = file, .function = function };
	int err = 0;

	for (size_t i = 0; !err && i < function->nr_entries; i++)
		err = entry_place(&walk, &function->entries[i], error);
	/* In this order, the nearest callees are those that MAX_CALLEES leaves room for. */
	for (size_t i = 0; !err && i < walk.nr_steps; i++)
		step_take(&walk, walk.steps[i].piece, walk.steps[i].insn);
	exits_order(function);
	for (size_t i = 0; i < walk.nr_pieces; i++)
		body_free(walk.pieces[i].body);
	free(walk.pieces);
	free(walk.steps);
	return err;
}

bool function_enters(struct code_file *file, uint64_t start, uint64_t callee, const char *name,
		     bool counts_jumps)
{
	struct body *body = body_read(file, start);
	bool enters = false;

	for (size_t i = 0; body && !enters && i < body->count; i++) {
		const struct instruction *insn = &body->insns[i];
		const struct import *import;

		if (insn->flow != FLOW_CALL && (insn->flow != FLOW_JUMP || !counts_jumps))
			continue;
		import = is_direct(insn) ? import_of_stub(file, insn->value) :
					   import_of(file, body, insn);
		enters = (is_direct(insn) && insn->value == callee) ||
			 (import && import->name && !strcmp(import->name, name));
	}
	body_free(body);
	return enters;
}
