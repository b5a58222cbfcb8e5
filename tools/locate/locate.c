// SPDX-License-Identifier: MIT
/* Chooses the entries of the function that a name means, or says why there is none. */
#include <ctype.h>

#include "tools/locate/candidates.h"
#include "tools/locate/debug-files.h"
#include "tools/locate/debug-info.h"
#include "tools/locate/disassembler.h"
#include "tools/locate/exits.h"
#include "tools/locate/imports.h"
#include "tools/locate/indirect.h"
#include "tools/locate/unwind-table.h"

#define MAX_ENTRIES 256

void locate_close(struct code_file *file)
{
	if (!file)
		return;
	debug_info_free(file->debug_info);
	disassembler_free(file->disassembler);
	imports_free(file->imports);
	unwind_table_free(file->unwind_table);
	symbols_free(file->symbols);
	debug_files_free(file->debug);
	free(file->pages);
	free(file->segments);
	free(file->path);
	free(file->root);
	free(file);
}

void located_free(struct located *function)
{
	for (size_t i = 0; i < function->nr_entries; i++)
		free(function->entries[i].symbol);
	for (size_t i = 0; i < function->nr_exits; i++)
		free(function->exits[i].symbol);
	free(function->entries);
	free(function->exits);
	free(function->name);
	free(function->symbol);
	*function = (struct located){ 0 };
}

static bool is_go(const struct code_file *file)
{
	GElf_Shdr header;

	return section_find(file->elf, ".go.buildinfo", &header) ||
	       section_find(file->elf, ".gopclntab", &header);
}

static int go_refuse(const struct code_file *file, const char *name, struct error *error)
{
	return fail(
		error,
		"\"%.300s\" in %.300s is Go code. Go moves its stacks, so the end of a call cannot be found.\n"
		"Use --stacks to see where its time goes.",
		name, file->path);
}

/* Returns the entry that starts there, which it adds if it is new. */
static struct function_entry *entry_add(struct located *function, uint64_t start,
					const char *symbol)
{
	struct function_entry *entry;

	for (size_t i = 0; i < function->nr_entries; i++) {
		if (function->entries[i].start == start)
			return &function->entries[i];
	}
	entry = APPEND(function->entries, function->nr_entries);
	entry->start = start;
	entry->symbol = must(strdup(symbol));
	return entry;
}

static int implementations_add(struct code_file *file, const struct symbol *resolver,
			       struct located *function, struct error *error)
{
	struct implementations found;

	implementations_find(file, resolver->address, &found);
	if (found.is_in_vdso)
		return fail(
			error,
			"\"%.300s\" in %.300s is an indirect function that leads to the vDSO, which the kernel cannot probe.\n"
			"Name a function that calls it.",
			function->name, file->path);
	if (!found.count)
		return fail(
			error,
			"\"%.300s\" in %.300s is an indirect function, and its resolver does not show which code it chooses.\n"
			"Name the implementation, or a function that calls it.",
			function->name, file->path);
	function->is_indirect = true;
	function->resolver = resolver->address;
	for (size_t i = 0; i < found.count; i++)
		entry_add(function, found.starts[i],
			  (symbol_at(file, found.starts[i]) ?: resolver)->name);
	return 0;
}

/* Returns the digit of @a if the two symbols are variants of a constructor or a destructor, else 0.
 */
static char variant_of(const struct candidate *a, const struct candidate *b)
{
	size_t same = 0;

	while (a->stem[same] && a->stem[same] == b->stem[same])
		same++;
	if (!a->name.parameters || !same || !strchr("CDI", a->stem[same - 1]) ||
	    !isdigit((unsigned char)a->stem[same]) || !isdigit((unsigned char)b->stem[same]))
		return 0;
	return a->stem[same];
}

/*
 * One call must pass one entry. So a split part is left out if its function calls it, and so is a
 * variant of a constructor or a destructor that calls a more basic one.
 */
static bool is_counted_elsewhere(const struct candidates *candidates, const struct candidate *own)
{
	for (size_t i = 0; i < candidates->count; i++) {
		const struct candidate *other = &candidates->all[i];
		uint64_t here = own->symbol->address, there = other->symbol->address;

		if (!other->is_chosen || here == there)
			continue;
		if (own->suffixes & ~other->suffixes & SUFFIX_PART &&
		    function_enters(candidates->file, there, here, own->symbol->name, false))
			return true;
		if (variant_of(own, other) < variant_of(other, own) &&
		    function_enters(candidates->file, here, there, other->symbol->name, true))
			return true;
	}
	return false;
}

