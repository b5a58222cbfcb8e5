// SPDX-License-Identifier: MIT
#include "tools/read/source-lines.h"

#include <dwarf.h>
#include <string.h>

#include "daemon/base/util.h"

/* The entries of a damaged file may nest without end. */
#define MAX_NESTING 128

#define RANGE(units, index) (&g_array_index(units, struct unit_range, index))

/* Addresses of a unit, or of a function. */
struct unit_range {
	Dwarf_Die *unit;
	Dwarf_Addr bias, start, end;
	uint64_t reach; /* no range up to this one ends later */
};

struct source_lines {
	GArray *units; /* their ranges, by address */
	GHashTable *functions; /* for each unit that was searched, their ranges by address */
	bool has_probes; /* the search for one goes through a whole unit */
};

static int range_compare(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static void ranges_add(GArray *ranges, Dwarf_Die *entry, Dwarf_Addr bias)
{
	struct unit_range range = { .unit = entry, .bias = bias };
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
		range.start = start + bias;
		range.end = end + bias;
		g_array_append_val(ranges, range);
	}
}

static GArray *ranges_sort(GArray *ranges)
{
	g_array_sort(ranges, range_compare);
	for (guint i = 0; i < ranges->len; i++)
		RANGE(ranges, i)->reach =
			MAX(RANGE(ranges, i)->end, i ? RANGE(ranges, i - 1)->reach : 0);
	return ranges;
}

/* Returns the next range after @range, which starts as NULL, that has the address; or NULL. */
static const struct unit_range *range_next(const GArray *ranges, const struct unit_range *range,
					   uint64_t address)
{
	guint low = range ? (guint)(range - RANGE(ranges, 0)) + 1 : 0;

	for (guint high = ranges->len; low < high;) {
		guint middle = low + (high - low) / 2;

		if (RANGE(ranges, middle)->reach <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < ranges->len && RANGE(ranges, low)->start <= address; low++) {
		if (address < RANGE(ranges, low)->end)
			return RANGE(ranges, low);
	}
	return NULL;
}

/* By way of the units, because clang leaves out the table of ranges that libdw would use. */
static GArray *units_read(Dwfl_Module *module)
{
	GArray *units = g_array_new(false, false, sizeof(struct unit_range));
	Dwarf_Addr bias = 0;

	for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias));)
		ranges_add(units, unit, bias);
	return ranges_sort(units);
}

/* A binary with a probe has libweft's functions, or imports them. */
static bool module_has_probes(Dwfl_Module *module)
{
	for (int i = dwfl_module_getsymtab(module) - 1; i > 0; i--) {
		const char *name = dwfl_module_getsym(module, i, &(GElf_Sym){ 0 }, NULL);

		if (name && g_str_has_prefix(name, "weft_"))
			return true;
	}
	return false;
}

struct source_lines *source_lines_read(Dwfl_Module *module)
{
	struct source_lines *lines = g_new(struct source_lines, 1);

	*lines = (struct source_lines){ units_read(module), g_hash_table_new(NULL, NULL),
					module_has_probes(module) };
	return lines;
}

static bool is_inlined_probe(Dwarf_Die *scope)
{
	const char *name = dwarf_diename(scope);

	return name &&
	       (g_str_has_prefix(name, "weft_fire_") || g_str_has_prefix(name, "weft_leave_") ||
		g_str_has_prefix(name, "weft_finish_"));
}

/* Sets the place of an inlined call. Changes nothing if that is not known. */
static void call_line_find(Dwarf_Die *unit, Dwarf_Die *call, const char **file, int *number)
{
	Dwarf_Word file_index, line;
	Dwarf_Attribute attribute;
	Dwarf_Files *files;

	if (dwarf_getsrcfiles(unit, &files, NULL) ||
	    dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file_index) ||
	    dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line))
		return;
	*file = dwarf_filesrc(files, file_index, NULL, NULL);
	*number = (int)line;
}

/* Such as a namespace. A local class or a lambda has its functions within another function. */
static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
	       tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type ||
	       tag == DW_TAG_class_type;
}

/* dwarf_getscopes() would go through the whole unit again for each address. */
static GArray *functions_read(const struct unit_range *unit)
{
	GArray *functions = g_array_new(false, false, sizeof(struct unit_range));
	Dwarf_Die path[MAX_NESTING];
	int depth = dwarf_child(unit->unit, path) ? -1 : 0;

	while (depth >= 0) {
		Dwarf_Die *entry = &path[depth];
		int tag = dwarf_tag(entry);

		if (tag == DW_TAG_subprogram &&
		    (dwarf_hasattr(entry, DW_AT_low_pc) || dwarf_hasattr(entry, DW_AT_ranges)))
			ranges_add(functions, g_memdup2(entry, sizeof(*entry)), unit->bias);
		if (may_hold_functions(tag) && !dwarf_hasattr(entry, DW_AT_declaration) &&
		    depth + 1 < MAX_NESTING && !dwarf_child(entry, entry + 1)) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
	}
	return ranges_sort(functions);
}

