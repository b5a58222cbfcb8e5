// SPDX-License-Identifier: MIT
#include "tools/plant/exits.h"

#include <search.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/base/tracefs.h"
#include "tools/plant/binaries.h"

/* Each late planting costs descriptors, and some time at the end, so the pauses between them grow.
 */
#define FIRST_PAUSE_NS (10 * 1000000ULL)
#define MAX_PAUSE_DOUBLINGS 12
#define MAX_IMPORT_DEPTH 8
#define MAX_POINTER_CALLS 256

/* A return, or a return address. */
struct exit_site {
	const struct image *image;
	struct spot spot;
	bool is_caller;
	bool has_text;
	unsigned int planting; /* the one that has it, or will */
	const struct function **functions;
	size_t nr_functions;
};

/* One that a running program has given. */
struct return_address {
	const struct image *image;
	uint64_t address;
	struct spot spot;
	bool is_safe;
};

/* A tail call, a throw or a landing. */
struct passage {
	const struct function *function;
	int32_t stack_bytes;
	int kind; /* of the exit or the landing; of a leap, whether it is swapcontext() */
};

/* A function in another binary, at whose exits a probed function's calls end. */
struct import {
	struct function *function;
	char *symbol;
	unsigned int depth;
	size_t nr_searched; /* of the known binaries */
	struct import *next;
};

struct known_file {
	const struct image *image;
	struct code_file *file;
	bool is_searched;
	bool has_exits; /* other than return addresses */
	unsigned int planting;
};

static struct {
	struct function *functions;
	struct import *imports, **imports_end;
	void *sites, *files, *return_addresses;
	bool wants_text;
	size_t nr_searched;
	uint64_t *planted_ns; /* when each planting was in place, or UINT64_MAX if it failed */
	unsigned int nr_plantings;
	bool has_pending;
	uint64_t due_ns;
	struct error error;
} exits = { .imports_end = &exits.imports };

static int file_compare(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)((const struct known_file *)left)->image;
	uintptr_t b = (uintptr_t)((const struct known_file *)right)->image;

	return (a > b) - (a < b);
}

static struct known_file *known_file_of(const struct image *image)
{
	struct known_file **found =
		tfind(&(struct known_file){ .image = image }, &exits.files, file_compare);
	struct known_file *known = found ? *found : NEW(struct known_file);

	if (found)
		return known;
	known->image = image;
	known->file = locate_open(image->elf, image->fd, image->path,
				  format_text("/proc/%d/root", image->first_pid));
	must(tsearch(known, &exits.files, file_compare));
	return known;
}

struct code_file *exits_file_of(const struct image *image)
{
	return known_file_of(image)->file;
}

/* The first failure is kept in exits.error. */
static void plant_at(const struct image *image, const struct spot *spot,
		     const struct fetch_list *list, typeof(((struct site *)0)->hit) hit, void *arg)
{
	struct error error;

	exits.has_pending = true;
	if (site_add(&(struct site){ image, spot->address, 0, list->items, list->count, hit, arg },
		     &error) &&
	    !*exits.error.text)
		exits.error = error;
}

static void return_hit(void *arg, const struct hit *hit, const struct fetched *values)
{
	const struct exit_site *site = arg;
	const struct abi *abi = site->functions[0]->abi;
	struct position at = { hit, values[0].word + site->spot.stack_bytes, 0 };

	/* 32-bit ARM may return from the stack or from a register. */
	if (!site->is_caller && abi->machine != EM_ARM)
		at.return_address = values[1].word & abi->address_mask;
	pairing_return(&at, &(struct ending){ site->functions, site->nr_functions, values + 2,
					      site->has_text });
}

static int site_compare(const void *left, const void *right)
{
	const struct exit_site *a = left, *b = right;

	if (a->image != b->image)
		return a->image->fd - b->image->fd;
	if (a->is_caller != b->is_caller)
		return a->is_caller - b->is_caller;
	return (a->spot.address > b->spot.address) - (a->spot.address < b->spot.address);
}

