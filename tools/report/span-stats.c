// SPDX-License-Identifier: MIT
/*
 * For each name of span: durations, the rhythm of starts, and the worst of both with their causes.
 */
#include <math.h>

#include "tools/read/field.h"
#include "tools/report/span-counters.h"

#define DEFAULT_KEPT 3
#define DEFAULT_EXPLAINED 5

#define MIN_INTERVALS 7
#define MIN_PERIOD_NS 50000
#define LATE_FRACTION 10 /* a start is late by more than this part of the period */

/* A long span, or a long interval between two starts. */
struct outlier {
	int64_t begin_ns, end_ns;
	const struct thread *thread, *first_thread;
	bool lost;
	GArray *segments;

	/* Only a span has these. Most outliers are never shown, so their symbols have no lines yet.
	 */
	GString *fields;
	struct named_addresses symbols;
	struct rises *rises; /* or NULL */
};

struct stats {
	const struct span_label *label;
	struct histogram durations, intervals;
	uint64_t nr_near_loss;
	int64_t last_begin_ns;
	double squares, centre_ns; /* the first is of the intervals' distances from the second */
	bool is_irregular; /* as far as was seen; its intervals are then not worth explaining */
	GArray *slowest, *latest; /* of outliers, the longest first */
	int64_t least_slow_ns; /* a shorter span cannot be among the slowest */
	GArray *counters;
};

static int64_t outlier_ns(const struct outlier *outlier)
{
	return outlier->end_ns - outlier->begin_ns;
}

static void outlier_clear(void *item)
{
	struct outlier *outlier = item;

	g_array_unref(outlier->segments);
	if (!outlier->fields)
		return;
	g_string_free(outlier->fields, true);
	g_free(outlier->symbols.items);
	g_free(outlier->rises);
}

static GArray *outliers_new(void)
{
	GArray *outliers = g_array_new(false, false, sizeof(struct outlier));

	g_array_set_clear_func(outliers, outlier_clear);
	return outliers;
}

static guint outliers_room(const struct analysis *analysis)
{
	return analysis->options.nr_slowest ? analysis->options.nr_slowest : DEFAULT_KEPT;
}

/* Returns its entry if that time is among the longest so far, and otherwise NULL. */
static struct outlier *outlier_add(struct analysis *analysis, GArray *outliers, struct task *task,
				   int64_t begin_ns, int64_t end_ns)
{
	guint room = outliers_room(analysis), rank = outliers->len;
	struct outlier added;

	while (rank &&
	       outlier_ns(&g_array_index(outliers, struct outlier, rank - 1)) < end_ns - begin_ns)
		rank--;
	if (rank == room)
		return NULL;
	/* If that was a while ago, the task may now be asleep, with its waker yet to be seen. */
	if (task->since_ns < end_ns)
		task_advance(analysis, task, analysis->events.last_ns);
	added = (struct outlier){ .begin_ns = begin_ns,
				  .end_ns = end_ns,
				  .thread = &task->base.thread,
				  .lost = analysis->lost_until_ns >= begin_ns,
				  .segments = history_window(&task->history, begin_ns, end_ns) };
	if (outliers->len == room)
		g_array_remove_index(outliers, room - 1);
	g_array_insert_val(outliers, rank, added);
	return &g_array_index(outliers, struct outlier, rank);
}

/* The period, or 0. A loop that never rests is regular too, but it cannot be late. */
static int64_t period_find(struct stats *stats)
{
	int64_t period_ns = histogram_percentile(&stats->intervals, 50);
	int64_t slack_ns = period_ns / LATE_FRACTION;

	if (stats->intervals.count < MIN_INTERVALS || period_ns < MIN_PERIOD_NS ||
	    histogram_percentile(&stats->intervals, 30) < period_ns - slack_ns ||
	    histogram_percentile(&stats->intervals, 70) > period_ns + slack_ns ||
	    histogram_percentile(&stats->durations, 50) > period_ns - slack_ns)
		return 0;
	return period_ns;
}

/* Moves the centre to the intervals' mean, so that the sum of squares stays small and exact. */
static void squares_centre(struct stats *stats)
{
	double count = (double)stats->intervals.count, mean_ns = stats->intervals.total_ns / count;

	stats->squares -= count * (mean_ns - stats->centre_ns) * (mean_ns - stats->centre_ns);
	stats->centre_ns = mean_ns;
}

static NOINLINE void rhythm_review(struct stats *stats)
{
	squares_centre(stats);
	if (stats->intervals.count < 64)
		return;
	stats->is_irregular = !period_find(stats);
	if (stats->is_irregular)
		g_array_set_size(stats->latest, 0);
}

static void interval_add(struct analysis *analysis, struct stats *stats, const struct span *span)
{
	int64_t ns = span->begin.time_ns - stats->last_begin_ns;

	stats->squares += ((double)ns - stats->centre_ns) * ((double)ns - stats->centre_ns);
	histogram_add(&stats->intervals, ns);
	if (unlikely(IS_POWER_OF_2(stats->intervals.count)))
		rhythm_review(stats);
	if (ns >= MIN_PERIOD_NS && !stats->is_irregular)
		outlier_add(analysis, stats->latest, task_of(span->thread), stats->last_begin_ns,
			    span->begin.time_ns);
}

