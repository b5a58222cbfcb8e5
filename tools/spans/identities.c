// SPDX-License-Identifier: MIT
/* Pairs the events that carry their span's identity: those of WEFT_SPAN, and Python's. */
#include "daemon/base/call-format.h"
#include "tools/spans/pairing.h"

ALWAYS_INLINE uint64_t identity_key(const struct event *event, uint64_t identity)
{
	return event->type->layout->id_space ^ (identity & WEFT_SPAN_PAIR_MASK);
}

/* Whether one thread drew both numbers, and the first before the second. They wrap around. */
static bool identity_precedes(uint64_t first, uint64_t second)
{
	return weft_span_tid(first) == weft_span_tid(second) &&
	       ((second - first - 1) & WEFT_SPAN_SERIAL_MASK) < WEFT_SPAN_SERIAL_MASK / 2;
}

static uint32_t span_depth(const struct span *span)
{
	return span->sort == SORT_BLOCK && !span->is_task ?
		       weft_span_depth(event_identity(&span->begin)) :
		       WEFT_SPAN_NO_DEPTH;
}

/* A block that begins at @depth shows that those which were open at that depth or deeper were left.
 */
static NOINLINE void blocks_leave(struct spans *spans, struct span_thread *thread, uint32_t depth,
				  int64_t now_ns)
{
	for (struct span *span = thread->top, *next; span && span->nr_blocks > depth; span = next) {
		next = span->below;
		span->nr_blocks = depth;
		if (span_depth(span) >= depth && span_depth(span) != WEFT_SPAN_NO_DEPTH)
			span_loosen(spans, span, PLACE_PARKED, now_ns);
	}
}

ALWAYS_INLINE struct span *identified_new(struct spans *spans, struct span_kind *kind,
					  const struct event *event, struct span_thread *thread,
					  uint64_t identity, enum span_sort sort)
{
	struct span *span =
		span_new(spans, kind, kind_label(spans, kind, event), event, thread, sort);

	span->key = identity_key(event, identity);
	blocks_note(spans, thread);
	thread->kinds_seen |= kind->bit;
	if (unlikely(!thread->first_identity) && weft_span_mode(identity) != WEFT_SPAN_RESUMED &&
	    weft_span_tid(identity))
		thread->first_identity = identity;
	return span;
}

/* A block on a fiber's stack may still be on the stack of the thread that the fiber has left. */
static struct span *span_find(struct spans *spans, const struct event *event,
			      const struct span_thread *thread, uint64_t identity)
{
	enum weft_span_mode mode = weft_span_mode(identity);
	uint64_t key = identity_key(event, identity);
	struct span *span = thread->top;

	if (span && span->sort == SORT_BLOCK && span->key == key)
		return span;
	blocks_index(spans);
	span = g_hash_table_lookup(spans->by_identity, &key);
	if (span && span->place == PLACE_STACK && span->owner != thread &&
	    mode != WEFT_SPAN_MOVED && !thread->thread.is_kernels && !thread->thread.namesake)
		return NULL;
	return span;
}

static NOINLINE void unusual_begin(struct spans *spans, struct span_use *use,
				   const struct event *event, struct span_thread *thread,
				   uint64_t identity)
{
	enum weft_span_mode mode = weft_span_mode(identity);
	uint64_t key = identity_key(event, identity);
	bool is_coroutine = event->type->meaning == MEANING_PYTHON_CALL;
	struct span *span;

	if (mode == WEFT_SPAN_LOOSE) {
		pair_begin(spans, use, event, thread);
		return;
	}
	span = mode == WEFT_SPAN_RESUMED ? g_hash_table_lookup(spans->by_identity, &key) : NULL;
	if (!span && mode == WEFT_SPAN_RESUMED)
		span = span_find(spans, event, thread, identity);
	if (span && span->sort == SORT_BLOCK) {
		/* Its suspension may have been lost. */
		if (span->place == PLACE_STACK)
			span_loosen(spans, span, PLACE_PARKED, event->time_ns);
		span_restack(spans, span, thread, event->time_ns);
		return;
	}
	span = identified_new(spans, use->kind, event, thread, identity,
			      is_coroutine ? SORT_BLOCK : SORT_TASK);
	span->is_task = spans->has_tasks = true;
	if (mode == WEFT_SPAN_RESUMED)
		span_make_early(spans, span);
	if (is_coroutine)
		stack_push(thread, span, event->time_ns);
	else
		span_loosen(spans, span, PLACE_FREE, event->time_ns);
	spans->opened(span, spans->data);
}

void identified_begin(struct spans *spans, struct span_use *use, const struct event *event,
		      struct span_thread *thread)
{
	uint64_t identity = event_identity(event);
	uint32_t depth = weft_span_depth(identity);
	struct span *span;

	if (unlikely(weft_span_mode(identity) != WEFT_SPAN_BLOCK)) {
		unusual_begin(spans, use, event, thread, identity);
		return;
	}
	if (unlikely(thread->top && thread->top->nr_blocks > depth))
		blocks_leave(spans, thread, depth, event->time_ns);
	span = identified_new(spans, use->kind, event, thread, identity, SORT_BLOCK);
	stack_push(thread, span, event->time_ns);
	if (depth != WEFT_SPAN_NO_DEPTH)
		span->nr_blocks = depth + 1;
	spans->opened(span, spans->data);
}

