// SPDX-License-Identifier: MIT
/* A span that has met its deadline only adds to a few sums. */
#include "tools/deadline/judge.h"

#include "tools/deadline/watch.h"

#define MAX_EXPLAINED 256

/* A span is no measure for others if the trace leaves more than this part of it unexplained. */
#define UNKNOWN_FRACTION 10

#define NR_INTERVALS 7

/* The latest spans of a row in one thread. */
struct beat {
	int64_t begin_ns, end_ns;
	int64_t intervals_ns[NR_INTERVALS];
	uint64_t count;
	bool has_met;
};

static bool deadline_names(const json_t *deadline, const char *name)
{
	AUTO_JSON *text = wire_text(name);

	return json_equal(json_object_get(deadline, "span"), text);
}

const json_t *deadline_find(const json_t *deadlines, const struct span_label *label)
{
	const json_t *of_whole = NULL, *of_all = NULL, *deadline;
	size_t i;

	json_array_foreach(deadlines, i, deadline) {
		if (deadline_names(deadline, label->name))
			return deadline;
		if (label->whole && deadline_names(deadline, label->whole->name))
			of_whole = deadline;
		if (!json_object_get(deadline, "span"))
			of_all = deadline;
	}
	return of_whole ? of_whole : of_all;
}

/* At the end of the trace, a name may yet gain a file, as in "flush (log.c)", or a value's name. */
static bool may_name(const json_t *deadline, const struct span_label *label)
{
	const char *stem = (label->whole ? label->whole : label)->name;
	AUTO_FREE char *name = NULL;

	if (!json_object_get(deadline, "span"))
		return true;
	name = wire_bytes(json_object_get(deadline, "span"));
	if (!strncmp(name, stem, strcspn(stem, " ") + 1))
		return true;
	return g_str_has_prefix(name, stem) && strchr(" [", name[strlen(stem)]);
}

static struct watch *watch_get(struct analysis *analysis, const struct span_label *label)
{
	struct watch *watch;
	json_t *deadline;
	size_t i;

	if (!analysis->watches)
		analysis->watches = g_hash_table_new(NULL, NULL);
	watch = g_hash_table_lookup(analysis->watches, label);
	if (watch)
		return watch;
	watch = g_new0(struct watch, 1);
	g_hash_table_insert(analysis->watches, (void *)label, watch);
	json_array_foreach(analysis->options.deadlines, i, deadline) {
		int64_t ns = (int64_t)json_count(deadline, "ns");

		/* A deadline for all spans yields to one that names this one already. */
		if (!json_object_get(deadline, "span") && !label->is_function && !label->whole &&
		    !label->long_name &&
		    deadline_find(analysis->options.deadlines, label) != deadline)
			continue;
		if (may_name(deadline, label) && (!watch->deadline_ns || ns < watch->deadline_ns))
			watch->deadline_ns = ns;
	}
	if (!watch->deadline_ns)
		return watch;
	watch->misses = g_array_new(false, false, sizeof(struct miss));
	watch->late_starts = g_array_new(false, false, sizeof(struct miss));
	watch->longest = outliers_new();
	watch->beats = g_hash_table_new(NULL, NULL);
	return watch;
}

static bool span_crossed(const struct span *span, const struct event *end)
{
	return end && end->type->machine != span->thread->machine;
}

static void outlier_mark(struct analysis *analysis, struct outlier *outlier,
			 const struct span *span, const struct event *end)
{
	outlier->first_thread = span->thread;
	outlier->outcome = span->outcome;
	if (span_crossed(span, end))
		outlier->range = align_duration(span->thread->machine, span->begin.time_ns,
						end->type->machine, span->end_ns);
	outlier->is_task = span->is_task;
	outlier_keep_fields(analysis, outlier, span, end);
}

static bool was_blind(const struct task *task, int64_t begin_ns)
{
	return machine_was_blind(task->base.thread.machine, false, begin_ns) ||
	       machine_was_blind(task->base.thread.machine, true, begin_ns);
}

static struct miss miss_make(struct analysis *analysis, const struct span *span,
			     const struct event *end, const struct task *task)
{
	struct miss miss = { .span = { .begin_ns = span->begin_ns,
				       .end_ns = span->end_ns,
				       .thread = &task->base.thread,
				       .lost = was_blind(task, span->begin_ns) } };

	outlier_mark(analysis, &miss.span, span, end);
	return miss;
}

static void miss_take(struct analysis *analysis, struct watch *watch, const struct span *span,
		      const struct event *end, struct task *task, const GArray *segments)
{
	struct miss miss = miss_make(analysis, span, end, task);
	g_autoptr(GArray) sums = segments_sum(segments);
	struct outlier *long_one = outlier_rank(analysis, watch->longest, MAX_EXPLAINED, task,
						(struct period){ span->begin_ns, span->end_ns },
						span->end_ns - span->begin_ns);

	/* The copy has no room to spare. */
	miss.span.segments = g_array_new(false, false, sizeof(struct segment));
	g_array_append_vals(miss.span.segments, sums->data, sums->len);
	g_array_append_val(watch->misses, miss);
	if (!long_one)
		return;
	code_excerpt_set_span(long_one->code, span);
	outlier_mark(analysis, long_one, span, end);
}