static void fields_keep(struct analysis *analysis, struct outlier *outlier, const struct span *span,
			const struct event *end)
{
	struct field_style style = { .out = g_string_new(""),
				     .symbols = &outlier->symbols,
				     .maps = &analysis->maps,
				     .process = event_process(&span->begin) };
	enum meaning meaning = span->kind->pair ? MEANING_NONE : span->begin.type->meaning;
	struct field_ref payload = event_payload(&span->begin);

	/* A call's name says the rest already. */
	if (meaning == MEANING_FUNCTION_ENTRY)
		members_print(&style, payload, "", &span->begin.type->slots[0].member, 1);
	else if (meaning != MEANING_PYTHON_CALL)
		members_print(&style, event_payload(end),
			      members_print(&style, payload, "", NULL, 0) ? " -> " : "", NULL, 0);
	outlier->fields = style.out;
}

static void details_describe(const struct outlier *outlier, json_t *row)
{
	g_autoptr(GString) text = g_string_new("");

	symbols_insert(text, outlier->fields->str, &outlier->symbols);
	json_object_set_new(row, "fields", wire_text(text->str));
	rises_describe(outlier->rises ? outlier->rises : &(struct rises){ 0 }, row);
}

void stats_opened(struct span *span, void *data)
{
	span->mark = task_of(span->thread)->nr_faults;
	task_of(span->thread)->traced = true;
}

static NOINLINE struct stats *stats_new(struct span_label *label, int64_t begin_ns)
{
	struct stats *stats = g_new0(struct stats, 1);

	stats->label = label;
	stats->slowest = outliers_new();
	stats->latest = outliers_new();
	stats->last_begin_ns = begin_ns;
	return label->data = stats;
}

/* Adds up the span's counters, and keeps it if it is among the slowest. */
static NOINLINE void details_take(struct analysis *analysis, struct stats *stats,
				  const struct span *span, const struct event *end,
				  struct task *task)
{
	struct outlier *slow;
	struct rises rises;

	rises_measure(&rises, analysis, span, end, task);
	rises_total(&rises, &stats->counters);
	slow = outlier_add(analysis, stats->slowest, task, span->begin.time_ns, end->time_ns);
	if (slow) {
		slow->first_thread = span->thread;
		slow->rises = rises.count ? g_memdup2(&rises, sizeof(rises)) : NULL;
		fields_keep(analysis, slow, span, end);
	}
	if (stats->slowest->len == outliers_room(analysis))
		stats->least_slow_ns = outlier_ns(&g_array_index(stats->slowest, struct outlier,
								 stats->slowest->len - 1)) +
				       1;
}

void stats_closed(struct span *span, const struct event *end, struct thread *thread, void *data)
{
	struct analysis *analysis = data;
	struct span_label *label = end ? span_label(&analysis->spans, span, end) : NULL;
	int64_t begin_ns = span->begin.time_ns;
	struct stats *stats;

	if (!label)
		return;
	stats = likely(label->data) ? label->data : stats_new(label, begin_ns);
	/* Of spans that nest, the outer ends last and began first. */
	if (begin_ns > stats->last_begin_ns) {
		interval_add(analysis, stats, span);
		stats->last_begin_ns = begin_ns;
	}
	histogram_add(&stats->durations, end->time_ns - begin_ns);
	stats->nr_near_loss +=
		(span->begin.type->kernel ? analysis->lost_until_ns :
					    analysis->user_lost_until_ns) >= begin_ns;
	if (span_has_rises(analysis, span) || end->time_ns - begin_ns >= stats->least_slow_ns)
		details_take(analysis, stats, span, end, task_of(thread));
}

void stats_life_over(struct analysis *analysis, struct task *task)
{
	if (!analysis->lives)
		analysis->lives = outliers_new();
	if (task->traced && task->history.segments && !analysis->spans.kinds->len &&
	    analysis->events.declared_meanings[MEANING_SWITCH])
		outlier_add(analysis, analysis->lives, task, task->traced_ns,
			    analysis->events.last_ns);
}

/* Explains the outlier from @begin_ns on. */
static json_t *outlier_describe(const struct analysis *analysis, const char *name,
				const struct outlier *outlier, int64_t begin_ns)
{
	g_autoptr(GArray) segments = history_window(
		&(struct history){ .segments = outlier->segments }, begin_ns, outlier->end_ns);
	json_t *row = json_pack("{so so sI sI sb}", "name", wire_text(name), "thread",
				thread_describe(outlier->thread), "at_ns",
				(json_int_t)(begin_ns - events_origin_ns(&analysis->events)),
				"duration_ns", (json_int_t)(outlier->end_ns - begin_ns), "lost",
				outlier->lost);

	if (outlier->first_thread && outlier->first_thread != outlier->thread)
		json_object_set_new(row, "first_thread", thread_describe(outlier->first_thread));
	if (outlier->fields)
		details_describe(outlier, row);
	window_explain(segments, row);
	return row;
}

