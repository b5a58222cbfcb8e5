// SPDX-License-Identifier: MIT
/* The report as text. */
#include <string.h>

#include "tools/present/layout.h"

/* A longer text pushes the rest of its own line aside, and not that of every line. */
#define MAX_WIDTH 60

static int width_of(const char *text)
{
	return (int)g_utf8_strlen(text, -1);
}

static void line_print(const struct table *table, const char *const *cells, const int *widths)
{
	g_autoptr(GString) line = g_string_new("");

	for (size_t i = 0; i < column_count(table); i++) {
		int padding = MAX(widths[i] - width_of(cells[i]), 0);
		bool left = table->columns[i].format <= FORMAT_THREAD;

		g_string_append_printf(line, "  %*s%s%*s", left ? 0 : padding, "", cells[i],
				       left ? padding : 0, "");
	}
	puts(g_strchomp(line->str));
}

static const char *cell_words(const json_t *row, const char *key, enum format format)
{
	g_autofree char *indented = NULL;

	if (format != FORMAT_INDENTED)
		return words_of(row, key, format);
	indented = g_strdup_printf("%*s%s", 2 * (int)number_of(row, "indent"), "",
				   words_of(row, key, format));
	return g_intern_string(indented);
}

/* The first line is the titles. */
static void cells_fill(const struct table *table, const json_t *rows, size_t line,
		       const char **cells)
{
	for (size_t i = 0; i < column_count(table); i++) {
		const struct column *column = &table->columns[i];

		cells[i] = line ? cell_words(json_array_get(rows, line - 1), column->key,
					     column->format) :
				  column->title;
	}
}

static void rest_print(size_t nr_left_out)
{
	if (nr_left_out)
		printf("  and %zu more, which --top shows\n", nr_left_out);
}

void table_print(const struct table *table, const json_t *rows, size_t nr_rows)
{
	const struct table needed = table_for_rows(table, rows, nr_rows);
	size_t nr_shown = MIN(json_array_size(rows), nr_rows);
	const char *cells[MAX_COLUMNS] = { NULL };
	int widths[MAX_COLUMNS] = { 0 };

	for (size_t line = 0; line <= nr_shown; line++) {
		cells_fill(&needed, rows, line, cells);
		for (size_t i = 0; i < column_count(&needed); i++)
			widths[i] = MAX(widths[i], MIN(width_of(cells[i]), MAX_WIDTH));
	}
	for (size_t line = 0; line <= nr_shown; line++) {
		cells_fill(&needed, rows, line, cells);
		line_print(&needed, cells, widths);
	}
	rest_print(json_array_size(rows) - nr_shown);
}

static void tree_print(const struct table *table, const json_t *tree, size_t nr_paths)
{
	size_t nr_left_out;
	AUTO_JSON *rows = tree_outline(tree, nr_paths, &nr_left_out);

	table_print(table, rows, SIZE_MAX);
	rest_print(nr_left_out);
}

static void deadlock_print(const json_t *deadlock)
{
	json_t *wait;
	size_t i;

	printf("  %s\n", deadlock_words(deadlock));
	json_array_foreach(json_object_get(deadlock, "cycle"), i, wait)
		printf("    %s\n", wait_words(wait));
}

static void opening_print(const json_t *ending, size_t nr_threads)
{
	AUTO_JSON *lines = ending_outline(ending, nr_threads);
	json_t *line;
	size_t i;

	json_array_foreach(lines, i, line) {
		const char *text = json_string_value(json_object_get(line, "text"));

		printf("%*s%s\n", *text ? 2 + 2 * (int)number_of(line, "indent") : 0, "", text);
	}
}

static void causes_print(const json_t *row, int indent)
{
	AUTO_JSON *causes = causes_outline(row);
	json_t *cause;
	int width = 0;
	size_t i;

	json_array_foreach(causes, i, cause)
		width = MAX(width, width_of(cell_words(cause, "text", FORMAT_INDENTED)));
	json_array_foreach(causes, i, cause) {
		const char *text = cell_words(cause, "text", FORMAT_INDENTED);
		const char *detail = words_of(cause, "detail", FORMAT_TEXT);

		printf("%*s%s%*s  %8s %4s%s%s\n", indent, "", text, width - width_of(text), "",
		       words_of(cause, "duration_ns", FORMAT_DURATION),
		       share_words(number_of(cause, "duration_ns"), number_of(row, "duration_ns")),
		       *detail ? "  " : "", detail);
		code_print(cause, number_of(row, "duration_ns"),
			   indent + 4 + 2 * (int)number_of(cause, "indent"));
	}
}

