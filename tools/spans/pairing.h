/* SPDX-License-Identifier: MIT */
/* What the ways of pairing events share: above all each thread's stack of open spans. */
#ifndef WEFT_SPANS_PAIRING_H
#define WEFT_SPANS_PAIRING_H

#include "tools/spans/spans.h"

typedef void span_take_fn(struct spans *spans, struct span_use *use, const struct event *event,
			  struct span_thread *thread);

span_take_fn python_end, identified_begin, identified_end, identified_leave; /* identities.c */
span_take_fn probed_end; /* the same */
span_take_fn call_begin, call_end, frames_take, jump_take; /* calls.c */
span_take_fn pair_begin, pair_end, probe_begin, probe_end; /* pairs.c */
span_take_fn keyed_begin, keyed_end; /* keys.c */

/* keys.c: takes an event that names no thread. Its span must not overlap another of its name.
 */
void threadless_take(struct spans *spans, struct span_use *use, const struct event *event,
		     struct span_thread *thread);

/* pairs.c: distrusts the kind, if its ends have shown by a field that they do not nest. */
void pairs_review(struct spans *spans, struct span_kind *kind);

/* pairs.c: what stands in @spans->distrusted for the belief that the kind's spans do not nest. */
const void *flat_token(const struct span_kind *kind);

/* kinds.c */
void span_kinds_init(struct spans *spans);
struct span_uses *span_uses_find(struct spans *spans, const struct event_type *type);

/* names.c */
void span_names_init(struct spans *spans);
void span_names_settle(struct spans *spans);
struct span_label *span_label_seek(struct spans *spans, struct span_kind *kind,
				   const struct event *event);
struct span_label *function_label_seek(struct spans *spans, uint64_t process, uint64_t address);

/* Returns the part of @whole that --by makes of the event, or NULL if it lacks the field. */
struct span_label *split_label(struct spans *spans, struct span_label *whole,
			       const struct event *event);

/* Takes the exit of a Python function with that label. A generator will be entered again at its
 * line. */
void python_exit_note(struct spans *spans, struct span_label *label, const struct event *event);

/* What stands for the label or the kind in @spans->distrusted. */
const void *label_token(const struct span_label *label);

ALWAYS_INLINE struct span_label *kind_label(struct spans *spans, struct span_kind *kind,
					    const struct event *event)
{
	return likely(kind->label) ? kind->label : span_label_seek(spans, kind, event);
}

/*
 * store.c: says that the spans which @token stands for were paired wrongly. That is a kind's name,
 * its name's second byte for those that seemed to begin before the trace, or a label's token.
 */
void spans_distrust(struct spans *spans, const void *token);

struct span *span_allocate(struct spans *spans, struct span_thread *thread);
void span_split(struct spans *spans, struct span *span);

/* Closes a span, wherever it is. @end may be NULL, and then @thread too. */
void span_close(struct spans *spans, struct span *span, enum span_outcome outcome,
		const struct event *end, struct span_thread *thread);
void span_unpair(struct spans *spans, struct span *span, enum unpairing why);

/* Counts an event that has no partner. If @may_be_early, its beginning may precede the trace. */
void span_count_alone(struct spans *spans, struct span_kind *kind, struct span_label *label,
		      const struct event *event, struct span_thread *thread, enum unpairing why,
		      bool may_be_early);

/* Says that the span began before its first event in the trace. */
void span_make_early(struct spans *spans, struct span *span);

/* Takes a span off the stack, or begins one that is on none. It can then be found by its identity.
 */
void span_loosen(struct spans *spans, struct span *span, enum span_place place, int64_t now_ns);

/* Parks the spans from the top down to @last whose sorts are among the bits of @sorts. */
void spans_park(struct spans *spans, struct span *last, unsigned int sorts, int64_t now_ns);

/* Puts a loose span onto the thread's stack, over those that were parked beneath it. */
void span_restack(struct spans *spans, struct span *span, struct span_thread *thread,
		  int64_t now_ns);

/* Lets the blocks on all stacks be found by their identities too. Few traces need that. */
void blocks_index(struct spans *spans);

/* Notes that the thread's stack may have blocks that blocks_index() has yet to see. */
ALWAYS_INLINE void blocks_note(struct spans *spans, struct span_thread *thread)
{
	if (likely(thread->is_unindexed))
		return;
	thread->is_unindexed = true;
	thread->next_unindexed = spans->unindexed;
	spans->unindexed = thread;
}