static const struct exit_site *return_add(const struct function *function,
					  const struct exit_site *model)
{
	struct exit_site **found = tfind(model, &exits.sites, site_compare);
	struct exit_site *site = found ? *found : NEW(struct exit_site);

	if (!found) {
		struct fetch_list list = { 0 };

		*site = *model;
		site->planting = exits.nr_plantings;
		site->has_text =
			exits.wants_text && function->abi->word_bytes == kernel_long_bytes();
		must(tsearch(site, &exits.sites, site_compare));
		abi_fetch_stack(function->abi, &list);
		abi_fetch_return_address(function->abi, 0, &list);
		abi_fetch_result(function->abi, site->has_text, &list);
		plant_at(site->image, &site->spot, &list, return_hit, site);
	}
	for (size_t i = 0; i < site->nr_functions; i++) {
		if (site->functions[i] == function)
			return site;
	}
	site->functions =
		must(reallocarray(site->functions, site->nr_functions + 1, sizeof(function)));
	site->functions[site->nr_functions++] = function;
	return site;
}

static int return_address_compare(const void *left, const void *right)
{
	const struct return_address *a = left, *b = right;

	if (a->image != b->image)
		return a->image->fd - b->image->fd;
	return (a->address > b->address) - (a->address < b->address);
}

static const struct return_address *return_address_of(const struct image *image, uint64_t address)
{
	struct return_address model = { .image = image, .address = address }, *kept;
	struct return_address **found =
		tfind(&model, &exits.return_addresses, return_address_compare);

	if (found)
		return *found;
	model.is_safe = locate_return_address(exits_file_of(image), address, &model.spot);
	kept = NEW(struct return_address);
	*kept = model;
	must(tsearch(kept, &exits.return_addresses, return_address_compare));
	return kept;
}

bool exits_cover(const struct position *at, const struct function *function,
		 uint64_t return_address)
{
	const struct region *region = space_find(at->hit->task->space, return_address);
	const struct return_address *place;
	const struct exit_site *site;

	if (!region || !region->image || region->image->fd < 0)
		return false;
	place = return_address_of(region->image, return_address - region->bias);
	if (!place->is_safe)
		return false;
	site = return_add(function,
			  &(struct exit_site){ place->image, place->spot, .is_caller = true });
	return site->planting < exits.nr_plantings &&
	       exits.planted_ns[site->planting] <= at->hit->at.ns;
}

static void jump_hit(void *arg, const struct hit *hit, const struct fetched *values)
{
	const struct passage *jump = arg;
	struct position at = { hit, values[0].word + jump->stack_bytes, 0 };
	uint64_t return_address = pairing_return_address(&at, jump->function);

	if (jump->kind == EXIT_UNKNOWN && return_address &&
	    !exits_cover(&at, jump->function, return_address))
		pairing_abandon(&at);
	else
		pairing_loop(&at, jump->function, jump->kind != EXIT_LOOP);
}

static void leap_hit(void *arg, const struct hit *hit, const struct fetched *values)
{
	const struct passage *leap = arg;

	pairing_leap(&(struct position){ hit, values[0].word, 0 }, leap->kind);
}

static void landing_hit(void *arg, const struct hit *hit, const struct fetched *values)
{
	const struct passage *landing = arg;

	pairing_land(&(struct position){ hit, values[0].word + landing->stack_bytes, 0 },
		     (enum landing_kind)landing->kind);
}

static void passage_add(const struct image *image, const struct spot *spot,
			const struct function *function, int kind,
			typeof(((struct site *)0)->hit) hit)
{
	struct passage *passage = NEW(struct passage);
	struct fetch_list list = { 0 };

	*passage = (struct passage){ function, spot->stack_bytes, kind };
	abi_fetch_stack(abi_of(image), &list);
	plant_at(image, spot, &list, hit, passage);
}

