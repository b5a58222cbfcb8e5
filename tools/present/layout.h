/* SPDX-License-Identifier: MIT */
/* What the text and the page have in common: the tables, and the words for each value. */
#ifndef WEFT_REPORT_LAYOUT_H
#define WEFT_REPORT_LAYOUT_H

#include <glib.h>

#include "daemon/base/wire.h"
#include "tools/align/align.h"

#define REPORT_FORMAT 1

#define DEFAULT_ROWS 12
#define MAX_COLUMNS 11

enum format {
	/* These three are set to the left, and the rest to the right. */
	FORMAT_TEXT,
	FORMAT_INDENTED, /* by the row's member "indent" */
	FORMAT_THREAD,
	FORMAT_NUMBER,
	FORMAT_DURATION,
	FORMAT_MOMENT,
	FORMAT_BYTES,
	FORMAT_CHANGE,
	FORMAT_PERCENT,
	FORMAT_KHZ,
	FORMAT_MILLICELSIUS,
};

struct column {
	const char *key, *title;
	enum format format;
	bool optional; /* shown only if it is more than 0 in some row */
};

enum shape {
	SHAPE_TABLE,
	SHAPE_WHOLE, /* a table with all its rows, whatever --top says */
	SHAPE_SPANS, /* a table, which the page follows with charts */
	SHAPE_TREE,
	SHAPE_ENDINGS,
	SHAPE_SENTENCES, /* each row has a "text" */
	SHAPE_DEADLOCKS,
	SHAPE_EXPLANATIONS,
	SHAPE_LATE_STARTS,
};

struct table {
	const char *key, *title;
	enum shape shape;
	struct column columns[MAX_COLUMNS];
};

/* In the order in which they are shown. An empty one ends them. */
extern const struct table report_tables[];

static inline size_t column_count(const struct table *table)
{
	size_t count = 0;

	while (count < MAX_COLUMNS && table->columns[count].key)
		count++;
	return count;
}

static inline json_int_t number_of(const json_t *row, const char *key)
{
	return json_integer_value(json_object_get(row, key));
}

/* Returns @table without the optional columns that its first @nr_rows rows do not need. */
struct table table_for_rows(const struct table *table, const json_t *rows, size_t nr_rows);

/* Whether the duration @key of @row is only a lower bound. */
bool is_lower_bound(const json_t *row, const char *key);

/* Whether it is known only as a range, as a time between two machines is. */
bool range_get(const json_t *row, const char *key, struct range *range);

/* These texts hold nothing that controls a terminal, and last until the command ends. */
const char *words(const char *format, ...) PRINTF_LIKE(1);
const char *words_of(const json_t *row, const char *key, enum format format);
const char *duration_words(double ns);
const char *bound_words(json_int_t ns); /* rounds down */
const char *party_words(const json_t *party); /* a thread, with its priority if it has one */
const char *frequency_words(double khz);
const char *share_words(json_int_t part, json_int_t whole);
const char *trace_words(const json_t *report);

/* Of a slow span or a late start. Those that it has no use for are "". */
const char *length_words(const json_t *row);
const char *place_words(const json_t *row);
const char *counter_words(const json_t *row);
const char *task_words(const json_t *row);
const char *caveat_words(const json_t *row);

/* Of a deadlock, and of one member of its cycle. */
const char *deadlock_words(const json_t *deadlock);
const char *wait_words(const json_t *wait);

/* outline.c: the lines of an explanation. Those beneath a subtotal have an "indent" of 1. */
json_t *causes_outline(const json_t *row);

/*
 * chains.c: the paragraphs that follow the causes of one of @rows. Each has a "title". It may have
 * "lines" about spans, a "link" whose causes are to be shown, and "is_inversion".
 */
json_t *chain_outline(const json_t *row, const json_t *rows);

/* endings.c: the lines of a member of "endings". Each has a "text" and an "indent". */
json_t *ending_outline(const json_t *ending, size_t nr_threads);

/* These are of its threads, of its CPUs, and of anything in it that has a duration. */
const char *state_words(const json_t *thread);
const char *interrupts_words(const json_t *cpu);
const char *lasted_words(const json_t *row);

/* The rows that show the @nr_paths heaviest paths of the call tree. */
json_t *tree_outline(const json_t *tree, size_t nr_paths, size_t *nr_left_out);

/* code.c: these show the code of a line from causes_outline(), if it has much of @whole_ns. */
void code_print(const json_t *line, json_int_t whole_ns, int indent);
void code_write(FILE *out, const json_t *line, json_int_t whole_ns); /* as a row of a table */

/* flames.c: the style is for these graphs, and for code_write(). */
extern const char flames_style[];
void flames_write(FILE *out, const json_t *flames);

/* print.c */
void table_print(const struct table *table, const json_t *rows, size_t nr_rows);
void notes_print(const json_t *notes);
void report_print_section(const json_t *report, const char *key, size_t nr_rows);
void report_print(const json_t *report, size_t nr_rows, bool is_brief);

/* page.c */
void page_write(FILE *out, const json_t *report, size_t nr_rows);

/* chart.c */
void markup_print(FILE *out, const char *format, ...) PRINTF_LIKE(2); /* escapes each argument */
void histogram_draw(FILE *out, const json_t *span);
void over_time_draw(FILE *out, const json_t *span);
void timeline_draw(FILE *out, const json_t *row, json_int_t whole_ns);

#endif
