// SPDX-License-Identifier: MIT
/* Keeps some of each thread's past spans, and finds those that it was in while another waited. */
#include "tools/read/field.h"
#include "tools/report/chain.h"

#define MAX_PAST_SPANS 128
#define NR_RECENT_SPANS 8 /* these are kept whatever their lengths */
#define AGE_PER_SPAN 16 /* an older one goes when it is this many times its reach ago */

#define TELLING_FRACTION 10 /* a span is named if it has this part of a link's time */
#define MAX_CITATIONS 4

struct past_span {
	struct event_room room;
	const struct span_label *label;
	int64_t begin_ns, end_ns;
	int64_t next_ns; /* when the thread's next span ended */
	struct event_type *type; /* of its beginning, or NULL if that has no fields to show */
	const uint8_t *bytes; /* of that event, unless they are in @room */
	uint32_t payload_offset;
	bool is_open; /* it lasted at least until @end_ns */
};

/* FIELD_SLACK_BYTES follow the last item, so that its event can be read. */
struct past_spans {
	guint count, room;
	struct past_span items[];
};

/* A span that may be named: an open one, or else a past one. */
struct candidate {
	int64_t begin_ns, end_ns;
	struct span *open;
	const struct past_span *past;
	int64_t overlap_ns;
};

int64_t periods_overlap_ns(const GArray *periods, int64_t begin_ns, int64_t end_ns)
{
	int64_t ns = 0;

	for (guint i = 0; i < periods->len; i++) {
		const struct period *period = &g_array_index(periods, struct period, i);

		if (period->begin_ns < end_ns && begin_ns < period->end_ns)
			ns += MIN(period->end_ns, end_ns) - MAX(period->begin_ns, begin_ns);
	}
	return ns;
}

/* The thread was in such a span from its beginning until its end, or until now. */
static bool is_steady(const struct span *span)
{
	return span->sort < SORT_TASK && !span->was_parked && !span->is_task &&
	       !span->lacks_stays && !span->is_elsewhere && span->thread == &span->owner->thread;
}

/* A call's name says all that its fields do. */
static bool has_fields(const struct span *span)
{
	enum meaning meaning = span->begin.type->meaning;

	return span->kind->pair || meaning < MEANING_FUNCTION_ENTRY ||
	       meaning > MEANING_PYTHON_RETURN;
}

/* A span reaches until the next one ends, since until then it is the last that the thread ended. */
static void past_thin(struct past_spans *past, int64_t now_ns)
{
	for (uint64_t ages = AGE_PER_SPAN; past->count > MAX_PAST_SPANS / 2; ages /= 2) {
		guint count = 0;

		for (guint i = 0; i < past->count; i++) {
			const struct past_span *span = &past->items[i];

			if (i + NR_RECENT_SPANS >= past->count ||
			    (uint64_t)(now_ns - span->next_ns) <
				    ages * (uint64_t)(span->next_ns - span->begin_ns))
				past->items[count++] = *span;
			else if (span->bytes)
				g_free((void *)span->bytes);
		}
		past->count = count;
	}
}

static NOINLINE void past_make_room(struct task *task, int64_t now_ns)
{
	struct past_spans *past = task->past_spans;
	guint count = past ? past->count : 0, room = MAX(2 * count, 2);

	if (count == MAX_PAST_SPANS) {
		past_thin(past, now_ns);
		return;
	}
	past = g_realloc(past, sizeof(*past) + room * sizeof(*past->items) + FIELD_SLACK_BYTES);
	past->count = count;
	past->room = room;
	task->past_spans = past;
}

size_t past_spans_bytes(const struct task *task)
{
	return task->past_spans ? task->past_spans->room * sizeof(struct past_span) : 0;
}

void past_spans_free(struct task *task)
{
	for (guint i = 0; task->past_spans && i < task->past_spans->count; i++)
		g_free((void *)task->past_spans->items[i].bytes);
	g_clear_pointer(&task->past_spans, g_free);
}

static void past_add(struct task *task, const struct span *span)
{
	const struct event *begin = &span->begin;
	struct past_span *added;

	if (unlikely(!task->past_spans || task->past_spans->count == task->past_spans->room))
		past_make_room(task, span->end_ns);
	added = &task->past_spans->items[task->past_spans->count++];
	added->is_open = span->outcome != SPAN_FINISHED;
	added->label = span->label;
	added->begin_ns = span->begin_ns;
	added->end_ns = span->end_ns;
	added->next_ns = INT64_MAX;
	added->type = has_fields(span) ? begin->type : NULL;
	added->bytes = added->type && !begin->type->is_small ? event_bytes_copy(begin) : NULL;
	added->payload_offset = (uint32_t)(begin->payload - begin->context);
	added->room = span->room;
}

static NOINLINE void citation_settle(struct analysis *analysis, const struct span *span,
				     bool is_kept)
{
	struct citation *citation = g_hash_table_lookup(analysis->citations, span);

	citation->label = is_kept ? span->label : NULL;
	citation->begin_ns = span->begin_ns;
	citation->end_ns = span->end_ns;
	citation->is_open = span->outcome != SPAN_FINISHED;
	g_hash_table_remove(analysis->citations, span);
}

