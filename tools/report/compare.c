// SPDX-License-Identifier: MIT
#include "tools/report/compare.h"

#include <math.h>

#include "tools/report/analysis.h"
#include "tools/report/layout.h"

static json_t *spans_by_name(const json_t *report)
{
	json_t *by_name = json_object(), *span;
	size_t i;

	json_array_foreach(json_object_get(report, "spans"), i, span)
		json_object_set(by_name, json_string_value(json_object_get(span, "name")), span);
	return by_name;
}

static json_t *span_compare(const char *name, const json_t *old, const json_t *new,
			    const struct threshold *threshold)
{
	AUTO_FREE char *key = format_text("%s_ns", threshold->metric);
	double old_ns = (double)number_of(old, key), more_ns = (double)number_of(new, key) - old_ns;
	double percent = 100 * more_ns / MAX(old_ns, 1);
	const char *verdict = !old ? "new" : !new ? "gone" : "";

	if (old && new && threshold->given &&
	    fabs(percent) > threshold->percent &&fabs(more_ns) > (double)threshold->ns)
		verdict = more_ns > 0 ? "slower" : "faster";
	return json_pack("{ss sO? sO? sO? sO? so? ss}", "name", name, "old_count",
			 json_object_get(old, "count"), "new_count", json_object_get(new, "count"),
			 "old_ns", json_object_get(old, key), "new_ns", json_object_get(new, key),
			 "change_percent", old && new ? json_real(percent) : NULL, "verdict",
			 verdict);
}

/* Copies the notes which say that a report's figures may be wrong, or that it lacks spans. */
static void notes_carry(json_t *notes, const json_t *report)
{
	static const char *const carried[] = { "lost",		"gaps",	    "overlap",
					       "no-thread-ids", "no-event", "no-field",
					       "no-symbols",	"no-map",   NULL };
	json_t *note;
	size_t i;

	json_array_foreach(json_object_get(report, "notes"), i, note) {
		const char *code = words_of(note, "code", FORMAT_TEXT);

		if (g_strv_contains(carried, code))
			json_array_append_new(notes,
					      json_pack("{ss ss++}", "code", code, "text",
							words_of(json_object_get(report, "trace"),
								 "path", FORMAT_TEXT),
							": ", words_of(note, "text", FORMAT_TEXT)));
	}
}

static bool is_slower(const json_t *row)
{
	return !g_strcmp0(json_string_value(json_object_get(row, "verdict")), "slower");
}

json_t *compare_reports(const json_t *old, const json_t *new, const struct threshold *threshold,
			struct error *error)
{
	AUTO_JSON *olds = spans_by_name(old), *news = spans_by_name(new);
	AUTO_JSON *rows = json_array(), *notes = json_array();
	int nr_shared = 0, nr_slower = 0;
	const char *name;
	json_t *span;

	json_object_foreach(news, name, span) {
		json_t *row = span_compare(name, json_object_get(olds, name), span, threshold);

		nr_shared += json_object_get(olds, name) != NULL;
		json_array_insert_new(
			rows, is_slower(row) ? (size_t)nr_slower++ : json_array_size(rows), row);
	}
	json_object_foreach(olds, name, span) {
		if (!json_object_get(news, name))
			json_array_append_new(rows, span_compare(name, span, NULL, threshold));
	}
	if (!nr_shared) {
		fail(error,
		     "the two have no span in common: the old one has %zu, and the new one %zu.\n"
		     "      \"weft report\" lists those of each.",
		     json_object_size(olds), json_object_size(news));
		return NULL;
	}
	notes_carry(notes, old);
	notes_carry(notes, new);
	return json_pack("{si ss si sO sO}", "weft_comparison", REPORT_FORMAT, "metric",
			 threshold->metric, "slower", nr_slower, "spans", rows, "notes", notes);
}

void comparison_print(const json_t *comparison, size_t nr_rows)
{
	const char *metric = words_of(comparison, "metric", FORMAT_TEXT);
	AUTO_FREE char *old = format_text("old %s", metric);
	AUTO_FREE char *new = format_text("new %s", metric);
	size_t nr_slower = (size_t)number_of(comparison, "slower");
	const struct table table = { .columns = {
					     { "name", "span", FORMAT_TEXT },
					     { "old_count", "old count", FORMAT_NUMBER },
					     { "new_count", "new count", FORMAT_NUMBER },
					     { "old_ns", old, FORMAT_DURATION },
					     { "new_ns", new, FORMAT_DURATION },
					     { "change_percent", "change", FORMAT_CHANGE },
					     { "verdict", "", FORMAT_TEXT },
				     } };

	table_print(&table, json_object_get(comparison, "spans"), MAX(nr_rows, nr_slower));
	notes_print(json_object_get(comparison, "notes"));
	if (nr_slower)
		printf("\n%zu span%s slower by more than the threshold.\n", nr_slower,
		       nr_slower == 1 ? " is" : "s are");
}