static bool is_a_measure(const struct task *task, const struct span *span, const GArray *segments)
{
	const struct machine *machine = task->base.thread.machine;
	int64_t unknown_ns = 0;

	if (was_blind(task, span->begin_ns))
		return false;
	if (!machine->declared_meanings[MEANING_SWITCH] && !machine_is_observed(machine))
		return true;
	for (guint i = 0; i < segments->len; i++) {
		const struct segment *segment = &g_array_index(segments, struct segment, i);

		if (segment->cause.kind == CAUSE_UNKNOWN)
			unknown_ns += segment_ns(segment);
	}
	return unknown_ns <= (span->end_ns - span->begin_ns) / UNKNOWN_FRACTION;
}

static int time_compare(const void *first, const void *second)
{
	const int64_t *a = first, *b = second;

	return (*a > *b) - (*a < *b);
}

/* Returns the median of the latest intervals if most are near it, and otherwise -1. */
static int64_t beat_period_ns(const struct beat *beat)
{
	int64_t sorted_ns[NR_INTERVALS], *middle_ns = sorted_ns + NR_INTERVALS / 2;

	memcpy(sorted_ns, beat->intervals_ns, sizeof(sorted_ns));
	qsort(sorted_ns, NR_INTERVALS, sizeof(*sorted_ns), time_compare);
	return MIN(middle_ns[0] - middle_ns[-1], middle_ns[1] - middle_ns[0]) <= *middle_ns / 10 ?
		       *middle_ns :
		       -1;
}

/* The period is known only at the end, so this keeps each start that may turn out to be too late.
 */
static bool may_be_late(const struct beat *beat, const struct span *span, int64_t deadline_ns)
{
	int64_t period_ns;

	if (!beat->has_met || span->end_ns - beat->end_ns <= deadline_ns)
		return false;
	if (beat->count <= NR_INTERVALS)
		return true;
	period_ns = beat_period_ns(beat);
	return period_ns >= MIN_PERIOD_NS &&
	       span->end_ns - beat->begin_ns - period_ns > deadline_ns - deadline_ns / 10 &&
	       span->begin_ns - beat->begin_ns > period_ns + period_ns / 20;
}

static void beat_take(struct analysis *analysis, struct watch *watch, const struct span *span,
		      const struct event *end, struct task *task, bool has_met)
{
	struct beat *beat = g_hash_table_lookup(watch->beats, task);

	if (!beat) {
		beat = g_new0(struct beat, 1);
		g_hash_table_insert(watch->beats, task, beat);
	}
	if (has_met && span->begin_ns > beat->end_ns && !was_blind(task, beat->begin_ns) &&
	    may_be_late(beat, span, watch->deadline_ns)) {
		struct miss late = miss_make(analysis, span, end, task);

		late.before = history_window(&task->history, beat->end_ns, span->begin_ns);
		late.previous_begin_ns = beat->begin_ns;
		late.previous_end_ns = beat->end_ns;
		if (beat->count > 1)
			late.previous_interval_ns =
				beat->intervals_ns[(beat->count - 1) % NR_INTERVALS];
		g_array_append_val(watch->late_starts, late);
	}
	beat->intervals_ns[beat->count++ % NR_INTERVALS] = span->begin_ns - beat->begin_ns;
	beat->begin_ns = span->begin_ns;
	beat->end_ns = span->end_ns;
	beat->has_met = has_met;
}

static void span_judge(struct analysis *analysis, struct watch *watch, const struct span *span,
		       const struct event *end, struct task *task)
{
	bool has_met = span->end_ns - span->begin_ns <= watch->deadline_ns;
	g_autoptr(GArray) segments = NULL;

	if (span->outcome == SPAN_UNPAIRED || (span->outcome != SPAN_FINISHED && has_met)) {
		watch->nr_untimed++;
		return;
	}
	task_advance(analysis, task, span->end_ns);
	segments = history_window(&task->history, span->begin_ns, span->end_ns);
	watch->nr_met += has_met;
	if (!has_met)
		miss_take(analysis, watch, span, end, task, segments);
	else if (is_a_measure(task, span, segments))
		usual_add(&watch->usual, segments);
	if (span->outcome == SPAN_FINISHED && span->thread == &task->base.thread)
		beat_take(analysis, watch, span, end, task, has_met);
}

/* A span across machines is judged by the part that it surely took, if its range allows a verdict.
 */
static void crossing_judge(struct analysis *analysis, struct watch *watch, const struct span *span,
			   const struct event *end, struct task *task)
{
	struct range range = range_round(span_range(span, end));
	struct span sure = *span;

	sure.begin_ns = span->end_ns - range.least_ns;
	if (range.least_ns <= watch->deadline_ns && range.most_ns > watch->deadline_ns)
		watch->nr_untimed++;
	else
		span_judge(analysis, watch, &sure, end, task);
}

void deadlines_closed(struct span *span, const struct event *end, struct thread *thread, void *data)
{
	struct analysis *analysis = data;
	struct task *task = task_of(thread ? thread : &span->owner->thread);
	struct watch *watch = watch_get(analysis, span->label);

	stats_closed(span, end, thread, data);
	if (watch->deadline_ns &&
	    (task_is_chosen(analysis, task_of(span->thread)) || task_is_chosen(analysis, task)))
		(span->outcome == SPAN_FINISHED && span_crossed(span, end) ?
			 crossing_judge :
			 span_judge)(analysis, watch, span, end, task);
}