void citations_take(struct analysis *analysis, const struct span *span, struct thread *end_thread)
{
	struct task *task = (struct task *)span->owner;
	struct past_spans *past = task->past_spans;
	struct past_span *last = past ? &past->items[past->count - 1] : NULL;
	bool is_kept = span->outcome != SPAN_UNPAIRED && is_steady(span) &&
		       (!end_thread || end_thread == span->thread) &&
		       /* A coroutine has been off the stack for a part of its time. */
		       span->stacked_ns == span->end_ns - span->begin_ns;

	if (unlikely(span->is_cited))
		citation_settle(analysis, span, is_kept);
	if (last && last->next_ns == INT64_MAX)
		last->next_ns = span->outcome == SPAN_UNPAIRED ? last->end_ns : span->end_ns;
	if (is_kept)
		past_add(task, span);
}

/* The maps may have changed since the event, so addresses get no symbols. */
static char *fields_print(const struct event_type *type, const uint8_t *payload)
{
	struct field_style style = { .out = g_string_new("") };

	if (type)
		members_print(&style, (struct field_ref){ type->layout->payload, payload }, "",
			      &type->identity.member, 1);
	return g_string_free(style.out, false);
}

static void citation_clear(void *citation)
{
	g_free(((struct citation *)citation)->fields);
}

void citation_release(void *citation)
{
	if (citation)
		g_rc_box_release_full(citation, citation_clear);
}

static struct citation *past_cite(const struct past_span *span)
{
	struct citation *citation = g_rc_box_new0(struct citation);

	citation->label = span->label;
	citation->begin_ns = span->begin_ns;
	citation->end_ns = span->end_ns;
	citation->is_open = span->is_open;
	citation->fields = fields_print(span->type, (span->bytes ? span->bytes : span->room.bytes) +
							    span->payload_offset);
	return citation;
}

static struct citation *open_cite(struct analysis *analysis, struct span *span)
{
	struct citation *citation;

	if (!analysis->citations)
		analysis->citations = g_hash_table_new_full(NULL, NULL, NULL, citation_release);
	if (span->is_cited)
		return g_rc_box_acquire(g_hash_table_lookup(analysis->citations, span));
	citation = g_rc_box_new0(struct citation);
	citation->fields =
		fields_print(has_fields(span) ? span->begin.type : NULL, span->begin.payload);
	span->is_cited = true;
	g_hash_table_insert(analysis->citations, span, citation);
	return g_rc_box_acquire(citation);
}

static struct period longest_period(const struct link *link)
{
	const GArray *periods = link->periods;
	struct period longest = link->split;

	for (guint i = 0; i < periods->len; i++) {
		struct period period = g_array_index(periods, struct period, i);

		if (period.end_ns - period.begin_ns > longest.end_ns - longest.begin_ns)
			longest = period;
	}
	return longest;
}

/* A span tells if it has much of the time, or if the longest wait came to its end within it. */
static void candidate_add(GArray *candidates, const struct link *link, int64_t whole_ns,
			  struct period longest, struct candidate candidate)
{
	if (candidate.begin_ns == candidate.end_ns)
		return;
	candidate.overlap_ns =
		periods_overlap_ns(link->periods, candidate.begin_ns, candidate.end_ns);
	if ((candidate.begin_ns < longest.end_ns && longest.end_ns <= candidate.end_ns) ||
	    candidate.overlap_ns > whole_ns / TELLING_FRACTION)
		g_array_append_val(candidates, candidate);
}

/* An outer span comes before those inside it. */
static int candidate_compare(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	if (a->begin_ns != b->begin_ns)
		return a->begin_ns < b->begin_ns ? -1 : 1;
	return (a->end_ns < b->end_ns) - (a->end_ns > b->end_ns);
}

static int overlap_compare(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	if (a->overlap_ns != b->overlap_ns)
		return a->overlap_ns < b->overlap_ns ? 1 : -1;
	return candidate_compare(b, a);
}

/* Leaves the first, the last, and between them the innermost of those with the most time. */
static void candidates_choose(GArray *candidates)
{
	g_array_sort(candidates, candidate_compare);
	if (candidates->len <= MAX_CITATIONS)
		return;
	qsort(&g_array_index(candidates, struct candidate, 1), candidates->len - 2,
	      sizeof(struct candidate), overlap_compare);
	g_array_remove_range(candidates, MAX_CITATIONS - 1, candidates->len - MAX_CITATIONS);
	g_array_sort(candidates, candidate_compare);
}

void citations_find(struct analysis *analysis, struct link *link)
{
	g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
	int64_t whole_ns = periods_overlap_ns(link->periods, INT64_MIN, INT64_MAX);
	const struct machine *machine = link->task->base.thread.machine;
	const struct period longest = longest_period(link);
	const struct past_spans *past = link->task->past_spans;

	link->citations = g_ptr_array_new_with_free_func(citation_release);
	if (!whole_ns)
		return;
	for (struct span *span = link->task->base.top; span; span = span->below) {
		if (is_steady(span))
			candidate_add(
				candidates, link, whole_ns, longest,
				(struct candidate){ span->begin_ns, INT64_MAX, span, NULL, 0 });
	}
	for (guint i = 0; past && i < past->count; i++) {
		const struct past_span *span = &past->items[i];

		candidate_add(candidates, link, whole_ns, longest,
			      (struct candidate){ span->begin_ns, span->end_ns, NULL, span, 0 });
		if (!link->last && !span->is_open && span->end_ns <= longest.begin_ns &&
		    longest.begin_ns < span->next_ns &&
		    !machine_was_blind(machine, false, span->end_ns))
			link->last = past_cite(span);
	}
	candidates_choose(candidates);
	for (guint i = 0; i < candidates->len; i++) {
		const struct candidate *chosen = &g_array_index(candidates, struct candidate, i);

		g_ptr_array_add(link->citations, chosen->open ? open_cite(analysis, chosen->open) :
								past_cite(chosen->past));
	}
}
