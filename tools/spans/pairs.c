// SPDX-License-Identifier: MIT
/*
 * Pairs events that have no identity. They nest within their thread. If the trace contradicts that,
 * no span of their kind can be trusted, since any of them may have taken another's end.
 */
#include "tools/spans/pairing.h"

/* This many ends that name another open span, with none that names no span, settle the matter. */
#define ENOUGH_CROSSED 64

/* Returns whether the thread has had an event of the kind since the latest loss, before this one.
 */
ALWAYS_INLINE bool kind_see(struct span_thread *thread, const struct span_kind *kind,
			    const struct event *event)
{
	bool was_seen;

	if (unlikely(machine_was_blind(event->type->machine, event->type->kernel,
				       thread->pairs_seen_ns)))
		thread->pairs_seen = 0;
	was_seen = thread->pairs_seen & kind->bit;
	thread->pairs_seen |= kind->bit;
	thread->pairs_seen_ns = event->time_ns;
	return was_seen;
}

void pair_begin(struct spans *spans, struct span_use *use, const struct event *event,
		struct span_thread *thread)
{
	struct span_kind *kind = use->kind;
	struct span *span;

	if (unlikely(kind->is_distrusted)) {
		span_count_alone(spans, kind, kind_label(spans, kind, event), event, thread,
				 UNPAIRED_UNSURE, false);
		return;
	}
	if (unlikely(thread->thread.tid < 0)) {
		threadless_take(spans, use, event, thread);
		return;
	}
	span = span_new(spans, kind, kind_label(spans, kind, event), event, thread, SORT_PAIR);
	span->is_unsure = thread->thread.process && thread->thread.process->is_confused;
	kind->nr_pairs_open++;
	kind_see(thread, kind, event);
	stack_push(thread, span, event->time_ns);
	spans->opened(span, spans->data);
}

ALWAYS_INLINE bool is_pair_of(const struct span *span, const struct span_kind *kind)
{
	return span->kind == kind && span->sort == SORT_PAIR;
}

/* The value that the span's end should have in the shared field. */
static int64_t shared_value(const struct span_use *use, const struct span *span)
{
	return span->has_other_value ? (int64_t)span->key :
				       slot_integer(&use->partners_shared, span->begin.payload, 0);
}

/*
 * Finds an open span of the kind on @event's machine that no loss has touched. If @use is given,
 * the span must also have the value that the event has in the shared field.
 */
static struct span *open_find(const struct spans *spans, struct span_kind *kind,
			      const struct event *event, const struct span_use *use)
{
	const struct machine *machine = event->type->machine;
	const GPtrArray *all = spans->threads->all;

	for (guint i = 0; kind->nr_pairs_open > kind->nr_pairs_stale && i < all->len; i++) {
		const struct span_thread *thread = all->pdata[i];

		if (!thread->top || thread->thread.machine != machine)
			continue;
		for (struct span *span = thread->top; span; span = span->below) {
			if (!is_pair_of(span, kind) ||
			    machine_was_blind(machine, event->type->kernel, span->begin_ns))
				continue;
			if (!use || (span->begin.type == use->partner &&
				     shared_value(use, span) ==
					     slot_integer(&use->shared, event->payload, 0)))
				return span;
		}
	}
	if (!use && !machine->has_others)
		kind->nr_pairs_stale = kind->nr_pairs_open;
	return NULL;
}

/* The first integer that both events have under one name may tell the spans apart, as a callback's
 * address does. */
static NOINLINE void shared_find(struct span_use *use, const struct event_type *end,
				 const struct event_type *begin)
{
	const struct field_type *payload = end->layout->payload;

	use->partner = begin;
	use->shared = (struct slot){ 0 };
	for (unsigned int i = 0; !end->meaning && end != begin && i < payload->nr_members; i++) {
		const struct member *member = &payload->members[i];
		const struct member *other = member_find(begin->layout->payload, member->name);

		if (other && member != end->identity.member && member->type->kind <= FIELD_SIGNED &&
		    other->type->kind <= FIELD_SIGNED) {
			use->shared = slot_of(member);
			use->partners_shared = slot_of(other);
			return;
		}
	}
}

static NOINLINE void shared_check(struct spans *spans, struct span_use *use,
				  const struct span *span, const struct event *end)
{
	struct span_kind *kind = use->kind;
	struct span *other;

	if (kind->nr_stray || kind->nr_crossed == ENOUGH_CROSSED ||
	    shared_value(use, span) == slot_integer(&use->shared, end->payload, 0) ||
	    machine_was_blind(end->type->machine, end->type->kernel, span->begin_ns))
		return;
	other = open_find(spans, kind, end, use);
	if (!other) {
		kind->nr_stray++;
		return;
	}
	/* The span that this end names will get the end of the one that it closes. */
	kind->nr_crossed++;
	other->key = (uint64_t)shared_value(use, span);
	other->has_other_value = true;
}

