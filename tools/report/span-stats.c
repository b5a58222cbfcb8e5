// SPDX-License-Identifier: MIT
/* For each name of span: how many there were, how long they took, and which were the slowest. */
#include "tools/report/span-stats.h"

#include <math.h>

#include "tools/report/chain.h"
#include "daemon/base/wire.h"

#define DEFAULT_EXPLAINED 5

/* What is known of a span that lacks its beginning or its end. Each time is a lower bound. */
struct bound {
	int64_t begin_ns, duration_ns;
	int64_t own_ns; /* the part that the total does not have from other spans */
	int64_t self_ns; /* or -1 */
};

static NOINLINE struct stats *stats_new(struct span_label *label)
{
	struct stats *stats = g_new0(struct stats, 1);

	stats->label = label;
	stats->slowest = outliers_new();
	stats->rhythm.latest = outliers_new();
	return label->data = stats;
}

ALWAYS_INLINE struct stats *stats_of(const struct span *span)
{
	return likely(span->label->data) ? span->label->data : stats_new(span->label);
}

void stats_opened(struct span *span, void *data)
{
	struct analysis *analysis = data;
	struct task *task = task_of(span->thread);

	span->mark = task->nr_faults;
	if (unlikely(!task->traced))
		retention_admit(analysis, task);
	if (!task_is_chosen(analysis, task))
		return;
	if (likely(span->sort < SORT_TASK))
		tree_enter(&analysis->tree, span);
	/* A function that calls itself has not started anew. */
	if (likely(!span->is_provisional && !span->is_early) &&
	    !(span->below && span->below->label == span->label))
		rhythm_add(analysis, stats_of(span), span);
}

/* Keeps the span if it is among the slowest. Adds up its counters, if it has both its events. */
static NOINLINE void details_take(struct analysis *analysis, struct stats *stats,
				  const struct span *span, const struct event *end,
				  struct task *task)
{
	struct outlier *slow;
	struct rises rises;

	rises.count = 0;
	if (span->outcome == SPAN_FINISHED)
		rises_measure(&rises, span, end, task);
	rises_total(&rises, &stats->counters);
	if (span->end_ns - span->begin_ns < kept_least_slow_ns(analysis)) {
		stats->least_slow_ns = MAX(stats->least_slow_ns, kept_least_slow_ns(analysis));
		return;
	}
	slow = outlier_add(analysis, stats->slowest, task, span->begin_ns, span->end_ns);
	if (slow) {
		slow->first_thread = span->thread;
		slow->outcome = span->outcome;
		if (end && end->type->machine != span->thread->machine)
			slow->range = span_range(span, end);
		slow->is_task = span->is_task;
		slow->rises = rises.count ? g_memdup2(&rises, sizeof(rises)) : NULL;
		code_excerpt_set_span(slow->code, span);
		outlier_keep_fields(analysis, slow, span, end);
	}
	if (stats->slowest->len == outliers_room(analysis))
		stats->least_slow_ns = outlier_ns(&g_array_index(stats->slowest, struct outlier,
								 stats->slowest->len - 1)) +
				       1;
}

static NOINLINE void unfinished_take(struct analysis *analysis, struct stats *stats,
				     const struct span *span, const struct event *end,
				     struct task *task)
{
	int64_t ns = span->end_ns - span->begin_ns;
	struct bound bound = { span->begin_ns, ns, ns - span->inner_ns,
			       span->lacks_self ? -1 : span->self_ns };

	if (span->outcome == SPAN_UNPAIRED) {
		*(span->unpairing == UNPAIRED_UNWOUND ? &stats->nr_unwound : &stats->nr_unpaired) +=
			1;
		stats->nr_near_loss += span->unpairing == UNPAIRED_LOSS;
		return;
	}
	/* Any span of its name that has ended so far may have been inside one with no beginning. */
	if (span->lacks_beginning || span->is_early) {
		bound.own_ns -=
			llround(MIN(stats->total_ns + stats->early_ns, (double)bound.own_ns));
		stats->early_ns += (double)bound.own_ns;
	}
	if (!stats->bounds)
		stats->bounds = g_array_new(false, false, sizeof(bound));
	g_array_append_val(stats->bounds, bound);
	if (ns >= stats->least_slow_ns)
		details_take(analysis, stats, span, end, task);
}

static void range_add(struct stats *stats, struct range range)
{
	if (!stats->ranges)
		stats->ranges = g_array_new(false, false, sizeof(range));
	g_array_append_val(stats->ranges, range);
}

