// SPDX-License-Identifier: MIT
#include "tools/present/compare.h"

#include <math.h>
#include <string.h>

#include "tools/present/layout.h"
#include "tools/present/matching.h"

/* One duration of a span's row. */
struct figure {
	bool known, at_least;
	json_int_t ns;
	bool is_range; /* it is then not known as one number */
	struct range range;
};

static struct figure figure_of(const json_t *span, const char *name)
{
	AUTO_FREE char *key = format_text("%s_ns", name);
	struct figure figure = { .at_least = is_lower_bound(span, key),
				 .ns = number_of(span, key) };

	figure.is_range = range_get(span, key, &figure.range);
	figure.known = !figure.is_range && json_is_integer(json_object_get(span, key));
	return figure;
}

/* The most that the figure may be, or the least. */
static struct figure limit_of(struct figure figure, bool is_most)
{
	if (!figure.is_range)
		return figure;
	return (struct figure){ .known = true,
				.at_least = figure.at_least,
				.ns = is_most ? figure.range.most_ns : figure.range.least_ns };
}

static double change_percent(struct figure old, struct figure new)
{
	return 100 * ((double)new.ns - (double)old.ns) / (double)MAX(old.ns, 1);
}

static bool passes(struct figure old, struct figure new, const struct threshold *threshold)
{
	return fabs(change_percent(old, new)) > threshold->percent &&
	       fabs((double)new.ns - (double)old.ns) > (double)threshold->ns;
}

/* A lower bound can show only that its own side is the longer one. */
static const char *verdict_of(struct figure old, struct figure new,
			      const struct threshold *threshold)
{
	if (!old.known || !new.known)
		return "unknown";
	if (!passes(old, new, threshold))
		return old.at_least || new.at_least ? "unknown" : "";
	if (new.ns > old.ns)
		return old.at_least ? "unknown" : "slower";
	return new.at_least ? "unknown" : "faster";
}

/* Ranges have a verdict only if all their values have that one. */
static const char *ranges_judge(struct figure old, struct figure new,
				const struct threshold *threshold)
{
	const char *best = verdict_of(limit_of(old, true), limit_of(new, false), threshold);
	const char *worst = verdict_of(limit_of(old, false), limit_of(new, true), threshold);

	return strcmp(best, worst) != 0 ? "unknown" : best;
}

/* One hang among many spans moves no median, so it is held against the longest old span. */
static const char *hang_judge(json_t *row, const json_t *old, const json_t *new,
			      const struct threshold *threshold)
{
	struct figure longest = limit_of(figure_of(old, "max"), true),
		      open = figure_of(new, "open_max");

	if (!open.known || !longest.known || open.ns <= longest.ns ||
	    !passes(longest, open, threshold))
		return NULL;
	json_object_set_new(row, "open_ns", json_integer(open.ns));
	return longest.at_least ? "unknown" : "slower";
}

static const char *row_judge(json_t *row, const json_t *old, const json_t *new,
			     const struct threshold *threshold)
{
	const char *verdict, *hang;

	if (!old || !new)
		return old ? "gone" : "new";
	if (!threshold->given)
		return "";
	verdict = ranges_judge(figure_of(old, threshold->metric), figure_of(new, threshold->metric),
			       threshold);
	hang = hang_judge(row, old, new, threshold);
	return hang && strcmp(verdict, "slower") != 0 ? hang : verdict;
}

static json_t *span_compare(const json_t *old, const json_t *new, const struct threshold *threshold)
{
	struct figure before = figure_of(old, threshold->metric);
	struct figure after = figure_of(new, threshold->metric);
	bool has_change = before.known && after.known && !before.at_least;
	json_t *row =
		json_pack("{sO sO? sO? so? so? so? so* so*}", "name",
			  json_object_get(new ? new : old, "name"), "old_count",
			  json_object_get(old, "count"), "new_count", json_object_get(new, "count"),
			  "old_ns", before.known ? json_integer(before.ns) : NULL, "new_ns",
			  after.known ? json_integer(after.ns) : NULL, "change_percent",
			  has_change ? json_real(change_percent(before, after)) : NULL,
			  "old_at_least", before.at_least ? json_true() : NULL, "new_at_least",
			  after.at_least ? json_true() : NULL);

	if (before.is_range)
		range_describe(row, "old_ns", before.range);
	if (after.is_range)
		range_describe(row, "new_ns", after.range);
	json_object_set_new(row, "verdict", json_string(row_judge(row, old, new, threshold)));
	return row;
}

