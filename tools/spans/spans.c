// SPDX-License-Identifier: MIT
/* Hands each event to its ways of pairing, and closes the spans that outlive their threads. */
#include "tools/spans/frames.h"
#include "tools/spans/pairing.h"

static bool thread_is_busy(const struct thread *thread)
{
	return ((const struct span_thread *)thread)->top;
}

/* GLib's own hash would leave out the thread's id. */
static guint identity_hash(const void *key)
{
	return (guint)(*(const uint64_t *)key * 0x9e3779b97f4a7c15ULL >> 32);
}

void spans_init(struct spans *spans)
{
	if (!spans->distrusted)
		spans->distrusted = g_hash_table_new(NULL, NULL);
	spans->by_identity = g_hash_table_new(identity_hash, g_int64_equal);
	spans->by_key = g_hash_table_new(g_str_hash, g_str_equal);
	spans->threads->thread_ended = spans_end_thread;
	spans->threads->process_ended = spans_end_process;
	spans->threads->is_busy = thread_is_busy;
	spans->threads->data = spans;
	span_names_init(spans);
	span_kinds_init(spans);
	frames_init(spans);
}

/* With no end anywhere in the trace, a span that began again shows that ends were not recorded. So
 * does a filter, which no end passes. */
static bool lacks_all_ends(const struct spans *spans, const struct span *span)
{
	const struct span_kind *kind = span->kind;

	if (kind->pair && !strcmp(kind->pair->begin, kind->pair->end))
		return true;
	return !kind->has_ends &&
	       (kind->was_left || span->sort == SORT_KEYED || spans->events->lives.is_selective);
}

/* A span with a key may have ended on any machine. */
static bool any_was_blind(const struct spans *spans, const struct span *span)
{
	const GPtrArray *machines = spans->events->machines;

	for (guint i = 0; i < machines->len; i++) {
		if (machine_was_blind(machines->pdata[i], span->begin.type->kernel, span->begin_ns))
			return true;
	}
	return false;
}

/* Any thread may end a task, and any process a span with a key. */
static int64_t open_until_ns(struct spans *spans, const struct span *span, bool crosses)
{
	if (crosses && span->thread->machine->clock)
		return align_open_until_ns(span->kind->pair, span->thread->machine, span->begin_ns,
					   spans->events->last_ns);
	if (crosses)
		return spans->events->last_ns;
	return (span->sort == SORT_TASK ? process_alive_ns : thread_alive_ns)(spans->threads,
									      &span->owner->thread);
}

/* A call of --call has an end however it was left, and no filter can take that away. */
static bool is_probed(const struct span *span)
{
	return (span->sort == SORT_BLOCK || span->sort == SORT_TASK) &&
	       !weft_span_tid(event_identity(&span->begin));
}

/* Closes a span that has no end, now that nothing can end it. */
static void span_outlive(struct spans *spans, struct span *span)
{
	const struct thread *thread = &span->owner->thread;
	enum fate fate = thread->process ? thread->process->fate : FATE_ENDED;
	bool crosses = span->sort == SORT_KEYED && span->kind->pair && span->kind->pair->begin_key;

	if (span->sort == SORT_PAIR && !span->kind->has_ends && has_sure_outer(span))
		span->kind->was_left = true;
	if (span->sort == SORT_PAIR && span->begin_ns <= span->kind->suspect_ns &&
	    !span_was_blind(span, NULL))
		spans_distrust(spans, span->kind->name);
	if ((span->place == PLACE_PARKED && !span->is_suspended) || span->is_doubted ||
	    (!is_probed(span) && (((fate >= FATE_EXECED || thread->has_execed) && !crosses) ||
				  lacks_all_ends(spans, span)))) {
		span_unpair(spans, span, UNPAIRED_LEFT);
	} else if ((spans->events->is_live && !spans->events->is_over) ||
		   (crosses && any_was_blind(spans, span))) {
		/* Its end may be lost, or in a ring that has yet to be written. */
		span_unpair(spans, span, UNPAIRED_LOSS);
	} else if (crosses && open_until_ns(spans, span, crosses) == INT64_MIN) {
		span_unpair(spans, span, UNPAIRED_UNALIGNED);
	} else {
		span->end_ns = MAX(open_until_ns(spans, span, crosses), span->begin_ns);
		span_close(spans, span, SPAN_OPEN, NULL, NULL);
	}
}

void spans_end_thread(struct thread *thread, void *spans)
{
	struct span_thread *owner = (struct span_thread *)thread;

	while (owner->top) {
		/* Another thread may go on with a fiber. */
		if (owner->top->is_elsewhere && thread->process->fate == FATE_RUNNING) {
			owner->top->is_suspended = true;
			span_loosen(spans, owner->top, PLACE_PARKED, owner->top_ns);
		} else {
			span_outlive(spans, owner->top);
		}
	}
	owner->first_identity = owner->early_identity = 0;
	owner->nr_notices = 0;
}

/* A span with a key may end in another process. */
void spans_end_process(struct process *process, void *spans)
{
	for (guint i = 0; i < process->threads->len; i++) {
		const struct span_thread *owner = process->threads->pdata[i];

		for (GList *link = owner->loose.head, *next; link; link = next) {
			next = link->next;
			if (((struct span *)link->data)->sort != SORT_KEYED)
				span_outlive(spans, link->data);
		}
	}
}

void spans_finish(struct spans *spans)
{
	for (guint i = 0; i < spans->threads->all->len; i++) {
		const struct span_thread *owner = spans->threads->all->pdata[i];

		while (owner->loose.head)
			span_outlive(spans, owner->loose.head->data);
	}
	for (guint i = 0; i < spans->kinds->len; i++)
		pairs_review(spans, spans->kinds->pdata[i]);
	span_names_settle(spans);
}

void spans_take_any(struct spans *spans, const struct event *event, struct thread *thread)
{
	struct span_uses *uses = event->type->span_uses;

	if (!uses)
		uses = event->type->span_uses = span_uses_find(spans, event->type);
	if (uses->names_values)
		span_names_take(spans, event);
	for (struct span_use *use = uses->items; thread && use < uses->items + uses->count; use++)
		use->take(spans, use, event, (struct span_thread *)thread);
}

void spans_recall(struct spans *spans, const struct event *event)
{
	if (!g_strcmp0(event->type->name, spans->choice->naming_event))
		span_names_take(spans, event);
}
