// SPDX-License-Identifier: MIT
/* Finds the spans that start at regular intervals, and their starts that were late. */
#include <math.h>

#include "tools/report/span-stats.h"

#define MIN_INTERVALS 7
#define LATE_FRACTION 10 /* a start is late by more than this part of the period */

/* The period, or 0. A loop that never rests is regular too, but it cannot be late. */
static int64_t period_find(struct stats *stats)
{
	int64_t period_ns = histogram_percentile(&stats->rhythm.intervals, 50);
	int64_t slack_ns = period_ns / LATE_FRACTION;

	if (stats->rhythm.intervals.count < MIN_INTERVALS || period_ns < MIN_PERIOD_NS ||
	    !stats->durations.count ||
	    histogram_percentile(&stats->rhythm.intervals, 30) < period_ns - slack_ns ||
	    histogram_percentile(&stats->rhythm.intervals, 70) > period_ns + slack_ns ||
	    histogram_percentile(&stats->durations, 50) > period_ns - slack_ns)
		return 0;
	return period_ns;
}

/* Moves the centre to the intervals' mean, so that the sum of squares stays small and exact. */
static void squares_centre(struct stats *stats)
{
	struct rhythm *rhythm = &stats->rhythm;
	double nr_short = (double)(rhythm->intervals.nr_short - rhythm->nr_folded);
	double count = (double)rhythm->intervals.count, mean_ns;

	rhythm->squares +=
		(double)rhythm->short_squares +
		rhythm->centre_ns * (nr_short * rhythm->centre_ns - 2 * (double)rhythm->short_ns);
	rhythm->intervals.total_ns += (double)rhythm->short_ns;
	rhythm->nr_folded = rhythm->intervals.nr_short;
	rhythm->short_ns = rhythm->short_squares = 0;
	mean_ns = rhythm->intervals.total_ns / count;
	rhythm->squares -= count * (mean_ns - rhythm->centre_ns) * (mean_ns - rhythm->centre_ns);
	rhythm->centre_ns = mean_ns;
}

static NOINLINE void rhythm_review(struct stats *stats)
{
	squares_centre(stats);
	stats->rhythm.nr_reviewed = stats->rhythm.intervals.count;
	if (stats->rhythm.intervals.count < 64)
		return;
	stats->rhythm.is_irregular = !period_find(stats);
	if (stats->rhythm.is_irregular)
		g_array_set_size(stats->rhythm.latest, 0);
}

/* Each process has a rhythm of its own, so the time of the latest start is swapped for that one's.
 */
static NOINLINE void process_change(struct rhythm *rhythm, const struct process *process)
{
	int64_t *last_ns;

	if (rhythm->last_ns) {
		if (!rhythm->last_by_process)
			rhythm->last_by_process = g_hash_table_new(NULL, NULL);
		last_ns = g_hash_table_lookup(rhythm->last_by_process, rhythm->process);
		if (!last_ns) {
			last_ns = g_new(int64_t, 1);
			g_hash_table_insert(rhythm->last_by_process, (void *)rhythm->process,
					    last_ns);
		}
		*last_ns = rhythm->last_ns;
	}
	last_ns = rhythm->last_by_process ? g_hash_table_lookup(rhythm->last_by_process, process) :
					    NULL;
	rhythm->last_ns = last_ns ? *last_ns : 0;
	rhythm->process = process;
}

void rhythm_add_any(struct analysis *analysis, struct stats *stats, const struct span *span)
{
	struct rhythm *rhythm = &stats->rhythm;
	int64_t last_ns, ns;

	if (rhythm->process != span->thread->process)
		process_change(rhythm, span->thread->process);
	last_ns = rhythm->last_ns;
	ns = span->begin_ns - last_ns;
	if (ns <= 0)
		return;
	rhythm->last_ns = span->begin_ns;
	if (!last_ns || machine_was_blind(span->thread->machine, span->begin.type->kernel, last_ns))
		return;
	if (ns < SHORT_INTERVAL_NS) {
		rhythm_add_short(rhythm, ns);
		return;
	}
	rhythm->squares += ((double)ns - rhythm->centre_ns) * ((double)ns - rhythm->centre_ns);
	histogram_add(&rhythm->intervals, ns);
	if (rhythm->intervals.count >= 2 * rhythm->nr_reviewed)
		rhythm_review(stats);
	if (ns >= MIN_PERIOD_NS && !rhythm->is_irregular)
		outlier_add(analysis, rhythm->latest, task_of(span->thread), last_ns,
			    span->begin_ns);
}

void period_describe(struct analysis *analysis, struct stats *stats, json_t *periodic, json_t *late)
{
	struct histogram *intervals = &stats->rhythm.intervals;
	int64_t period_ns = period_find(stats), limit_ns = period_ns + period_ns / LATE_FRACTION;
	guint nr_explained = MIN(MAX(analysis->options.nr_slowest, 1), stats->rhythm.latest->len);

	if (!period_ns)
		return;
	squares_centre(stats);
	json_array_append_new(
		periodic,
		json_pack("{so sI sI sI sI sI sI}", "name", wire_text(stats->label->name),
			  "period_ns", (json_int_t)period_ns, "jitter_ns",
			  llround(sqrt(MAX(stats->rhythm.squares, 0) / (double)intervals->count)),
			  "min_interval_ns", (json_int_t)intervals->least_ns, "max_interval_ns",
			  (json_int_t)intervals->most_ns, "late",
			  (json_int_t)histogram_count_above(intervals, limit_ns), "max_late_ns",
			  (json_int_t)(intervals->most_ns - period_ns)));
	for (guint i = 0; i < nr_explained; i++) {
		const struct outlier *gap = &g_array_index(stats->rhythm.latest, struct outlier, i);

		if (outlier_ns(gap) > limit_ns &&
		    json_array_size(periodic) <= analysis->options.nr_rows)
			json_array_append_new(late,
					      outlier_describe(analysis, stats->label->name, gap,
							       gap->begin_ns + period_ns));
	}
}
