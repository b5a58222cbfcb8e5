// SPDX-License-Identifier: MIT
/* Describes the links of a chain, and the inversions among them. */
#include "tools/report/chain.h"

#define NR_REAL_TIME_PRIORITIES 100
#define NICE_0_PRIORITY 120

#define SEGMENT(array, index) (&g_array_index(array, struct segment, index))

struct telling {
	struct analysis *analysis;
	int64_t begin_ns; /* of the row. A late start was followed from an earlier time. */
	json_t *inversions;
};

static json_t *citation_describe(const struct telling *telling, const struct citation *citation,
				 int64_t overlap_ns)
{
	return json_pack(
		"{so so sI sI sI so*}", "name", wire_text(citation->label->name), "fields",
		wire_text(citation->fields), "at_ns",
		(json_int_t)(citation->begin_ns - events_origin_ns(&telling->analysis->events)),
		"duration_ns", (json_int_t)(citation->end_ns - citation->begin_ns), "overlap_ns",
		(json_int_t)overlap_ns, "at_least", citation->is_open ? json_true() : NULL);
}

/* The last span matters if the thread was in none for most of the time, as an idle one is. */
static void spans_describe(const struct telling *telling, const struct link *link,
			   const GArray *periods, json_t *row)
{
	int64_t outside_ns = periods_overlap_ns(periods, INT64_MIN, INT64_MAX);
	int64_t whole_ns = outside_ns, reached_ns = INT64_MIN;
	json_t *spans = json_array();

	for (guint i = 0; i < link->citations->len; i++) {
		const struct citation *citation = link->citations->pdata[i];
		int64_t ns = periods_overlap_ns(periods, citation->begin_ns, citation->end_ns);

		if (!citation->label || !ns)
			continue;
		json_array_append_new(spans, citation_describe(telling, citation, ns));
		if (citation->end_ns > reached_ns)
			outside_ns -= periods_overlap_ns(
				periods, MAX(citation->begin_ns, reached_ns), citation->end_ns);
		reached_ns = MAX(reached_ns, citation->end_ns);
	}
	json_object_set_new(row, "spans", spans);
	if (link->last && outside_ns > whole_ns / 2 &&
	    whole_ns == periods_overlap_ns(link->periods, INT64_MIN, INT64_MAX))
		json_object_set_new(row, "last_span", citation_describe(telling, link->last, 0));
}

/* Adds the link's own time to @row, and returns the segments of that. */
static GArray *link_explain(const struct telling *telling, const struct link *link, json_t *row)
{
	g_autoptr(GArray) periods = g_array_copy(link->periods);
	GArray *segments;

	for (guint i = 0; i < periods->len; i++) {
		struct period *period = &g_array_index(periods, struct period, i);

		period->begin_ns = CLAMP(telling->begin_ns, period->begin_ns, period->end_ns);
	}
	segments = history_gather(&(struct history){ .segments = link->segments }, periods);
	json_object_set_new(row, "duration_ns", json_integer(segments_ns(segments)));
	spans_describe(telling, link, periods, row);
	window_explain(segments, telling->begin_ns, row);
	stacks_explain(link->code, segments, telling->begin_ns, row);
	return segments;
}

json_t *party_describe(const struct thread *thread, uint8_t priority)
{
	int number = priority - PRIORITY_OFFSET;
	json_t *row = json_pack("{so}", "thread", thread_describe(thread));

	if (number < 0)
		json_object_set_new(row, "deadline", json_true());
	else if (number < NR_REAL_TIME_PRIORITIES)
		json_object_set_new(row, "real_time",
				    json_integer(NR_REAL_TIME_PRIORITIES - 1 - number));
	else
		json_object_set_new(row, "nice", json_integer(number - NICE_0_PRIORITY));
	return row;
}

/* If priorities changed meanwhile, it gives the highest that each of the two threads had. */
static void inversion_describe(const struct telling *telling, const struct link *link,
			       const GArray *segments, const struct link *rival)
{
	uint8_t priority = UINT8_MAX, rival_priority = UINT8_MAX;
	json_t *meanwhile;
	int64_t ns = 0;

	for (guint i = 0; i < segments->len; i++) {
		const struct segment *segment = SEGMENT(segments, i);

		if (segment->cause.by != &rival->task->base.thread ||
		    !segment_is_inverted(segment, link->victim))
			continue;
		ns += segment_ns(segment);
		priority = MIN(priority, segment->priority);
		rival_priority = MIN(rival_priority, segment->rival_priority);
	}
	if (!ns)
		return;
	meanwhile = json_pack("{so}", "thread", thread_describe(&rival->task->base.thread));
	g_array_unref(link_explain(telling, rival, meanwhile));
	json_array_append_new(
		telling->inversions,
		json_pack("{sI so so so so}", "duration_ns", (json_int_t)ns, "waiter",
			  party_describe(&link->victim.task->base.thread, link->victim.priority),
			  "ready", party_describe(&link->task->base.thread, priority), "running",
			  party_describe(&rival->task->base.thread, rival_priority), "meanwhile",
			  meanwhile));
}

/* Adds to @resumed_ns the part that is in sleeps which the link's thread did not end. */
static int64_t waited_ns(const GArray *segments, const struct link *link, int64_t *resumed_ns)
{
	int64_t ns = 0;

	for (guint i = 0; i < segments->len; i++) {
		const struct segment *segment = SEGMENT(segments, i);

		if (segment_awaited(segment) != &link->task->base.thread)
			continue;
		ns += segment_ns(segment);
		if (!segment->cause.by)
			*resumed_ns += segment_ns(segment);
	}
	return ns;
}

static json_t *links_describe(const struct telling *telling, const GPtrArray *links,
			      const GArray *waiters_segments)
{
	json_t *rows = json_array();

	for (guint i = 0; links && i < links->len; i++) {
		const struct link *link = links->pdata[i];
		int64_t resumed_ns = 0, ns = waited_ns(waiters_segments, link, &resumed_ns);
		g_autoptr(GArray) segments = NULL;
		json_t *row;

		if (!ns)
			continue;
		row = json_pack("{so sI}", "thread", thread_describe(&link->task->base.thread),
				"waited_ns", (json_int_t)ns);
		json_array_append_new(rows, row);
		if (resumed_ns)
			json_object_set_new(row, "resumed_ns", json_integer(resumed_ns));
		if (!link->segments) {
			json_object_set_new(row, "end", json_string("cycle"));
			continue;
		}
		if (!link->segments->len && !task_is_watched(link->task)) {
			json_object_set_new(row, "end", json_string("unwatched"));
			telling->analysis->lacked_watch = true;
			continue;
		}
		segments = link_explain(telling, link, row);
		for (guint j = 0; link->rivals && j < link->rivals->len; j++)
			inversion_describe(telling, link, segments, link->rivals->pdata[j]);
		json_object_set_new(row, "waited_for",
				    links_describe(telling, link->links, segments));
	}
	return rows;
}

void chain_describe(struct analysis *analysis, const GPtrArray *links, const GArray *segments,
		    int64_t begin_ns, json_t *row)
{
	const struct telling telling = { analysis, begin_ns, json_array() };

	json_object_set_new(row, "waited_for", links_describe(&telling, links, segments));
	json_object_set_new(row, "inversions", telling.inversions);
}