static void callers_add(const struct function *function, const struct image *image)
{
	AUTO_FREE struct spot *spots = NULL;
	size_t count = 0;

	if (abi_of(image) == function->abi &&
	    (image == function->image || function->located.is_exported))
		count = locate_callers(exits_file_of(image), &function->located,
				       image == function->image, &spots);
	/* Only a pointer can lead to it. With few calls through pointers, even its first is timed.
	 */
	if (!count && image == function->image && !function->located.is_exported) {
		free(spots);
		count = locate_pointer_calls(exits_file_of(image), MAX_POINTER_CALLS, &spots);
	}
	for (size_t i = 0; i < count; i++)
		return_add(function, &(struct exit_site){ image, spots[i], .is_caller = true });
}

static void callers_want(struct function *function, bool may_vanish)
{
	for (size_t i = 0; !function->ends_at_callers && i < exits.nr_searched; i++)
		callers_add(function, binaries_get(i));
	function->ends_at_callers = true;
	function->may_vanish |= may_vanish;
	function->may_reenter |= may_vanish;
}

static void import_add(struct function *function, const char *symbol, unsigned int depth)
{
	struct import *import;

	for (import = exits.imports; import; import = import->next) {
		if (import->function == function && !strcmp(import->symbol, symbol))
			return;
	}
	if (depth > MAX_IMPORT_DEPTH) {
		callers_want(function, true);
		return;
	}
	*exits.imports_end = import = NEW(struct import);
	*import = (struct import){ .function = function,
				   .symbol = must(strdup(symbol)),
				   .depth = depth };
	exits.imports_end = &import->next;
}

/* Adds the exits of @code, which is the function itself, or @depth tail calls away from it. */
static void code_add(struct function *function, const struct image *image,
		     const struct located *code, unsigned int depth)
{
	known_file_of(image)->has_exits = true;
	for (size_t i = 0; i < code->nr_exits; i++) {
		const struct function_exit *exit = &code->exits[i];
		bool is_seen = exit->spot.offset;

		if (exit->kind == EXIT_RETURN) {
			return_add(function,
				   &(struct exit_site){ .image = image, .spot = exit->spot });
			continue;
		}
		if (exit->kind == EXIT_IMPORT)
			import_add(function, exit->symbol, depth + 1);
		else if (exit->kind == EXIT_UNKNOWN)
			callers_want(function, !is_seen);
		if (depth && exit->kind != EXIT_UNKNOWN)
			continue;
		function->may_reenter |= !is_seen;
		if (is_seen)
			passage_add(image, &exit->spot, function, exit->kind, jump_hit);
	}
}

/* Any binary that exports the symbol may be the one that the loader binds. */
static void import_search(struct import *import, const struct image *image)
{
	struct function *function = import->function;
	enum locate_result result;
	struct located code;
	struct error error;

	if (abi_of(image) != function->abi)
		return;
	result = locate_import(exits_file_of(image), import->symbol, &code, &error);
	if (result >= LOCATE_AMBIGUOUS)
		callers_want(function, true);
	if (result == LOCATE_FOUND)
		code_add(function, image, &code, import->depth);
	located_free(&code);
}

/* The stack pointer at which a throw or a jump starts tells whose stack it leaves. */
static void leaps_add(const struct image *image, unsigned int kinds)
{
	static const char *const names[][5] = {
		[LANDING_EXCEPTION] = { "_Unwind_RaiseException", "_Unwind_Resume",
					"_Unwind_ForcedUnwind" },
		[LANDING_LONGJMP] = { "longjmp", "_longjmp", "siglongjmp", "__longjmp_chk" },
		[LANDING_CONTEXT] = { "setcontext", "swapcontext" },
	};

	for (size_t kind = 0; kind < ARRAY_SIZE(names); kind++) {
		for (const char *const *name = names[kind]; kinds & 1U << kind && *name; name++) {
			bool is_swap = !strcmp(*name, "swapcontext");
			struct located code;
			struct error error;

			if (is_swap && !abi_of(image)->link)
				continue;
			if (locate_import(exits_file_of(image), *name, &code, &error))
				locate_function(exits_file_of(image), *name, &code, &error);
			for (size_t i = 0; i < code.nr_entries; i++)
				passage_add(image, &code.entries[i].spot, NULL, is_swap, leap_hit);
			located_free(&code);
		}
	}
}

