// SPDX-License-Identifier: MIT
#include "tools/deadline/rows.h"

#include "daemon/base/nearest.h"
#include "tools/cli/text.h"
#include "tools/deadline/judge.h"
#include "tools/deadline/watch.h"
#include "tools/present/layout.h"

/* A histogram's durations are within this part of the true ones. */
#define BUCKET_FRACTION 50

struct tables {
	struct analysis *analysis;
	json_t *deadlines, *groups, *misses, *longest, *late;
};

/* The misses of one row that have one cause. */
struct group {
	json_t *row;
	const struct miss *worst;
};

static json_t *miss_describe(const struct analysis *analysis, const char *name,
			     const struct outlier *span)
{
	g_autoptr(GString) fields = g_string_new("");
	bool is_open = span->outcome != SPAN_FINISHED;

	symbols_insert(fields, span->fields->str, &span->symbols);
	return json_pack("{so so sI sI so sb ss* so* so*}", "name", wire_text(name), "thread",
			 thread_describe(span->thread), "at_ns",
			 (json_int_t)(span->begin_ns - events_origin_ns(&analysis->events)),
			 "duration_ns", (json_int_t)outlier_ns(span), "fields",
			 wire_text(fields->str), "lost", span->lost, "open",
			 !is_open		    ? NULL :
			 span->outcome == SPAN_OPEN ? "end" :
						      "begin",
			 "at_least", is_open ? json_pack("[s]", "duration") : NULL,
			 "as_seen_by_thread",
			 span->is_task || span->first_thread != span->thread ? json_true() : NULL);
}

static void group_finish(const struct tables *tables, const struct watch *watch, const char *name,
			 const struct group *group)
{
	const struct outlier *worst = &group->worst->span;

	json_object_set_new(group->row, "max_ns", json_integer(outlier_ns(worst)));
	if (worst->range.most_ns)
		range_describe(group->row, "max_ns", worst->range);
	if (worst->outcome != SPAN_FINISHED)
		json_object_set_new(group->row, "at_least", json_pack("[s]", "max"));
	json_array_append_new(tables->groups, group->row);
	for (guint i = 0; i < watch->longest->len; i++) {
		const struct outlier *whole = &g_array_index(watch->longest, struct outlier, i);

		if (whole->begin_ns != worst->begin_ns || whole->end_ns != worst->end_ns ||
		    whole->thread != worst->thread)
			continue;
		json_array_append_new(tables->longest, outlier_describe(tables->analysis, name,
									whole, whole->begin_ns));
		return;
	}
}

/* Counts them in @summary. The row's deadline may have turned out longer than it was thought. */
static void misses_describe(const struct tables *tables, const struct watch *watch,
			    const char *name, int64_t deadline_ns, json_t *summary)
{
	g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, free, g_free);
	GHashTableIter walk;
	void *value;

	for (guint i = 0; i < watch->misses->len; i++) {
		const struct miss *miss = &g_array_index(watch->misses, struct miss, i);
		int64_t over_ns = outlier_ns(&miss->span) - deadline_ns;
		AUTO_FREE char *cause = NULL;
		struct group *group;
		json_t *row;

		if (over_ns <= 0) {
			count_add(summary, miss->span.outcome == SPAN_FINISHED ? "met" : "untimed",
				  1);
			continue;
		}
		count_add(summary, "missed", 1);
		row = miss_describe(tables->analysis, name, &miss->span);
		if (miss->span.range.most_ns)
			range_describe(row, "duration_ns", miss->span.range);
		cause = blame_describe(tables->analysis, &watch->usual, &miss->span, over_ns, row);
		json_object_set_new(row, "group", wire_text(cause));
		json_array_append_new(tables->misses, row);
		group = g_hash_table_lookup(groups, cause);
		if (!group) {
			group = g_new0(struct group, 1);
			group->row = json_pack("{so so}", "cause", wire_text(cause), "name",
					       wire_text(name));
			g_hash_table_insert(groups, g_steal_pointer(&cause), group);
		}
		count_add(group->row, "count", 1);
		if (!group->worst || outlier_ns(&miss->span) > outlier_ns(&group->worst->span))
			group->worst = miss;
	}
	g_hash_table_iter_init(&walk, groups);
	while (g_hash_table_iter_next(&walk, NULL, &value))
		group_finish(tables, watch, name, value);
}

static int64_t period_find(const struct analysis *analysis, const json_t *name)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(analysis->report, "periodic"), i, row) {
		if (json_equal(json_object_get(row, "name"), name))
			return number_of(row, "period_ns");
	}
	return 0;
}