/* With virtual bases, the variant for a base takes a table before its other arguments. */
static bool takes_table(const struct candidates *candidates, const struct candidate *own)
{
	for (size_t i = 0; i < candidates->count; i++) {
		const struct candidate *other = &candidates->all[i];

		if (other->is_chosen && variant_of(own, other) == '2' &&
		    variant_of(other, own) == '1' &&
		    own->symbol->address != other->symbol->address &&
		    !is_counted_elsewhere(candidates, other))
			return true;
	}
	return false;
}

static bool has_llvm_code(const struct code_file *file)
{
	GElf_Shdr header;
	Elf_Data *notes = elf_rawdata(section_find(file->elf, ".comment", &header), NULL);

	return notes && notes->d_buf &&
	       (memmem(notes->d_buf, notes->d_size, "clang", 5) ||
		memmem(notes->d_buf, notes->d_size, "rustc", 5));
}

static bool may_be_altered_by_llvm(struct code_file *file, const struct symbol *symbol)
{
	return symbol->is_local && has_llvm_code(file) &&
	       debug_info_convention(file, symbol->address) != CONVENTION_KEPT;
}

static void copy_add(const struct candidates *candidates, const struct candidate *candidate,
		     bool is_exported, struct located *function)
{
	const struct symbol *symbol = candidate->symbol;
	struct code_file *file = candidates->file;
	struct function_entry *entry;
	bool is_altered;

	function->is_split |= !!(candidate->suffixes & SUFFIX_PART);
	if (is_counted_elsewhere(candidates, candidate))
		return;
	entry = entry_add(function, symbol->address, symbol->name);
	is_altered = candidate->suffixes & SUFFIX_ALTERED ||
		     (!is_exported && may_be_altered_by_llvm(file, symbol));
	entry->has_other_result |= is_altered;
	/* On i386, a static function gets its arguments in registers. */
	entry->has_other_arguments |= is_altered || takes_table(candidates, candidate) ||
				      (file->machine == EM_386 && symbol->source && !is_exported);
}

static int entries_add(const struct candidates *candidates, struct located *function,
		       struct error *error)
{
	const struct candidate *main = NULL;
	struct code_file *file = candidates->file;
	size_t count = 0;

	for (size_t i = 0; i < candidates->count; i++) {
		const struct candidate *candidate = &candidates->all[i];

		count += candidate->is_chosen;
		if (candidate->is_chosen && (!main || candidate->symbol->is_exported))
			main = candidate;
	}
	if (!main)
		return -1;
	function->name = must(strdup(main->name.path));
	function->symbol = must(strdup(main->stem));
	function->is_exported = main->symbol->is_exported;
	if (!disassembler_start(file))
		return fail(
			error,
			"cannot probe \"%.300s\": %.300s is for a machine whose code Weft does not decode.\n"
			"It decodes x86-64, i386, arm64 and 32-bit ARM.",
			function->name, file->path);
	if (is_go(file) && strchr(main->stem, '.'))
		return go_refuse(file, function->name, error);
	if (count > MAX_ENTRIES)
		return fail(
			error,
			"\"%.300s\" has more than %d copies in %.300s.\nName one by its symbol, which \"nm\" shows.",
			function->name, MAX_ENTRIES, file->path);
	if (main->symbol->is_indirect && !main->symbol->is_thumb)
		return implementations_add(file, main->symbol, function, error);
	for (size_t i = 0; i < candidates->count; i++) {
		if (candidates->all[i].is_chosen)
			copy_add(candidates, &candidates->all[i], function->is_exported, function);
	}
	if (!function->nr_entries)
		entry_add(function, main->symbol->address, main->symbol->name);
	return 0;
}

static enum locate_result absence_explain(struct code_file *file, const char *name,
					  struct error *error)
{
	AUTO_FREE char *plain = must(strndup(name, strcspn(name, "[@")));
	AUTO_FREE char *inliners = NULL, *nearest = NULL, *list = NULL;
	bool is_stripped = symbols_get(file)->is_stripped;
	struct candidates others;

