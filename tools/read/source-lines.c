// SPDX-License-Identifier: MIT
#include "tools/read/source-lines.h"

#include <dwarf.h>
#include <string.h>

#include "daemon/base/util.h"

#define RANGE(units, index) (&g_array_index(units, struct unit_range, index))

struct unit_range {
	Dwarf_Die *unit;
	Dwarf_Addr bias, start, end;
	uint64_t reach; /* no range up to this one ends later */
};

struct source_lines {
	GArray *units; /* their ranges, by address */
	bool has_probes; /* the search for one goes through a whole unit */
};

static int range_compare(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

/* By way of the units, because clang leaves out the table of ranges that libdw would use. */
static GArray *units_read(Dwfl_Module *module)
{
	GArray *units = g_array_new(false, false, sizeof(struct unit_range));
	struct unit_range range = { 0 };
	Dwarf_Addr base, start, end;

	while ((range.unit = dwfl_module_nextcu(module, range.unit, &range.bias))) {
		for (ptrdiff_t at = 0;
		     (at = dwarf_ranges(range.unit, at, &base, &start, &end)) > 0;) {
			range.start = start + range.bias;
			range.end = end + range.bias;
			g_array_append_val(units, range);
		}
	}
	g_array_sort(units, range_compare);
	for (guint i = 0; i < units->len; i++)
		RANGE(units, i)->reach =
			MAX(RANGE(units, i)->end, i ? RANGE(units, i - 1)->reach : 0);
	return units;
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

	*lines = (struct source_lines){ units_read(module), module_has_probes(module) };
	return lines;
}

static bool is_inlined_probe(Dwarf_Die *scope)
{
	const char *name = dwarf_diename(scope);

	return dwarf_tag(scope) == DW_TAG_inlined_subroutine && name &&
	       (g_str_has_prefix(name, "weft_fire_") || g_str_has_prefix(name, "weft_leave_") ||
		g_str_has_prefix(name, "weft_finish_"));
}

/* A probe's code has the line of its event's definition. This finds where it was inlined. */
static void probe_line_find(Dwarf_Die *unit, Dwarf_Addr address, const char **file, int *number)
{
	AUTO_FREE Dwarf_Die *innermost = NULL;
	AUTO_FREE Dwarf_Die *scopes = NULL;
	Dwarf_Word file_index, line;
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	int count;

	if (dwarf_getscopes(unit, address, &innermost) <= 0 ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return;
	count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count; i++) {
		if (!is_inlined_probe(&scopes[i]) ||
		    dwarf_formudata(dwarf_attr(&scopes[i], DW_AT_call_file, &attribute),
				    &file_index) ||
		    dwarf_formudata(dwarf_attr(&scopes[i], DW_AT_call_line, &attribute), &line))
			continue;
		*file = dwarf_filesrc(files, file_index, NULL, NULL);
		*number = (int)line;
	}
}

void source_line_append(GString *place, const struct source_lines *lines, uint64_t address)
{
	const GArray *units = lines->units;
	guint low = 0;

	/* Several units may claim an inline function. The first of them has the copy that was kept.
	 */
	for (guint high = units->len; low < high;) {
		guint middle = low + (high - low) / 2;

		if (RANGE(units, middle)->reach <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < units->len && RANGE(units, low)->start <= address; low++) {
		const struct unit_range *range = RANGE(units, low);
		Dwarf_Line *line = address < range->end ?
					   dwarf_getsrc_die(range->unit, address - range->bias) :
					   NULL;
		const char *file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
		int number;

		if (!file || dwarf_lineno(line, &number))
			continue;
		if (lines->has_probes)
			probe_line_find(range->unit, address - range->bias, &file, &number);
		if (file)
			g_string_append_printf(place, " (%s:%d)", basename(file), number);
		return;
	}
}