static NOINLINE void any_span_take(struct span *span, const struct event *end,
				   struct thread *thread, struct analysis *analysis)
{
	struct task *task = task_of(thread ? thread : &span->owner->thread);
	int64_t ns = span->end_ns - span->begin_ns;
	struct stats *stats;

	if (!task_is_chosen(analysis, task_of(span->thread)) && !task_is_chosen(analysis, task))
		return;
	stats = stats_of(span);
	tree_leave(span);
	if (unlikely(span->outcome != SPAN_FINISHED)) {
		unfinished_take(analysis, stats, span, end, task);
		return;
	}
	if (unlikely(span->is_provisional))
		rhythm_add(analysis, stats, span);
	histogram_add(&stats->durations, ns);
	if (span->sort == SORT_KEYED && span->thread->machine->has_others)
		range_add(stats, span_range(span, end));
	if (unlikely(span->lacks_stays)) {
		/* Any span of its name that has ended so far may have been inside it. */
		stats->total_ns = MAX(stats->total_ns, (double)ns);
		stats->lacks_total = true;
	} else {
		stats->total_ns += (double)(ns - span->inner_ns);
	}
	stats->self_ns += (double)span->self_ns;
	stats->lacks_self |= span->lacks_self;
	if (analysis->options.has_charts)
		over_time_add(&stats->over_time,
			      span->begin_ns - events_origin_ns(&analysis->events), ns);
	if (span_has_rises(span) || ns >= stats->least_slow_ns)
		details_take(analysis, stats, span, end, task);
	if (analysis_has_stacks(analysis))
		stacks_count_span(analysis, span, task);
	else if (!analysis->options.pids && !span_has_rises(span))
		stats->plain_type = span->begin.type;
}

/* Most spans of a large trace only add to the sums of their row and of their path. */
void stats_closed(struct span *span, const struct event *end, struct thread *thread, void *data)
{
	struct stats *stats = span->label->data;
	int64_t ns = span->end_ns - span->begin_ns;

	if (analysis_has_waits(data))
		citations_take(data, span, thread);
	if (unlikely(!span->is_whole || !stats || stats->plain_type != span->begin.type ||
		     ns >= stats->least_slow_ns || !span->node ||
		     (span->is_folded && !(span->below && span->below->node == span->node)) ||
		     span->folded_ns > span->stacked_ns)) {
		any_span_take(span, end, thread, data);
		return;
	}
	tree_leave_whole(span);
	stats->total_ns += (double)(ns - span->inner_ns);
	stats->self_ns += (double)span->self_ns;
	histogram_add(&stats->durations, ns);
	if (stats->over_time)
		over_time_add(&stats->over_time,
			      span->begin_ns - events_origin_ns(&((struct analysis *)data)->events),
			      ns);
}

/*
 * An open span that is longer than all that finished is the slowest for sure, so the figures take
 * it in. Nothing is known of where a shorter one would rank. Returns the longest.
 */
static int64_t bounds_admit(const struct analysis *analysis, struct stats *stats)
{
	int64_t finished_ns = stats->durations.count ? stats->durations.most_ns : -1, most_ns = 0;

	for (guint i = 0; i < stats->bounds->len; i++) {
		const struct bound *bound = &g_array_index(stats->bounds, struct bound, i);

		most_ns = MAX(most_ns, bound->duration_ns);
		if (bound->duration_ns <= finished_ns)
			continue;
		histogram_add(&stats->durations, bound->duration_ns);
		if (stats->ranges)
			range_add(stats, (struct range){ bound->duration_ns, bound->duration_ns });
		stats->total_ns += (double)MAX(bound->own_ns, 0);
		stats->self_ns += (double)bound->self_ns;
		stats->lacks_self |= bound->self_ns < 0;
		if (analysis->options.has_charts)
			over_time_add(&stats->over_time,
				      bound->begin_ns - events_origin_ns(&analysis->events),
				      bound->duration_ns);
	}
	/* What lay inside a span with no beginning is not known, so too much may be taken off. */
	stats->total_ns = MAX(stats->total_ns, (double)stats->durations.most_ns);
	return most_ns;
}

static json_t *function_describe(const struct span_label *label)
{
	const struct symbol *symbol = label->whole ? label->whole->symbol : label->symbol;

	if (!symbol)
		return NULL;
	return json_pack("{so so sI}", "symbol", wire_text(symbol->name), "binary",
			 wire_text(symbol_binary(symbol)), "offset",
			 (json_int_t)symbol_offset(symbol));
}