/* The kernel cannot probe Thumb code, which is what most C libraries for 32-bit ARM are. */
static bool has_refused_unwinder(const struct image *image)
{
	static const char *const names[] = { "longjmp", "_Unwind_RaiseException" };
	bool is_refused = false;

	for (size_t i = 0; abi_of(image)->machine == EM_ARM && i < ARRAY_SIZE(names); i++) {
		struct located code;
		struct error error;

		is_refused |= locate_import(exits_file_of(image), names[i], &code, &error) ==
			      LOCATE_REFUSED;
		located_free(&code);
	}
	return is_refused;
}

static void landings_add(const struct image *image)
{
	AUTO_FREE struct landing *landings = NULL;
	size_t count = abi_of(image) ? locate_landings(exits_file_of(image), &landings) : 0;
	unsigned int kinds = 0;

	for (size_t i = 0; i < count; i++) {
		passage_add(image, &landings[i].spot, NULL, landings[i].kind, landing_hit);
		kinds |= 1U << landings[i].kind;
	}
	leaps_add(image, kinds);
	if (abi_of(image) && has_refused_unwinder(image))
		pairing_doubt_all();
	known_file_of(image)->has_exits |= count > 0;
}

static void binaries_search(void)
{
	const struct image *image;

	while ((image = binaries_get(exits.nr_searched))) {
		exits.nr_searched++;
		known_file_of(image)->is_searched = true;
		known_file_of(image)->planting = exits.nr_plantings;
		landings_add(image);
		for (struct function *function = exits.functions; function;
		     function = function->next) {
			if (function->ends_at_callers)
				callers_add(function, image);
		}
	}
	for (struct import *import = exits.imports; import; import = import->next) {
		while (import->nr_searched < exits.nr_searched)
			import_search(import, binaries_get(import->nr_searched++));
	}
}

static void planting_count(uint64_t ns)
{
	exits.planted_ns = must(reallocarray(exits.planted_ns, exits.nr_plantings + 1, sizeof(ns)));
	exits.planted_ns[exits.nr_plantings++] = ns;
	exits.has_pending = false;
}

static void pending_plant(void)
{
	struct error error;
	int err = sites_plant(&error);
	uint64_t now_ns = clock_now_ns();

	if (err && !*exits.error.text)
		exits.error = error;
	planting_count(err ? UINT64_MAX : now_ns);
	exits.due_ns =
		now_ns + (FIRST_PAUSE_NS << MIN(exits.nr_plantings / 2, MAX_PAUSE_DOUBLINGS));
}

static void mapping_take(struct task *task, const struct region *region, struct moment at)
{
	const struct known_file *known;

	if (!region->image || region->image->fd < 0)
		return;
	known = known_file_of(region->image);
	if (!known->is_searched) {
		binaries_add(region->image);
		binaries_search();
		if (known->has_exits && exits.has_pending)
			pending_plant();
	}
	if (known->has_exits && known->planting < exits.nr_plantings &&
	    at.ns < exits.planted_ns[known->planting])
		pairing_doubt(task, exits.planted_ns[known->planting]);
}

static void time_take(uint64_t ns)
{
	if (exits.has_pending && ns >= exits.due_ns)
		pending_plant();
}

int exits_add(struct function *functions, struct error *error)
{
	static const struct tap_listener listener = { .mapped = mapping_take, .passed = time_take };

	exits.functions = functions;
	for (const struct function *function = functions; function; function = function->next)
		exits.wants_text |= function->result.shape == WEFT_SHAPE_STRING;
	for (struct function *function = functions; function; function = function->next)
		code_add(function, function->image, &function->located, 0);
	binaries_search();
	planting_count(0);
	tap_listen(&listener);
	*error = exits.error;
	return *error->text ? -1 : 0;
}

const char *exits_failure(void)
{
	return *exits.error.text ? exits.error.text : NULL;
}