/* Each name's worst comes first, so that one slow name cannot crowd the others out. */
static void slowest_report(struct analysis *analysis, const GPtrArray *all)
{
	guint nr_listed = MIN(all->len, analysis->options.nr_rows);
	guint nr_asked = analysis->options.nr_slowest;
	json_t *rows = json_array();

	for (guint rank = 0; rank < (nr_asked ? nr_asked : DEFAULT_KEPT); rank++) {
		for (guint i = 0; i < nr_listed; i++) {
			const struct stats *stats = all->pdata[i];
			const struct outlier *slow;

			if (rank >= stats->slowest->len ||
			    (rank && !nr_asked && json_array_size(rows) >= DEFAULT_EXPLAINED))
				continue;
			slow = &g_array_index(stats->slowest, struct outlier, rank);
			json_array_append_new(rows, outlier_describe(analysis, stats->label->name,
								     slow, slow->begin_ns));
		}
	}
	report_add_rows(analysis, "slowest", rows, "duration_ns");
}

static void lives_report(struct analysis *analysis)
{
	json_t *rows = json_array();

	for (guint i = 0; i < analysis->threads.all->len; i++)
		stats_life_over(analysis, analysis->threads.all->pdata[i]);
	for (guint i = 0;
	     analysis->lives && !analysis->spans.kinds->len && i < analysis->lives->len; i++) {
		const struct outlier *life = &g_array_index(analysis->lives, struct outlier, i);

		json_array_append_new(
			rows, outlier_describe(analysis, life->thread->name, life, life->begin_ns));
	}
	report_add_rows(analysis, "lives", rows, "duration_ns");
}

static void period_describe(struct analysis *analysis, struct stats *stats, json_t *periodic,
			    json_t *late)
{
	struct histogram *intervals = &stats->intervals;
	int64_t period_ns = period_find(stats), limit_ns = period_ns + period_ns / LATE_FRACTION;
	guint nr_explained = MIN(MAX(analysis->options.nr_slowest, 1), stats->latest->len);

	if (!period_ns)
		return;
	squares_centre(stats);
	json_array_append_new(
		periodic,
		json_pack("{so sI sI sI sI sI sI}", "name", wire_text(stats->label->name),
			  "period_ns", (json_int_t)period_ns, "jitter_ns",
			  llround(sqrt(MAX(stats->squares, 0) / (double)intervals->count)),
			  "min_interval_ns", (json_int_t)intervals->least_ns, "max_interval_ns",
			  (json_int_t)intervals->most_ns, "late",
			  (json_int_t)histogram_count_above(intervals, limit_ns), "max_late_ns",
			  (json_int_t)(intervals->most_ns - period_ns)));
	for (guint i = 0; i < nr_explained; i++) {
		const struct outlier *gap = &g_array_index(stats->latest, struct outlier, i);

		if (outlier_ns(gap) > limit_ns &&
		    json_array_size(periodic) <= analysis->options.nr_rows)
			json_array_append_new(late,
					      outlier_describe(analysis, stats->label->name, gap,
							       gap->begin_ns + period_ns));
	}
}

static int total_compare(const void *first, const void *second)
{
	const struct stats *a = *(void *const *)first, *b = *(void *const *)second;

	return (a->durations.total_ns < b->durations.total_ns) -
	       (a->durations.total_ns > b->durations.total_ns);
}

void stats_report(struct analysis *analysis)
{
	json_t *spans = json_array(), *counters = json_array();
	json_t *periodic = json_array(), *late = json_array();
	g_autoptr(GPtrArray) all = g_ptr_array_new();

	for (guint i = 0; i < analysis->spans.labels->len; i++) {
		const struct span_label *label = analysis->spans.labels->pdata[i];

		if (label->data)
			g_ptr_array_add(all, label->data);
	}
	g_ptr_array_sort(all, total_compare);
	for (guint i = 0; i < all->len; i++) {
		struct stats *stats = all->pdata[i];
		json_t *row = histogram_describe(
			&stats->durations,
			json_pack("{so}", "name", wire_text(stats->label->name)));

		json_object_set_new(row, "near_loss",
				    json_integer((json_int_t)stats->nr_near_loss));
		if (i < analysis->options.nr_rows)
			json_object_set_new(row, "histogram", histogram_bins(&stats->durations));
		json_array_append_new(spans, row);
		totals_describe(stats->counters, stats->label->name, counters);
		period_describe(analysis, stats, periodic, late);
	}
	json_object_update_new(analysis->report, json_pack("{so so so}", "spans", spans, "counters",
							   counters, "periodic", periodic));
	slowest_report(analysis, all);
	lives_report(analysis);
	report_add_rows(analysis, "late_starts", late, "duration_ns");
}
