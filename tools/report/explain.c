// SPDX-License-Identifier: MIT
/* Puts the causes of a stretch of a thread's time into words. */
#include <inttypes.h>

#include "tools/report/analysis.h"

static const char *const kind_names[] = {
	[CAUSE_UNKNOWN] = "unknown",	 [CAUSE_RUNNING] = "running",
	[CAUSE_FAULTING] = "faulting",	 [CAUSE_INTERRUPTED] = "interrupted",
	[CAUSE_PREEMPTED] = "preempted", [CAUSE_WOKEN] = "woken",
	[CAUSE_BLOCKED] = "blocked",	 [CAUSE_LOCK] = "lock",
	[CAUSE_CALL] = "call",		 [CAUSE_UNBORN] = "unborn",
	[CAUSE_RECLAIM] = "reclaim",	 [CAUSE_THROTTLED] = "throttled",
};

const char *cause_kind_name(enum cause_kind kind)
{
	return kind_names[kind];
}

static char *thread_words(const struct thread *thread)
{
	if (!thread || thread->tid < 0)
		return format_text("an unknown thread");
	return format_text("%s%s%" PRId64, thread->name, *thread->name ? " " : "thread ",
			   thread->tid);
}

char *cause_words(const struct cause *cause, const char *by)
{
	const char *others = cause->has_others ? " or others" : "";
	bool by_idle = cause->by && !cause->by->tid;

	switch (cause->kind) {
	case CAUSE_RUNNING:
	case CAUSE_BLOCKED:
		return format_text("%s%s%s", kind_names[cause->kind], cause->what ? " in " : "",
				   cause->what ? cause->what : "");
	case CAUSE_FAULTING:
		return format_text("running amid page faults");
	case CAUSE_RECLAIM:
		return format_text("running in %s", cause->what);
	case CAUSE_THROTTLED:
		return format_text("running on a throttled CPU");
	case CAUSE_INTERRUPTED:
		return format_text("interrupted by %s", cause->what);
	case CAUSE_PREEMPTED:
		return by_idle ? format_text("kept off an idle CPU") :
				 format_text("preempted by %s%s", by, others);
	case CAUSE_WOKEN:
		return by_idle ? format_text("waking on an idle CPU") :
				 format_text("woken, queued behind %s%s", by, others);
	case CAUSE_LOCK:
		return format_text("waiting for lock %s", cause->what);
	case CAUSE_CALL:
		return format_text("in %s", cause->what);
	case CAUSE_UNBORN:
		return format_text("not yet started");
	default:
		return format_text("not recorded");
	}
}

static char *detail_words(const struct cause *cause, const char *by)
{
	if (cause->kind == CAUSE_BLOCKED && (cause->by || cause->detail))
		return format_text("woken by %s", cause->by ? by : cause->detail);
	if (cause->kind == CAUSE_BLOCKED && cause->lacks_wake)
		return format_text("until it ran again");
	if ((cause->kind == CAUSE_RUNNING || cause->kind == CAUSE_THROTTLED) && cause->detail)
		return format_text("%s", cause->detail);
	if (cause->kind == CAUSE_UNBORN && cause->by)
		return format_text("then started by %s", by);
	if (cause->kind == CAUSE_LOCK)
		return format_text("held by %s%s%s", by, cause->detail ? ", taken at " : "",
				   cause->detail ? cause->detail : "");
	return NULL;
}

json_t *cause_describe(const struct segment *sum)
{
	const struct cause *cause = &sum->cause;
	AUTO_FREE char *by = thread_words(cause->by);
	AUTO_FREE char *text = cause_words(cause, by);
	AUTO_FREE char *detail = detail_words(cause, by);
	json_t *members = system_cause_members(cause->detail);
	json_t *row = json_pack("{ss so so* so* so* sI}", "kind", kind_names[cause->kind], "text",
				wire_text(text), "detail", detail ? wire_text(detail) : NULL,
				"what", cause->what ? wire_text(cause->what) : NULL, "by",
				cause->by ? thread_describe(cause->by) : NULL, "duration_ns",
				(json_int_t)segment_ns(sum));

	if (members)
		json_object_update(row, members);
	return row;
}

/* The subtotal of each kind among @sums, the longest first. */
static json_t *groups_describe(const GArray *sums)
{
	json_int_t totals_ns[ARRAY_SIZE(kind_names)] = { 0 };
	int counts[ARRAY_SIZE(kind_names)] = { 0 };
	json_t *groups = json_array();

	for (guint i = 0; i < sums->len; i++) {
		const struct segment *sum = &g_array_index(sums, struct segment, i);

		totals_ns[sum->cause.kind] += segment_ns(sum);
		counts[sum->cause.kind]++;
	}
	for (size_t kind = 0; kind < ARRAY_SIZE(kind_names); kind++) {
		size_t rank = 0;

		if (!counts[kind])
			continue;
		for (size_t other = 0; other < kind; other++)
			rank += counts[other] && totals_ns[other] >= totals_ns[kind];
		json_array_insert_new(groups, rank,
				      json_pack("{ss sI si}", "kind", kind_names[kind],
						"duration_ns", totals_ns[kind], "count",
						counts[kind]));
	}
	return groups;
}

void window_explain(const GArray *segments, int64_t origin_ns, json_t *row)
{
	const struct segment *first = (const struct segment *)segments->data;
	g_autoptr(GArray) sums = segments_sum(segments);
	json_t *causes = json_array(), *timeline = json_array();
	bool blended = false;

	for (guint i = 0; i < sums->len; i++)
		json_array_append_new(causes,
				      cause_describe(&g_array_index(sums, struct segment, i)));
	for (guint i = 0; i < segments->len; i++) {
		const struct segment *segment = &first[i];
		guint cause = 0;

		while (cause_compare(&g_array_index(sums, struct segment, cause).cause,
				     &segment->cause))
			cause++;
		json_array_append_new(
			timeline,
			json_pack("[IIii]", (json_int_t)(segment->begin_ns - origin_ns),
				  (json_int_t)segment_ns(segment), segment->cpu, (int)cause));
		blended |= segment->blended;
	}
	json_object_update_new(row, json_pack("{so so so sb}", "causes", causes, "groups",
					      groups_describe(sums), "timeline", timeline,
					      "blended", blended));
}