static void chain_print(const json_t *row, const json_t *rows)
{
	AUTO_JSON *paragraphs = chain_outline(row, rows);
	json_t *paragraph, *line;
	size_t i, j;

	json_array_foreach(paragraphs, i, paragraph) {
		printf("    %s\n", json_string_value(json_object_get(paragraph, "title")));
		json_array_foreach(json_object_get(paragraph, "lines"), j, line)
			printf("      %s\n", json_string_value(line));
		if (json_object_get(paragraph, "link"))
			causes_print(json_object_get(paragraph, "link"), 6);
	}
}

static void explanation_print(const json_t *row, const json_t *rows, bool late)
{
	const char *fields = words_of(row, "fields", FORMAT_TEXT);

	printf("  %s  %s%s%s%s%s\n", words_of(row, "name", FORMAT_TEXT), length_words(row),
	       late ? " late  due " : "  ", place_words(row), *fields ? "  " : "", fields);
	causes_print(row, 4);
	if (*counter_words(row))
		printf("    counted: %s\n", counter_words(row));
	if (*task_words(row))
		printf("    %s\n", task_words(row));
	if (*caveat_words(row))
		printf("    %s\n", caveat_words(row));
	chain_print(row, rows);
}

static void section_print(const struct table *table, const json_t *rows, size_t nr_rows)
{
	json_t *row;
	size_t i;

	printf("\n%s\n", table->title);
	if (table->shape == SHAPE_TREE) {
		tree_print(table, rows, nr_rows);
		return;
	}
	if (column_count(table)) {
		table_print(table, rows, table->shape == SHAPE_WHOLE ? SIZE_MAX : nr_rows);
		return;
	}
	json_array_foreach(rows, i, row) {
		if (table->shape == SHAPE_SENTENCES) {
			printf("  %s\n", words_of(row, "text", FORMAT_TEXT));
			continue;
		}
		fputs(i ? "\n" : "", stdout);
		if (table->shape == SHAPE_DEADLOCKS)
			deadlock_print(row);
		else if (table->shape == SHAPE_ENDINGS)
			opening_print(row, nr_rows);
		else
			explanation_print(row, rows, table->shape == SHAPE_LATE_STARTS);
	}
}

void report_print_section(const json_t *report, const char *key, size_t nr_rows)
{
	for (const struct table *table = report_tables; table->key; table++) {
		if (!strcmp(table->key, key) && json_array_size(json_object_get(report, key)))
			section_print(table, json_object_get(report, key), nr_rows);
	}
}

static void notes_print_but(const json_t *notes, const char *const *left_out)
{
	const char *title = "\nNotes\n";
	json_t *note;
	size_t i;

	json_array_foreach(notes, i, note) {
		if (g_strv_contains(left_out, words_of(note, "code", FORMAT_TEXT)))
			continue;
		printf("%s  %s\n", title, words_of(note, "text", FORMAT_TEXT));
		title = "";
	}
}

void notes_print(const json_t *notes)
{
	notes_print_but(notes, (const char *const[]){ NULL });
}

/* These sections tell of something other than what was slow, and why. */
static const char *const background[] = { "tree",    "periodic",   "late_starts", "counters",
					  "cpus",    "interrupts", "frequencies", "thermal_zones",
					  "cooling", "disks",	   "requests",	  "syscalls",
					  "wakeups", "events",	   NULL };

static bool is_same_span(const json_t *a, const json_t *b)
{
	static const char *const keys[] = { "name", "thread", "at_ns", "duration_ns" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (!json_equal(json_object_get(a, keys[i]), json_object_get(b, keys[i])))
			return false;
	}
	return true;
}

/* A slow span that has been explained as a miss is not explained again. */
static json_t *rows_to_print(const json_t *report, const char *key)
{
	json_t *all = json_object_get(report, key), *rows, *row, *miss;
	size_t i, j;

	if (strcmp(key, "slowest") != 0)
		return json_incref(all);
	rows = json_array();
	json_array_foreach(all, i, row) {
		bool is_told = false;

		json_array_foreach(json_object_get(report, "worst_misses"), j, miss)
			is_told |= is_same_span(row, miss);
		if (!is_told)
			json_array_append(rows, row);
	}
	return rows;
}

void report_print(const json_t *report, size_t nr_rows, bool is_brief)
{
	static const char *const hints[] = { "more", "no-locks", NULL }, *const none[] = { NULL };

	printf("%s: %s\n", words_of(json_object_get(report, "trace"), "path", FORMAT_TEXT),
	       trace_words(report));
	for (const struct table *table = report_tables; table->key; table++) {
		AUTO_JSON *rows = rows_to_print(report, table->key);

		if (json_array_size(rows) && !(is_brief && g_strv_contains(background, table->key)))
			section_print(table, rows, nr_rows);
	}
	notes_print_but(json_object_get(report, "notes"), is_brief ? hints : none);
}