	candidates_find(&others, file, plain, false);
	if (candidates_choose(&others, plain))
		list = candidates_list(&others);
	candidates_free(&others);
	if (list) {
		fail(error, "%.150s has no function \"%.150s\". It has:%s", file->path, name, list);
		return LOCATE_MISSPELLED;
	}
	if (is_go(file) && is_stripped && strchr(name, '.')) {
		go_refuse(file, name, error);
		return LOCATE_REFUSED;
	}
	inliners = debug_info_inliners(file, plain, 0);
	if (inliners) {
		fail(error,
		     "\"%.200s\" has no code of its own in %.200s: it was inlined into %s.\n"
		     "Name a function that it is in, or build it with __attribute__((noinline)).",
		     name, file->path, inliners);
		return LOCATE_INLINED;
	}
	nearest = names_nearest(file, name);
	fail(error, "%.200s has no function \"%.200s\"%s.\n%s%.300s%s%s", file->path, name,
	     is_stripped ? " among those that it exports, and it is stripped" : "",
	     nearest ? "Did you mean " : "", nearest ?: "",
	     nearest ? is_stripped ? "?\n" : "?" : "",
	     is_stripped ?
		     "Install its debug symbols, or use a build that is not stripped." :
	     nearest ?
		     "" :
		     "The compiler may have inlined it; \"nm -C\" lists the functions that are left.");
	return nearest ? LOCATE_MISSPELLED : is_stripped ? LOCATE_STRIPPED : LOCATE_MISSING;
}

static enum locate_result chosen_locate(struct candidates *candidates, struct located *function,
					struct error *error)
{
	if (!entries_add(candidates, function, error) &&
	    !exits_find(candidates->file, function, error))
		return LOCATE_FOUND;
	located_free(function);
	return LOCATE_REFUSED;
}

enum locate_result locate_function(struct code_file *file, const char *name,
				   struct located *function, struct error *error)
{
	enum locate_result result = LOCATE_AMBIGUOUS;
	struct candidates candidates;
	size_t count;

	*function = (struct located){ 0 };
	candidates_find(&candidates, file, name, false);
	count = candidates_choose(&candidates, name);
	if (count == 1) {
		result = chosen_locate(&candidates, function, error);
	} else if (count) {
		AUTO_FREE char *list = candidates_list(&candidates);

		fail(error, "\"%.150s\" means %zu functions in %.150s. Name one of them:%s", name,
		     count, file->path, list);
	} else {
		result = absence_explain(file, name, error);
	}
	candidates_free(&candidates);
	return result;
}

enum locate_result locate_import(struct code_file *file, const char *symbol,
				 struct located *function, struct error *error)
{
	AUTO_FREE char *plain = must(strndup(symbol, strcspn(symbol, "@")));
	enum locate_result result = LOCATE_MISSING;
	struct candidates candidates;

	*function = (struct located){ 0 };
	candidates_find(&candidates, file, symbol, true);
	/* The loader takes a symbol with no version for any version, as when a malloc is preloaded.
	 */
	if (candidates_choose(&candidates, symbol) ||
	    (candidates.count && !candidates.all[0].symbol->version &&
	     candidates_choose(&candidates, plain)))
		result = chosen_locate(&candidates, function, error);
	else
		fail(error, "%.300s does not export \"%.300s\".", file->path, symbol);
	candidates_free(&candidates);
	return result;
}

const char *locate_result_kind(struct code_file *file, const struct located *function)
{
	for (size_t i = 0; i < function->nr_entries; i++) {
		if (!function->entries[i].has_other_result)
			return debug_info_result(file, function->entries[i].start);
	}
	return NULL;
}

char *locate_inlined(struct code_file *file, const struct located *function)
{
	AUTO_FREE char *inliners = NULL;

	if (!function->is_indirect)
		inliners = debug_info_inliners(file, function->name, function->entries[0].start);
	if (inliners)
		return format_text("\"%s\" was inlined into %s, so %s.", function->name, inliners,
				   function->is_split ? "calls from there may be missed" :
							"calls from there are not recorded");
	if (function->is_split)
		return format_text(
			"the compiler split \"%s\" to inline its first lines, so some calls may be missed.",
			function->name);
	return NULL;
}