static unsigned int calls_find(struct source_lines *lines, const struct unit_range *unit,
			       uint64_t address, Dwarf_Die *calls, unsigned int room)
{
	GArray *functions = g_hash_table_lookup(lines->functions, unit->unit);
	const struct unit_range *function = NULL;
	unsigned int count = 0;
	Dwarf_Die scope;

	if (!functions) {
		functions = functions_read(unit);
		g_hash_table_insert(lines->functions, unit->unit, functions);
	}
	/* A function that the linker has left out seems to start at 0, so the last one is taken. */
	for (const struct unit_range *next = NULL; (next = range_next(functions, next, address));)
		function = next;
	if (!function)
		return 0;
	for (int end = dwarf_child(function->unit, &scope); !end && count < room;) {
		int tag = dwarf_tag(&scope);

		if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
		    dwarf_haspc(&scope, address - unit->bias) != 1) {
			end = dwarf_siblingof(&scope, &scope);
			continue;
		}
		if (tag == DW_TAG_inlined_subroutine)
			calls[count++] = scope;
		end = dwarf_child(&scope, &scope);
	}
	return count;
}

unsigned int source_inlined_find(struct source_lines *lines, uint64_t address, Dwarf_Die *calls,
				 unsigned int room)
{
	const struct unit_range *unit = range_next(lines->units, NULL, address);

	return unit ? calls_find(lines, unit, address, calls, room) : 0;
}

/* Moves @entry to the declaration that it stands for. */
static void declaration_find(Dwarf_Die *entry)
{
	Dwarf_Attribute attribute;

	for (int i = 0; i < MAX_NESTING; i++) {
		if (!dwarf_attr(entry, DW_AT_abstract_origin, &attribute) &&
		    !dwarf_attr(entry, DW_AT_specification, &attribute))
			return;
		if (!dwarf_formref_die(&attribute, entry))
			return;
	}
}

/* Entries lie in order, so the way down to one goes through the last child that is not past it. */
static void scopes_append(GString *name, Dwarf_Die *declaration)
{
	Dwarf_Die scope, next;

	if (!dwarf_diecu(declaration, &scope, NULL, NULL))
		return;
	for (int depth = 0; depth < MAX_NESTING && !dwarf_child(&scope, &scope); depth++) {
		int tag;

		while (!dwarf_siblingof(&scope, &next) &&
		       dwarf_dieoffset(&next) <= dwarf_dieoffset(declaration))
			scope = next;
		if (dwarf_dieoffset(&scope) >= dwarf_dieoffset(declaration))
			return;
		tag = dwarf_tag(&scope);
		if (dwarf_diename(&scope))
			g_string_append_printf(name, "%s::", dwarf_diename(&scope));
		else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type)
			g_string_append(name, "{lambda}::");
	}
}

/* GCC gives no name for the linker to what is local to a file, such as a template of a lambda. */
char *source_inlined_name(Dwarf_Die *call)
{
	Dwarf_Attribute attribute;
	const char *linked =
		dwarf_formstring(dwarf_attr_integrate(call, DW_AT_linkage_name, &attribute));
	const char *plain = dwarf_diename(call);
	Dwarf_Die declaration = *call;
	GString *name;

	/* In C, the name for the linker is an alias that the source does not use. */
	if (linked && (!plain || g_str_has_prefix(linked, "_Z")))
		return g_strdup(linked);
	if (!plain)
		return g_strdup("[inlined code]");
	name = g_string_new("");
	declaration_find(&declaration);
	scopes_append(name, &declaration);
	return g_string_free(g_string_append(name, plain), false);
}

/* Several units may claim an inline function. The first of them has the copy that was kept. */
static const struct unit_range *line_find(const struct source_lines *lines, uint64_t address,
					  const char **file, int *number)
{
	const struct unit_range *range = NULL;

	while ((range = range_next(lines->units, range, address))) {
		Dwarf_Line *line = dwarf_getsrc_die(range->unit, address - range->bias);

		*file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
		if (*file && !dwarf_lineno(line, number))
			break;
	}
	return range;
}

char *source_frame_line(struct source_lines *lines, uint64_t address, unsigned int depth)
{
	const char *file = NULL;
	int number = 0;
	const struct unit_range *unit = line_find(lines, address, &file, &number);
	Dwarf_Die calls[MAX_NESTING];

	if (!unit)
		return NULL;
	if (depth < calls_find(lines, unit, address, calls, MAX_NESTING)) {
		file = NULL;
		call_line_find(unit->unit, &calls[depth], &file, &number);
	}
	return file && number ? g_strdup_printf("%s:%d", basename(file), number) : NULL;
}

void source_line_append(GString *place, struct source_lines *lines, uint64_t address)
{
	const char *file = NULL;
	int number = 0;
	const struct unit_range *unit = line_find(lines, address, &file, &number);
	Dwarf_Die calls[MAX_NESTING];

	if (!unit)
		return;
	/* A probe's code has the line of its event's definition. Find where it was inlined. */
	for (unsigned int i =
		     lines->has_probes ? calls_find(lines, unit, address, calls, MAX_NESTING) : 0;
	     i--;) {
		if (is_inlined_probe(&calls[i]))
			call_line_find(unit->unit, &calls[i], &file, &number);
	}
	if (file)
		g_string_append_printf(place, " (%s:%d)", basename(file), number);
}