void pairs_review(struct spans *spans, struct span_kind *kind)
{
	if (kind->nr_crossed && !kind->nr_stray)
		spans_distrust(spans, kind->name);
}

/* An end with no beginning is of a span from before the trace, or of one that another thread began.
 */
static NOINLINE void unbegun_take(struct spans *spans, struct span_kind *kind,
				  const struct event *event, struct span_thread *thread)
{
	const struct blindness *blind = &event->type->machine->blind[event->type->kernel];
	bool is_first = !kind_see(thread, kind, event);

	if ((kind->pair && !strcmp(kind->pair->begin, kind->pair->end)) ||
	    (thread_inherits(spans, thread) && thread->thread.vtid == thread->thread.own_pid))
		return;
	/* Ends that keep coming with no beginning are not those of spans from before the trace. */
	if (!is_first && !event->type->meaning && kind->had_early)
		spans_distrust(spans, kind->name + 1);
	kind->had_early |= is_first && blind->lost_until_ns == INT64_MIN;
	if (!event->type->meaning && !g_hash_table_contains(spans->distrusted, kind->name) &&
	    open_find(spans, kind, event, NULL)) {
		if (!is_first)
			spans_distrust(spans, kind->name);
		else if (blind->lost_until_ns == INT64_MIN)
			kind->suspect_ns = event->time_ns;
	}
	span_count_alone(spans, kind, kind_label(spans, kind, event), event, thread,
			 UNPAIRED_UNBEGUN, is_first || event->type->meaning);
}

void pair_end(struct spans *spans, struct span_use *use, const struct event *event,
	      struct span_thread *thread)
{
	struct span_kind *kind = use->kind;
	struct span *span = kind->nr_pairs_open ? thread->top : NULL;

	while (span && unlikely(!is_pair_of(span, kind)))
		span = span->below;
	if (unlikely(!span)) {
		if (kind->is_distrusted)
			return;
		if (thread->thread.tid < 0)
			threadless_take(spans, use, event, thread);
		else
			unbegun_take(spans, kind, event, thread);
		return;
	}
	if (unlikely(use->partner != span->begin.type))
		shared_find(use, event->type, span->begin.type);
	if (use->shared.member)
		shared_check(spans, use, span, event);
	if (unlikely(span->above || kind->pair))
		span_close(spans, span, SPAN_FINISHED, event, thread);
	else
		top_finish(spans, span, event, thread);
}

const void *flat_token(const struct span_kind *kind)
{
	g_autofree char *text = g_strconcat("flat ", kind->name, NULL);

	return g_intern_string(text);
}

static struct span *pair_find(const struct span_thread *thread, const struct span_kind *kind)
{
	struct span *span = kind->nr_pairs_open ? thread->top : NULL;

	while (span && !is_pair_of(span, kind))
		span = span->below;
	return span;
}

/*
 * A program may skip the probe that ends a span, as PostgreSQL does when a query fails. The next
 * beginning shows that, for the span and for those of other probes within it.
 */
void probe_begin(struct spans *spans, struct span_use *use, const struct event *event,
		 struct span_thread *thread)
{
	struct span *left = use->kind->is_flat ? pair_find(thread, use->kind) : NULL;

	if (left) {
		for (struct span *span = thread->top, *below; span != left; span = below) {
			below = span->below;
			if (span->kind->is_flat)
				span_unpair(spans, span, UNPAIRED_LEFT);
		}
		span_unpair(spans, left, UNPAIRED_LEFT);
		thread->pairs_restarted |= use->kind->bit;
	}
	pair_begin(spans, use, event, thread);
	/* Nothing shows it for a thread's last span, so that has no time unless it ends. */
	if (thread->top && thread->top->kind == use->kind)
		thread->top->is_doubted = use->kind->is_flat;
}

/* An end that comes for a span which seemed left shows that the spans nest after all. */
void probe_end(struct spans *spans, struct span_use *use, const struct event *event,
	       struct span_thread *thread)
{
	if (use->kind->is_flat && thread->pairs_restarted & use->kind->bit &&
	    !pair_find(thread, use->kind) &&
	    !machine_was_blind(event->type->machine, true, thread->pairs_seen_ns))
		spans_distrust(spans, flat_token(use->kind));
	pair_end(spans, use, event, thread);
}