/* Copies the notes which say that a report's figures leave something out. */
static void notes_carry(json_t *notes, const json_t *report)
{
	static const char *const carried[] = { "lost",
					       "gaps",
					       "overlap",
					       "no-thread-ids",
					       "no-event",
					       "no-field",
					       "no-symbols",
					       "no-map",
					       "unpaired",
					       "unsure",
					       "unaligned-spans",
					       "aligned",
					       "live",
					       "too-many-open",
					       "no-namespaces",
					       "no-pids",
					       "spans-near-loss",
					       "kept-only",
					       "kept-unfinished",
					       NULL };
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

static bool has_verdict(const json_t *row, const char *verdict)
{
	return !g_strcmp0(json_string_value(json_object_get(row, "verdict")), verdict);
}

/* The slower spans come first, and then those that may be slower. */
static json_t *rows_make(const json_t *pairs, const struct threshold *threshold, int *nr_slower)
{
	json_t *rows = json_array(), *pair;
	AUTO_JSON *unknown = json_array(), *others = json_array();
	size_t i;

	json_array_foreach(pairs, i, pair) {
		json_t *row = span_compare(json_object_get(pair, "old"),
					   json_object_get(pair, "new"), threshold);

		json_array_append_new(has_verdict(row, "slower")  ? rows :
				      has_verdict(row, "unknown") ? unknown :
								    others,
				      row);
	}
	*nr_slower = (int)json_array_size(rows);
	json_array_extend(rows, unknown);
	json_array_extend(rows, others);
	return rows;
}

json_t *compare_reports(const json_t *old, const json_t *new, const struct threshold *threshold,
			struct error *error)
{
	AUTO_JSON *pairs = spans_match(old, new);
	size_t nr_shared = 0, i;
	json_t *rows, *notes, *pair;
	int nr_slower;

	json_array_foreach(pairs, i, pair)
		nr_shared += json_object_get(pair, "old") && json_object_get(pair, "new");
	if (!nr_shared) {
		fail(error,
		     "the two have no span in common: the old one has %zu, and the new one %zu.\n"
		     "      \"weft report\" lists those of each.",
		     json_array_size(json_object_get(old, "spans")),
		     json_array_size(json_object_get(new, "spans")));
		return NULL;
	}
	rows = rows_make(pairs, threshold, &nr_slower);
	notes = json_array();
	notes_carry(notes, old);
	notes_carry(notes, new);
	if (!strcmp(threshold->metric, "total") && is_first_release(old) != is_first_release(new))
		json_array_append_new(
			notes,
			json_pack(
				"{ss ss}", "code", "old-totals", "text",
				"Weft 0.1.0 wrote one of the reports, so both totals count a recursive span at each of its levels."));
	return json_pack("{si ss si so so}", "weft_comparison", REPORT_FORMAT, "metric",
			 threshold->metric, "slower", nr_slower, "spans", rows, "notes", notes);
}

void comparison_print(const json_t *comparison, size_t nr_rows)
{
	const char *metric = words_of(comparison, "metric", FORMAT_TEXT);
	AUTO_FREE char *old = format_text("old %s", metric);
	AUTO_FREE char *new = format_text("new %s", metric);
	size_t nr_slower = (size_t)number_of(comparison, "slower"), nr_unknown = 0, i;
	json_t *rows = json_object_get(comparison, "spans"), *row;
	const struct table table = { .columns = {
					     { "name", "span", FORMAT_TEXT, false },
					     { "old_count", "old count", FORMAT_NUMBER, false },
					     { "new_count", "new count", FORMAT_NUMBER, false },
					     { "old_ns", old, FORMAT_DURATION, false },
					     { "new_ns", new, FORMAT_DURATION, false },
					     { "change_percent", "change", FORMAT_CHANGE, false },
					     { "open_ns", "open for", FORMAT_DURATION, true },
					     { "verdict", "", FORMAT_TEXT, false },
				     } };

	json_array_foreach(rows, i, row)
		nr_unknown += has_verdict(row, "unknown");
	table_print(&table, rows, MAX(nr_rows, nr_slower));
	notes_print(json_object_get(comparison, "notes"));
	if (nr_unknown)
		printf("\n%zu span%s cannot be judged: a figure is missing, or is only a lower bound or a range.\n",
		       nr_unknown, nr_unknown == 1 ? "" : "s");
	if (nr_slower)
		printf("\n%zu span%s slower by more than the threshold.\n", nr_slower,
		       nr_slower == 1 ? " is" : "s are");
}
