/* SPDX-License-Identifier: MIT */
/* What is kept for each name of span, and the parts that fill it in. */
#ifndef WEFT_REPORT_SPAN_STATS_H
#define WEFT_REPORT_SPAN_STATS_H

#include "tools/read/field.h"
#include "tools/report/span-counters.h"

#define MIN_PERIOD_NS 50000

/* No interval that is shorter than this is within a tenth of a period. */
#define SHORT_INTERVAL_NS 45000

/* A long span, or a long interval between two starts. */
struct outlier {
	int64_t begin_ns, end_ns;
	const struct thread *thread, *first_thread;
	enum span_outcome outcome;
	bool lost, is_task;
	struct range range; /* of a span that crossed machines; or zeroes */
	int64_t weight_ns; /* by which it is ranked */
	GArray *segments;
	struct code_excerpt *code; /* or NULL */
	GPtrArray *links; /* or NULL */

	/* Only a span has these. Most outliers are never shown, so their symbols have no lines yet.
	 */
	GString *fields;
	struct named_addresses symbols;
	struct rises *rises; /* or NULL */
};

/* The intervals between the starts of a span, each within one process. */
struct rhythm {
	struct histogram intervals;
	const struct process *process; /* of the latest start */
	int64_t last_ns; /* of that start, or 0 */
	GHashTable *last_by_process; /* the same for the other processes; or NULL */
	double squares, centre_ns; /* the first is of the intervals' distances from the second */
	uint64_t nr_reviewed; /* the intervals at the latest look at the next member */
	uint64_t nr_folded; /* of the short intervals, those that the above have */
	uint64_t short_ns, short_squares; /* sums for the others */
	bool is_irregular; /* as far as was seen; its intervals are then not worth explaining */
	GArray *latest; /* of outliers, the longest first */
};

struct stats {
	const struct span_label *label;
	struct histogram durations;
	double total_ns, self_ns;
	double early_ns; /* what spans with no beginning will add to the total */
	bool lacks_total; /* it is only a lower bound */
	bool lacks_self;
	const struct event_type *plain_type; /* spans that begin with it need only be summed */
	int64_t least_slow_ns; /* a shorter span cannot be among the slowest */
	struct rhythm rhythm;
	struct over_time *over_time; /* or NULL */
	uint64_t nr_unpaired, nr_near_loss, nr_unwound;
	GArray *bounds; /* of the open spans; or NULL */
	GArray *ranges; /* of all its spans, if they have keys and may cross machines; or NULL */
	GArray *slowest; /* of outliers, the longest first */
	GArray *counters;
	json_t *row; /* in the report */
	json_t *counts; /* of all such spans, if --slower-than has kept only some; or NULL */
};

/* kept-spans.c: with --slower-than, only a span that is at least this long is slow. */
int64_t kept_least_slow_ns(const struct analysis *analysis);

/* Puts the counts of all spans in place of those of the kept ones. */
void kept_counts_take(struct analysis *analysis,
		      struct stats *(*stats_new)(struct span_label *label));
void kept_row_amend(const struct stats *stats, json_t *row);

/* outliers.c */
GArray *outliers_new(void);
guint outliers_room(const struct analysis *analysis);

/* Returns its entry if that time is among the longest so far, and otherwise NULL. */
struct outlier *outlier_add(struct analysis *analysis, GArray *outliers, struct task *task,
			    int64_t begin_ns, int64_t end_ns);

/* The same for one of @room outliers that are ranked by @weight_ns. */
struct outlier *outlier_rank(struct analysis *analysis, GArray *outliers, guint room,
			     struct task *task, struct period period, int64_t weight_ns);

/* Keeps the fields of the span. @end may be NULL. */
void outlier_keep_fields(struct analysis *analysis, struct outlier *outlier,
			 const struct span *span, const struct event *end);

/* Explains the outlier from @begin_ns on. */
json_t *outlier_describe(struct analysis *analysis, const char *name, const struct outlier *outlier,
			 int64_t begin_ns);

static inline int64_t outlier_ns(const struct outlier *outlier)
{
	return outlier->end_ns - outlier->begin_ns;
}

/* periods.c */
void rhythm_add_any(struct analysis *analysis, struct stats *stats, const struct span *span);
void period_describe(struct analysis *analysis, struct stats *stats, json_t *periodic,
		     json_t *late);

ALWAYS_INLINE void rhythm_add_short(struct rhythm *rhythm, int64_t ns)
{
	rhythm->short_ns += (uint64_t)ns;
	rhythm->short_squares += (uint64_t)(ns * ns);
	histogram_add_short(&rhythm->intervals, ns);
}

/* Takes the start of a span. In a large trace, most follow closely on the one before. */
ALWAYS_INLINE void rhythm_add(struct analysis *analysis, struct stats *stats,
			      const struct span *span)
{
	struct rhythm *rhythm = &stats->rhythm;
	const struct event_type *type = span->begin.type;
	int64_t ns = span->begin_ns - rhythm->last_ns;

	if (unlikely((uint64_t)ns - 1 >= SHORT_INTERVAL_NS - 1 ||
		     rhythm->process != span->thread->process ||
		     machine_was_blind(type->machine, type->kernel, rhythm->last_ns) ||
		     !rhythm->last_ns)) {
		rhythm_add_any(analysis, stats, span);
		return;
	}
	rhythm->last_ns = span->begin_ns;
	rhythm_add_short(rhythm, ns);
}

/* over-time.c: @over_time starts as NULL. @at_ns counts from the trace's first event. */
void over_time_add(struct over_time **over_time, int64_t at_ns, int64_t duration_ns);
json_t *over_time_describe(const struct over_time *over_time);

#endif