/* A start is due one period after the start before it, if that one was on the beat. */
static void late_starts_describe(const struct tables *tables, const struct watch *watch,
				 const char *name, int64_t deadline_ns, json_t *summary)
{
	int64_t period_ns = period_find(tables->analysis, json_object_get(summary, "name"));

	for (guint i = 0; period_ns && i < watch->late_starts->len; i++) {
		const struct miss *miss = &g_array_index(watch->late_starts, struct miss, i);
		struct outlier wait = { .begin_ns = miss->previous_begin_ns + period_ns,
					.end_ns = miss->span.begin_ns,
					.thread = miss->span.thread };
		int64_t over_ns = miss->span.end_ns - wait.begin_ns - deadline_ns;
		g_autoptr(GArray) segments = NULL, sums = NULL;
		json_t *row;

		if (over_ns <= 0 || wait.begin_ns < miss->previous_end_ns ||
		    outlier_ns(&wait) <= period_ns / 10 ||
		    (miss->previous_interval_ns + period_ns / 10) % period_ns > period_ns / 5)
			continue;
		segments = history_window(&(struct history){ .segments = miss->before },
					  wait.begin_ns, wait.end_ns);
		wait.segments = sums = segments_sum(segments);
		row = miss_describe(tables->analysis, name, &miss->span);
		count_add(row, "late_ns", (uint64_t)outlier_ns(&wait));
		/* A span that starts on time has none of this wait. */
		free(blame_describe(tables->analysis, &(struct usual){ .count = 1 }, &wait, over_ns,
				    row));
		json_array_append_new(tables->late, row);
		count_add(summary, "started_late", 1);
	}
}

/* --slower-than has counted the spans that it did not keep, by their durations. */
static void unlisted_count(const struct analysis *analysis, struct stats *stats,
			   int64_t deadline_ns, json_t *summary)
{
	uint64_t nr_over = MAX(histogram_count_above(&stats->durations,
						     deadline_ns + deadline_ns / BUCKET_FRACTION),
			       1);

	if (!stats->durations.count || stats->durations.most_ns <= deadline_ns) {
		json_object_set(summary, "met", json_object_get(stats->row, "finished"));
		return;
	}
	if (deadline_ns < kept_least_slow_ns(analysis))
		nr_over = MAX(nr_over, json_count(stats->counts, "slow"));
	json_object_set_new(summary, "met", json_null());
	if (nr_over > json_count(summary, "missed"))
		count_add(summary, "unlisted", nr_over - json_count(summary, "missed"));
}

static json_t *label_describe(const struct tables *tables, const struct span_label *label,
			      int64_t deadline_ns)
{
	const struct analysis *analysis = tables->analysis;
	const struct watch *watch =
		analysis->watches ? g_hash_table_lookup(analysis->watches, label) : NULL;
	bool is_watched = watch && watch->deadline_ns && watch->deadline_ns <= deadline_ns;
	struct stats *stats = label->data;
	json_t *row = json_pack("{so sI sI si si sI si sO}", "name", wire_text(label->name),
				"deadline_ns", (json_int_t)deadline_ns, "met",
				(json_int_t)(is_watched ? watch->nr_met : 0), "missed", 0,
				"unlisted", 0, "untimed",
				(json_int_t)(is_watched ? watch->nr_untimed : stats->nr_unpaired),
				"started_late", 0, "max_ns", json_object_get(stats->row, "max_ns"));
	struct range longest;

	if (range_get(stats->row, "max_ns", &longest))
		range_describe(row, "max_ns", longest);
	if (is_lower_bound(stats->row, "max_ns"))
		json_object_set_new(row, "at_least", json_pack("[s]", "max"));
	if (is_watched) {
		misses_describe(tables, watch, label->name, deadline_ns, row);
		late_starts_describe(tables, watch, label->name, deadline_ns, row);
	}
	if (stats->counts || !is_watched)
		unlisted_count(analysis, stats, deadline_ns, row);
	return row;
}

static bool row_missed(const json_t *row)
{
	return json_count(row, "missed") || json_count(row, "unlisted");
}

bool deadlines_were_missed(const json_t *report)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(report, "deadlines"), i, row) {
		if (row_missed(row))
			return true;
	}
	return false;
}

static bool label_has_row(const struct span_label *label)
{
	return label->data && ((const struct stats *)label->data)->row;
}

static int fail_no_span(const struct analysis *analysis, const char *name, struct error *error)
{
	const GPtrArray *labels = analysis->spans.labels;
	const char *where = analysis->options.pids || analysis->events.window.is_placed ?
				    "the part of the trace that the flags select" :
				    "the trace";
	struct nearest nearest = { .wanted = name };
	AUTO_FREE char *shown = text_escape(name), *other = NULL;

	for (guint i = 0; i < labels->len; i++) {
		if (label_has_row(labels->pdata[i]))
			nearest_consider(((struct span_label *)labels->pdata[i])->name, &nearest);
	}
	if (!nearest.count)
		return fail(
			error,
			"%s has no spans to hold to --deadline.\n"
			"      Record a function with --call, or pair two events with --span A,B.",
			where);
	other = text_escape(nearest.names[0]);
	return fail(error, "%s has no span \"%s\" to hold to --deadline. Did you mean \"%s\"?",
		    where, shown, other);
}

