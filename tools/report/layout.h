/* SPDX-License-Identifier: MIT */
/* What the text and the page have in common: the tables, and the words for each value. */
#ifndef WEFT_REPORT_LAYOUT_H
#define WEFT_REPORT_LAYOUT_H

#include <glib.h>

#include "daemon/base/wire.h"

#define MAX_COLUMNS 8
#define MAX_CAUSES_SHOWN 8

enum format {
	/* These two are set to the left, and the rest to the right. */
	FORMAT_TEXT,
	FORMAT_THREAD,
	FORMAT_NUMBER,
	FORMAT_DURATION,
	FORMAT_MOMENT,
	FORMAT_BYTES,
	FORMAT_CHANGE,
};

struct column {
	const char *key, *title;
	enum format format;
};

struct table {
	const char *key, *title;
	struct column columns[MAX_COLUMNS]; /* none if its rows are explained at length */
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

/* These texts hold nothing that controls a terminal, and last until the command ends. */
const char *words_of(const json_t *row, const char *key, enum format format);
const char *duration_words(double ns);
const char *share_words(json_int_t part, json_int_t whole);
const char *trace_words(const json_t *report);

/*
 * Of a slow span or a late start: its thread and time; the counters that rose, or ""; a warning, or
 * "".
 */
const char *place_words(const json_t *row);
const char *counter_words(const json_t *row);
const char *caveat_words(const json_t *row);

/* Its causes, with the least of them as one. */
json_t *causes_shown(const json_t *row);

/* print.c */
void table_print(const struct table *table, const json_t *rows, size_t nr_rows);
void notes_print(const json_t *notes);
void report_print(const json_t *report, size_t nr_rows);

/* page.c */
void page_write(FILE *out, const json_t *report, size_t nr_rows);

/* chart.c */
void markup_print(FILE *out, const char *format, ...) PRINTF_LIKE(2); /* escapes each argument */
void histogram_draw(FILE *out, const json_t *span);
void timeline_draw(FILE *out, const json_t *row);

#endif
