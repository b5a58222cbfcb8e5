// SPDX-License-Identifier: MIT
/* Finds the code that gives a thread an older frame's stack pointer, and then jumps into that
 * frame. */
#include "tools/locate/imports.h"
#include "tools/locate/symbols.h"

#define MAX_VISITS 256

/* A stripped glibc has no name for the function that jumps, but a named one calls it. */
static const struct named_way {
	const char *symbol;
	enum landing_kind kind;
	unsigned int depth; /* of the calls to follow */
} named_ways[] = {
	{ "_Unwind_RaiseException", LANDING_EXCEPTION, 0 },
	{ "_Unwind_Resume", LANDING_EXCEPTION, 0 },
	{ "_Unwind_Resume_or_Rethrow", LANDING_EXCEPTION, 0 },
	{ "_Unwind_ForcedUnwind", LANDING_EXCEPTION, 0 },
	/* LLVM's unwinder */
	{ "__libunwind_Registers_x86_64_jumpto", LANDING_EXCEPTION, 0 },
	{ "__libunwind_Registers_arm64_jumpto", LANDING_EXCEPTION, 0 },
	{ "longjmp", LANDING_LONGJMP, 1 },
	{ "__longjmp", LANDING_LONGJMP, 0 },
	{ "__longjmp_cancel", LANDING_LONGJMP, 0 },
	{ "__longjmp_chk", LANDING_LONGJMP, 1 },
	{ "setcontext", LANDING_CONTEXT, 0 },
	{ "swapcontext", LANDING_CONTEXT, 0 },
};

/* Where no symbol leads to that code, these bytes do. Each is, or begins with, the move to the
 * stack pointer. */
static const struct unnamed_way {
	unsigned int machine;
	enum landing_kind kind;
	size_t size_bytes;
	const char *bytes;
} unnamed_ways[] = {
	/* libgcc, with and without shadow stacks; LLVM */
	{ EM_X86_64, LANDING_EXCEPTION, 6, "\x48\x89\xcc\x59\xff\xe1" },
	{ EM_X86_64, LANDING_EXCEPTION, 4, "\x48\x89\xcc\xc3" },
	{ EM_X86_64, LANDING_EXCEPTION, 5, "\x48\x8b\x67\x38\x5f" },
	/* glibc */
	{ EM_X86_64, LANDING_LONGJMP, 6, "\x4c\x89\xc4\x4c\x89\xcd" },
	{ EM_X86_64, LANDING_CONTEXT, 7, "\x48\x8b\xa2\xa0\x00\x00\x00" },
	/* libgcc: add sp, sp, x4 or x5 */
	{ EM_AARCH64, LANDING_EXCEPTION, 4, "\xff\x63\x24\x8b" },
	{ EM_AARCH64, LANDING_EXCEPTION, 4, "\xff\x63\x25\x8b" },
	/* glibc: mov sp, x5; cmp x1, #0 */
	{ EM_AARCH64, LANDING_LONGJMP, 8, "\xbf\x00\x00\x91\x3f\x00\x00\xf1" },
};

struct search {
	struct code_file *file;
	struct landing *landings;
	size_t count;
	unsigned int nr_visits;
};

static void landing_add(struct search *search, enum landing_kind kind,
			const struct instruction *insn)
{
	struct landing landing = { kind, spot_at(search->file, insn->address) };

	for (size_t i = 0; i < search->count; i++) {
		if (search->landings[i].spot.address == insn->address)
			return;
	}
	if (insn->flow == FLOW_RETURN)
		landing.spot.stack_bytes = is_x86(search->file) ?
						   (int32_t)search->file->word_bytes :
						   insn->stack_bytes;
	*APPEND(search->landings, search->count) = landing;
}