static json_t *stats_describe(const struct analysis *analysis, struct stats *stats)
{
	uint64_t nr_finished = stats->durations.count;
	json_t *open_max = stats->bounds ? json_integer(bounds_admit(analysis, stats)) : NULL;
	bool has_self = stats->durations.count && !stats->lacks_self;
	json_t *row = histogram_describe(&stats->durations,
					 json_pack("{so}", "name", wire_text(stats->label->name)));

	if (stats->durations.count)
		json_object_set_new(row, "total_ns", json_integer(llround(stats->total_ns)));
	json_object_update_new(row,
			       json_pack("{so? sI sI sI sI so* so*}", "self_ns",
					 has_self ? json_integer(llround(stats->self_ns)) : NULL,
					 "finished", (json_int_t)nr_finished, "open",
					 (json_int_t)(stats->bounds ? stats->bounds->len : 0),
					 "unpaired", (json_int_t)stats->nr_unpaired, "near_loss",
					 (json_int_t)stats->nr_near_loss, "open_max_ns", open_max,
					 "function", function_describe(stats->label)));
	json_object_set_new(row, "unwound", json_integer((json_int_t)stats->nr_unwound));
	histogram_mark_bounds(&stats->durations, nr_finished, row);
	if (stats->lacks_total && stats->durations.count == nr_finished)
		json_object_set_new(row, "at_least", json_pack("[s]", "total"));
	if (has_self && stats->durations.count > nr_finished)
		json_array_append_new(json_object_get(row, "at_least"), json_string("self"));
	return row;
}

/* Each name's worst comes first, so that one slow name cannot crowd the others out. */
static void slowest_report(struct analysis *analysis, const GPtrArray *all)
{
	guint nr_listed = MIN(all->len, analysis->options.nr_rows);
	json_t *rows = json_array();

	for (guint rank = 0; rank < outliers_room(analysis); rank++) {
		for (guint i = 0; i < nr_listed; i++) {
			const struct stats *stats = all->pdata[i];
			const struct outlier *slow;

			if (rank >= stats->slowest->len ||
			    (rank && !analysis->options.nr_slowest &&
			     json_array_size(rows) >= DEFAULT_EXPLAINED))
				continue;
			slow = &g_array_index(stats->slowest, struct outlier, rank);
			json_array_append_new(rows, outlier_describe(analysis, stats->label->name,
								     slow, slow->begin_ns));
		}
	}
	report_add_rows(analysis, "slowest", rows, "duration_ns");
}

static int total_compare(const void *first, const void *second)
{
	const struct stats *a = *(void *const *)first, *b = *(void *const *)second;

	return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

void stats_report(struct analysis *analysis)
{
	json_t *spans = json_array(), *counters = json_array();
	json_t *periodic = json_array(), *late = json_array();
	g_autoptr(GPtrArray) all = g_ptr_array_new();

	kept_counts_take(analysis, stats_new);
	for (guint i = 0; i < analysis->spans.labels->len; i++) {
		struct stats *stats = ((struct span_label *)analysis->spans.labels->pdata[i])->data;

		if (!stats || !(stats->durations.count || stats->bounds || stats->nr_unpaired ||
				stats->nr_unwound || json_count(stats->counts, "open")))
			continue;
		stats->row = stats_describe(analysis, stats);
		kept_row_amend(stats, stats->row);
		g_ptr_array_add(all, stats);
	}
	g_ptr_array_sort(all, total_compare);
	for (guint i = 0; i < all->len; i++) {
		struct stats *stats = all->pdata[i];

		if (i < analysis->options.nr_rows && stats->durations.count)
			json_object_set_new(stats->row, "histogram",
					    histogram_bins(&stats->durations));
		if (i < analysis->options.nr_rows && stats->over_time)
			json_object_set_new(stats->row, "over_time",
					    over_time_describe(stats->over_time));
		if (stats->ranges)
			ranges_amend_row(stats->row, stats->ranges);
		json_array_append_new(spans, stats->row);
		totals_describe(stats->counters, stats->label->name, counters);
		period_describe(analysis, stats, periodic, late);
	}
	json_object_update_new(
		analysis->report,
		json_pack("{so so so so}", "spans", spans, "tree",
			  tree_describe(&analysis->tree, analysis->options.has_all_paths),
			  "counters", counters, "periodic", periodic));
	slowest_report(analysis, all);
	report_add_rows(analysis, "late_starts", late, "duration_ns");
}