/* Whether events may be missing that would have given the span another end, or none. */
bool span_was_blind(const struct span *span, const struct event *end);

/* Whether outer_find() finds a span that neither a loss nor a contradiction has touched. */
bool has_sure_outer(const struct span *span);

/* Tells the nearest span with the same label around @span of the time that the total has. */
void outer_tell(struct span *span, int64_t counted_ns);

/* Whether an end with no beginning, in that thread, can only be of a span that it inherited. */
bool thread_inherits(const struct spans *spans, const struct span_thread *thread);

ALWAYS_INLINE uint64_t site_bit(uint64_t call_site)
{
	return 1ULL << (call_site * 0x9e3779b97f4a7c15ULL >> 58);
}

ALWAYS_INLINE void outer_add(struct span *outer, struct span *span, int64_t counted_ns,
			     bool is_finished)
{
	outer->inner_ns += counted_ns - span->passed_ns;
	outer->inner_sites |= span->inner_sites;
	if (is_finished && span->sort == SORT_CALL)
		outer->inner_sites |= site_bit(span->call_site);
	span->passed_ns = counted_ns;
}

ALWAYS_INLINE struct span *span_new(struct spans *spans, struct span_kind *kind,
				    struct span_label *label, const struct event *event,
				    struct span_thread *thread, enum span_sort sort)
{
	struct span *span =
		likely(spans->free_spans) ? spans->free_spans : span_allocate(spans, thread);

	spans->free_spans = span->below;
	/* In two parts, since a compiler clears more than that with a slow string instruction. */
	memset(&span->self_ns, 0, offsetof(struct span, mark) - offsetof(struct span, self_ns));
	memset(&span->mark, 0, sizeof(*span) - offsetof(struct span, mark));
	span->kind = kind;
	span->label = label;
	span->thread = &thread->thread;
	span->owner = thread;
	span->begin_ns = event->time_ns;
	span->sort = (uint8_t)sort;
	event_keep(&span->begin, &span->room, event);
	if (unlikely(spans->choice->by))
		span_split(spans, span);
	return span;
}

ALWAYS_INLINE void span_free(struct spans *spans, struct span *span)
{
	event_release(&span->begin);
	span->below = spans->free_spans;
	spans->free_spans = span;
}

ALWAYS_INLINE void stack_push(struct span_thread *thread, struct span *span, int64_t now_ns)
{
	struct span *below = thread->top;

	span->below = below;
	span->above = NULL;
	span->place = PLACE_STACK;
	span->stacked_ns -= now_ns;
	span->label_bits = span->label->bit;
	span->nr_blocks = 0;
	if (below) {
		below->above = span;
		below->self_ns += now_ns - thread->top_ns;
		span->label_bits |= below->label_bits;
		span->nr_blocks = below->nr_blocks;
	}
	thread->top = span;
	thread->top_ns = now_ns;
}

/* Leaves @span->below as it is. */
ALWAYS_INLINE void stack_pop(struct span_thread *thread, struct span *span, int64_t now_ns)
{
	span->self_ns += now_ns - thread->top_ns;
	span->stacked_ns += now_ns;
	thread->top = span->below;
	thread->top_ns = now_ns;
	if (span->below)
		span->below->above = NULL;
}

/* Ends the span at the top of the thread's stack. Nothing is unusual about most of them. */
ALWAYS_INLINE void top_finish(struct spans *spans, struct span *span, const struct event *end,
			      struct span_thread *thread)
{
	struct span *below = span->below;

	if (unlikely(span->extra || span->stack ||
		     span->is_early | span->is_unsure | span->is_provisional) ||
	    unlikely(span->begin_ns <= end->type->machine->blind_until_ns)) {
		span_close(spans, span, SPAN_FINISHED, end, thread);
		return;
	}
	stack_pop(thread, span, end->time_ns);
	span->kind->nr_pairs_open -= span->sort == SORT_PAIR;
	span->end_ns = end->time_ns;
	span->outcome = SPAN_FINISHED;
	span->is_whole = !span->lacks_self;
	if (below && below->label == span->label && likely(below->begin_ns <= span->begin_ns))
		outer_add(below, span, span->end_ns - span->begin_ns, true);
	else if (below && unlikely(below->label_bits & span->label->bit))
		outer_tell(span, span->end_ns - span->begin_ns);
	spans->closed(span, end, &thread->thread, spans->data);
	span_free(spans, span);
}

#endif