/* Adds each way out of the body that control can take from @from without a call. */
static void ways_out_add(struct search *search, enum landing_kind kind, struct body *body,
			 const struct instruction *from)
{
	AUTO_FREE uint64_t *pending = NULL;
	size_t nr_pending = 0;

	*APPEND(pending, nr_pending) = from->address;
	while (nr_pending) {
		struct instruction *insn = body_at(body, pending[--nr_pending]);

		for (; insn && !insn->is_reached && insn->flow != FLOW_CALL;
		     insn = can_go_on(insn) ? body_next(body, insn) : NULL) {
			insn->is_reached = true;
			if (insn->flow == FLOW_JUMP && is_direct(insn))
				*APPEND(pending, nr_pending) = insn->value;
			else if ((insn->flow == FLOW_JUMP || insn->flow == FLOW_RETURN) &&
				 insn->can_probe)
				landing_add(search, kind, insn);
		}
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): @depth bounds it. */
static void function_search(struct search *search, enum landing_kind kind, uint64_t address,
			    unsigned int depth)
{
	struct body *body =
		search->nr_visits++ < MAX_VISITS ? body_read(search->file, address) : NULL;

	for (size_t i = 0; body && i < body->count; i++) {
		const struct instruction *insn = &body->insns[i];

		if (insn->sets_stack)
			ways_out_add(search, kind, body, insn);
		else if (depth && insn->flow != FLOW_NEXT && is_direct(insn) &&
			 !body_has(body, insn->value))
			function_search(search, kind, insn->value, depth - 1);
	}
	body_free(body);
}

/* musl's longjmp() has no unwind table to bound it. It is known by its last four instructions. */
static void musl_scan(struct search *search, uint64_t address, const uint8_t *bytes,
		      size_t size_bytes)
{
	static const char code[] = "\x4c\x8b\x77\x20\x4c\x8b\x7f\x28\x48\x8b\x67\x30\xff\x67\x38";
	const uint8_t *at = memmem(bytes, size_bytes + strlen(code) - 1, code, strlen(code));
	struct instruction insns[MAX_STUB_INSTRUCTIONS];
	struct body stub = { .insns = insns };

	if (at && stub_read(search->file, address + (uint64_t)(at - bytes), &stub))
		landing_add(search, LANDING_LONGJMP, &insns[stub.count - 1]);
}

static void unnamed_scan(uint64_t address, const uint8_t *bytes, size_t size_bytes, void *arg)
{
	struct search *search = arg;

	if (search->file->machine == EM_X86_64)
		musl_scan(search, address, bytes, size_bytes);
	for (const struct unnamed_way *way = unnamed_ways;
	     way < unnamed_ways + ARRAY_SIZE(unnamed_ways); way++) {
		const uint8_t *end = bytes + size_bytes + way->size_bytes - 1;

		for (const uint8_t *at = bytes;
		     way->machine == search->file->machine &&
		     (at = memmem(at, (size_t)(end - at), way->bytes, way->size_bytes));
		     at++)
			function_search(search, way->kind, address + (uint64_t)(at - bytes), 0);
	}
}

/* A static program may have its own, and so may any binary that asks the loader for unwind tables.
 */
static bool may_have_unnamed(struct code_file *file)
{
	const struct imports *imports = imports_get(file);
	bool is_static = true;

	for (size_t i = 0; i < imports->count; i++) {
		const char *name = imports->all[i].name;

		if (name && (!strcmp(name, "_dl_find_object") || !strcmp(name, "dl_iterate_phdr")))
			return true;
		is_static &= !name;
	}
	return is_static;
}

size_t locate_landings(struct code_file *file, struct landing **landings)
{
	const struct symbols *symbols = symbols_get(file);
	struct search search = { .file = file };

	for (size_t i = 0; i < symbols->count; i++) {
		for (size_t j = 0; j < ARRAY_SIZE(named_ways); j++) {
			if (!strcmp(symbols->all[i].name, named_ways[j].symbol))
				function_search(&search, named_ways[j].kind,
						symbols->all[i].address, named_ways[j].depth);
		}
	}
	if (symbols->is_stripped && may_have_unnamed(file))
		code_scan(file, unnamed_scan, &search);
	*landings = search.landings;
	return search.count;
}