/*
 * An end with no beginning is of a span from before the trace, unless beginnings were left out, as
 * by a filter. Of the former, those that end later began earlier, and all before the thread's
 * first.
 */
static void unbegun_take(struct spans *spans, struct span_kind *kind, const struct event *event,
			 struct span_thread *thread, uint64_t identity)
{
	enum weft_span_mode mode = weft_span_mode(identity);
	bool may_be_early = mode == WEFT_SPAN_EARLY || !thread->first_identity ||
			    !identity_precedes(thread->first_identity, identity);

	if (mode == WEFT_SPAN_EARLY && thread_inherits(spans, thread))
		return;
	if (mode == WEFT_SPAN_BLOCK) {
		if (thread->early_identity && identity_precedes(thread->early_identity, identity) &&
		    event->type->machine->blind[false].until_ns == INT64_MIN &&
		    !event->type->meaning)
			spans_distrust(spans, kind->name + 1);
		thread->early_identity = identity;
	} else if (mode == WEFT_SPAN_EARLY && !kind->has_beginnings &&
		   thread->kinds_seen & kind->bit) {
		spans_distrust(spans, kind->name + 1);
	}
	thread->kinds_seen |= kind->bit;
	span_count_alone(spans, kind, kind_label(spans, kind, event), event, thread,
			 UNPAIRED_UNBEGUN, may_be_early);
}

static NOINLINE void unusual_end(struct spans *spans, struct span_use *use,
				 const struct event *event, struct span_thread *thread,
				 uint64_t identity)
{
	enum weft_span_mode mode = weft_span_mode(identity);
	struct span *span;

	if (mode == WEFT_SPAN_LOOSE) {
		pair_end(spans, use, event, thread);
		return;
	}
	span = mode == WEFT_SPAN_EARLY || mode == WEFT_SPAN_FORKED ?
		       NULL :
		       span_find(spans, event, thread, identity);
	if (!span) {
		/* The blocks inside it were left. A task that a child ends has the depth 0 too. */
		if (mode == WEFT_SPAN_BLOCK ||
		    (mode == WEFT_SPAN_FORKED && weft_span_depth(identity)))
			blocks_leave(spans, thread, weft_span_depth(identity), event->time_ns);
		if (mode != WEFT_SPAN_SUSPENDED && mode != WEFT_SPAN_FORKED)
			unbegun_take(spans, use->kind, event, thread, identity);
		return;
	}
	if (span->place == PLACE_STACK && span->owner != thread)
		spans_park(spans, span, 1U << SORT_BLOCK, event->time_ns);
	if (span->place == PLACE_PARKED && thread->thread.tid > 0)
		span_restack(spans, span, thread, event->time_ns);
	if (span->place == PLACE_STACK && span->above)
		spans_park(spans, span->above, 1U << SORT_BLOCK, event->time_ns);
	if (mode != WEFT_SPAN_SUSPENDED)
		span_close(spans, span, SPAN_FINISHED, event, thread);
	else if (span->place == PLACE_STACK)
		span_loosen(spans, span, PLACE_FREE, event->time_ns);
}

void identified_end(struct spans *spans, struct span_use *use, const struct event *event,
		    struct span_thread *thread)
{
	uint64_t identity = event_identity(event);
	struct span *top = thread->top;

	if (likely(top && weft_span_mode(identity) == WEFT_SPAN_BLOCK && top->sort == SORT_BLOCK &&
		   top->key == identity_key(event, identity)))
		top_finish(spans, top, event, thread);
	else
		unusual_end(spans, use, event, thread, identity);
}

/* An end of --call says in @use->shared whether the call returned. */
void probed_end(struct spans *spans, struct span_use *use, const struct event *event,
		struct span_thread *thread)
{
	int64_t how = slot_integer(&use->shared, event->payload, 0);
	struct span *span;

	if (likely(how == WEFT_CALL_RETURNED)) {
		identified_end(spans, use, event, thread);
		return;
	}
	span = span_find(spans, event, thread, event_identity(event));
	if (span && how == WEFT_CALL_UNWOUND) {
		span->unpairing = UNPAIRED_UNWOUND;
		span_close(spans, span, SPAN_UNPAIRED, event, thread);
	} else if (span) {
		span_unpair(spans, span, how == WEFT_CALL_LOST ? UNPAIRED_LOSS : UNPAIRED_UNSEEN);
	}
}

void python_end(struct spans *spans, struct span_use *use, const struct event *event,
		struct span_thread *thread)
{
	const struct span *top = thread->top;

	if (top && top->kind == use->kind && !top->is_task)
		python_exit_note(spans, top->label->whole ? top->label->whole : top->label, event);
	(event->type->identity.member ? identified_end : pair_end)(spans, use, event, thread);
}

void identified_leave(struct spans *spans, struct span_use *use, const struct event *event,
		      struct span_thread *thread)
{
	/* All the deeper blocks were left too, and the event may have no serial number. */
	blocks_leave(spans, thread, weft_span_depth(event_identity(event)), event->time_ns);
}