/* Whether a span that the trace lacks may have missed the deadline, and nothing counted it. */
static bool is_sieved_out(const struct analysis *analysis, const struct span_label *label,
			  int64_t deadline_ns)
{
	return analysis->events.kept.is_sieved && !((struct stats *)label->data)->counts &&
	       (!analysis->events.kept.facts || label->is_function || label->long_name ||
		deadline_ns + 1 < kept_least_slow_ns(analysis));
}

/* A deadline under which nothing was measured must not pass for one that was met. */
static int deadline_describe(const struct tables *tables, const json_t *deadline,
			     struct error *error)
{
	const struct analysis *analysis = tables->analysis;
	const json_t *span = json_object_get(deadline, "span");
	AUTO_FREE char *name = span ? wire_bytes(span) : NULL;
	AUTO_FREE char *shown = text_escape(name ? name : "");
	int64_t deadline_ns = number_of(deadline, "ns");
	bool has_name = false, has_row = false, has_verdict = false, is_partial = false;

	for (guint i = 0; i < analysis->spans.labels->len; i++) {
		const struct span_label *label = analysis->spans.labels->pdata[i];
		json_t *row;

		if (!label_has_row(label))
			continue;
		has_name |= !name || (label->whole && !strcmp(label->whole->name, name));
		if (deadline_find(analysis->options.deadlines, label) != deadline)
			continue;
		row = label_describe(tables, label, deadline_ns);
		json_array_append_new(tables->deadlines, row);
		has_row = true;
		is_partial |= is_sieved_out(analysis, label, deadline_ns);
		has_verdict |= row_missed(row) || (json_count(row, "met") &&
						   !is_sieved_out(analysis, label, deadline_ns));
	}
	if (!has_row)
		return has_name ? 0 : fail_no_span(analysis, name ? name : "", error);
	if (has_verdict)
		return 0;
	if (is_partial)
		return fail(
			error,
			"--slower-than has left out spans that may have missed the deadline of %s.\n"
			"      Report with no --begin, --end, --pid or --by, or record with no --slower-than.",
			duration_words((double)deadline_ns));
	return fail(
		error,
		"no span%s%s%s has both its ends in the trace, so none can be held to --deadline.\n"
		"      \"weft report\" with no --deadline says why.",
		name ? " \"" : "", shown, name ? "\"" : "");
}

static int time_compare(const void *first, const void *second)
{
	json_int_t a = number_of(*(json_t *const *)first, "at_ns");
	json_int_t b = number_of(*(json_t *const *)second, "at_ns");

	return (a > b) - (a < b);
}

/* Takes over @rows. */
static void rows_add_in_time(struct analysis *analysis, const char *key, json_t *rows)
{
	g_autoptr(GPtrArray) items = g_ptr_array_new();
	json_t *sorted = json_array(), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		g_ptr_array_add(items, row);
	g_ptr_array_sort(items, time_compare);
	for (i = 0; i < items->len; i++)
		json_array_append(sorted, items->pdata[i]);
	json_object_set_new(analysis->report, key, sorted);
	json_decref(rows);
}

static void note_add(struct analysis *analysis, const char *code, const char *text)
{
	json_array_append_new(json_object_get(analysis->report, "notes"),
			      json_pack("{ss ss}", "code", code, "text", text));
}

static void notes_add(struct analysis *analysis)
{
	bool has_unlisted = false;
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(analysis->report, "deadlines"), i, row)
		has_unlisted |= json_count(row, "unlisted") != 0;
	if (has_unlisted && analysis->events.kept.is_sieved)
		note_add(
			analysis, "misses-unlisted",
			"Some misses were counted and not kept, and their number is a lower bound. To list "
			"all, record with --slower-than at the deadline, and with enough room in --keep.");
	if (analysis->events.nr_losses)
		note_add(
			analysis, "misses-lost",
			"Events are missing, so more spans may have missed a deadline than are listed.");
}

int deadlines_report(struct analysis *analysis, struct error *error)
{
	const struct tables tables = { analysis,     json_array(), json_array(),
				       json_array(), json_array(), json_array() };
	json_t *deadline;
	int err = 0;
	size_t i;

	json_array_foreach(analysis->options.deadlines, i, deadline)
		err = err ? err : deadline_describe(&tables, deadline, error);
	report_add_rows(analysis, "deadlines", tables.deadlines, "missed");
	report_add_rows(analysis, "miss_causes", tables.groups, "count");
	rows_add_in_time(analysis, "misses", tables.misses);
	report_add_rows(analysis, "worst_misses", tables.longest, "duration_ns");
	rows_add_in_time(analysis, "late_ends", tables.late);
	notes_add(analysis);
	return err;
}
