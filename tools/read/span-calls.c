// SPDX-License-Identifier: MIT
/*
 * Pairs the entries and exits of functions. They nest, unless Weft's helper names stack pointers to
 * say how they do not. LTTng's helper names none, and then a call site is all there is to go by.
 */
#include "tools/read/span-pairing.h"

#define FRAME_IS_TAIL 1

/* How far an exit's stack pointer may be from its entry's, if that entry may be missing. */
#define NEAR_STACK_BYTES 1024

#define NESTING_SORTS (1U << SORT_CALL | 1U << SORT_BLOCK)
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Returns the function's address, or 0 for the helper whose exits do not have it. */
ALWAYS_INLINE uint64_t call_key(const struct event *event)
{
	return *event->type->subject ? 0 : (uint64_t)event_integer(event, 0);
}

static int function_compare(const struct span *a, const struct span *b)
{
	if (a->process != b->process)
		return ORDER((uintptr_t)a->process, (uintptr_t)b->process);
	return a->key != b->key ? ORDER(a->key, b->key) : ORDER(a->call_site, b->call_site);
}

static int frame_compare(const void *first, const void *second)
{
	const struct span *a = first, *b = second;
	int order = function_compare(a, b);

	return order ? order : ORDER(a->stack, b->stack);
}

void frames_init(struct spans *spans)
{
	spans->frames = g_tree_new(frame_compare);
}

/*
 * Two frames cannot be in one place, so a parked call that had this stack pointer was left. One
 * that is on the stack may be the same function, inlined into itself. It waits behind the inner
 * one.
 */
static void frame_name(struct spans *spans, struct span *span, uint64_t stack)
{
	struct span *twin;

	if (!stack)
		return;
	span->stack = stack;
	span->process = span->thread->process;
	while ((twin = g_tree_lookup(spans->frames, span)) && twin->place == PLACE_PARKED)
		span_unpair(spans, twin, UNPAIRED_LEFT);
	span->twin = twin;
	g_tree_replace(spans->frames, span, span);
}

void frame_forget(struct spans *spans, struct span *span)
{
	struct span *inner = g_tree_lookup(spans->frames, span);

	if (inner != span) {
		while (inner->twin != span)
			inner = inner->twin;
		inner->twin = span->twin;
	} else if (span->twin) {
		g_tree_replace(spans->frames, span->twin, span->twin);
	} else {
		g_tree_remove(spans->frames, span);
	}
}

static struct span *unnamed_from(struct span *span)
{
	while (span && (span->sort != SORT_CALL || span->stack))
		span = span->below;
	return span;
}

void frames_take(struct spans *spans, struct span_use *use, const struct event *event,
		 struct span_thread *thread)
{
	g_autoptr(GPtrArray) calls = NULL;
	uint64_t count, nr_newer;
	struct field_ref stack;

	if (event->type->meaning == MEANING_FRAME) {
		thread->next_stack = (uint64_t)event_integer(event, 0);
		thread->next_is_tail = event_integer(event, 1) & FRAME_IS_TAIL;
		thread->next_stack_ns = event->time_ns;
		return;
	}
	if (!field_is(event_slot(event, 0), FIELD_ARRAY))
		return;
	count = field_elements(event_slot(event, 0), &stack);
	nr_newer = (uint64_t)event_integer(event, 1);
	calls = g_ptr_array_new();
	for (struct span *span = unnamed_from(thread->top);
	     span && calls->len < count &&
	     !machine_was_blind(event->type->machine, false, span->begin_ns);
	     span = unnamed_from(span->below)) {
		if (nr_newer)
			nr_newer--;
		else
			g_ptr_array_add(calls, span);
	}
	/* The oldest calls may have begun before the trace. */
	for (; count--; stack.at = field_end(stack)) {
		if (count < calls->len)
			frame_name(spans, calls->pdata[count], (uint64_t)field_integer(stack, 0));
	}
}

/* Returns the stack pointer that was announced for this event, or 0. */
static uint64_t stack_take(const struct event *event, struct span_thread *thread)
{
	uint64_t stack = thread->next_stack;

	thread->next_stack = 0;
	return machine_was_blind(event->type->machine, false, thread->next_stack_ns) ? 0 : stack;
}

/* Parks the calls that cannot be around one which is entered with that stack pointer. */
static NOINLINE uint64_t frames_leave(struct spans *spans, const struct event *event,
				      struct span_thread *thread)
{
	uint64_t stack = stack_take(event, thread), call_site = (uint64_t)event_integer(event, 1);
	struct span *last = NULL;

	for (struct span *span = thread->top; stack && span; span = span->below) {
		if (span->sort != SORT_CALL)
			continue;
		/* A function that was inlined has the stack pointer and the call site of its
		 * caller. */
		if (!span->stack || span->stack > stack ||
		    (span->stack == stack && span->call_site == call_site &&
		     (!call_site || span->key != call_key(event))))
			break;
		last = span;
	}
	if (last)
		spans_park(spans, last, NESTING_SORTS, event->time_ns);
	return stack;
}

ALWAYS_INLINE struct span_label *function_label(struct spans *spans, const struct event *event)
{
	uint64_t address = (uint64_t)event_integer(event, 0), process = event_process(event);
	struct memo *recent = &spans->recent_labels;
	const struct memo_entry *known;

	/* A label holds for as long as the symbol that it came from. */
	if (spans->maps->symbols)
		recent->era = spans->maps->symbols->era;
	known = memo_find(recent, address, process);
	return known ? known->answer :
		       memo_keep(recent, address, process,
				 function_label_seek(spans, process, address));
}

void call_begin(struct spans *spans, struct span_use *use, const struct event *event,
		struct span_thread *thread)
{
	uint64_t stack;
	struct span *span;

	if (unlikely(thread->thread.tid < 0)) {
		threadless_take(spans, use, event, thread);
		return;
	}
	stack = unlikely(thread->next_stack) ? frames_leave(spans, event, thread) : 0;
	span = span_new(spans, use->kind, function_label(spans, event), event, thread, SORT_CALL);
	span->key = call_key(event);
	span->call_site = (uint64_t)event_integer(event, 1);
	span->is_unsure = span->label->is_distrusted | thread->thread.process->is_confused;
	stack_push(thread, span, event->time_ns);
	spans->opened(span, spans->data);
	if (unlikely(stack))
		frame_name(spans, span, stack);
}

static struct span *frame_find(struct spans *spans, const struct event *event,
			       struct span_thread *thread, uint64_t stack)
{
	const struct process *process = thread->thread.process;
	const struct span wanted = { .process = process,
				     .key = call_key(event),
				     .call_site = (uint64_t)event_integer(event, 1),
				     .stack = stack };
	GTreeNode *node = g_tree_lower_bound(spans->frames, &wanted);
	struct span *span;

	if (thread->next_is_tail)
		node = node ? g_tree_node_previous(node) : g_tree_node_last(spans->frames);
	span = node ? g_tree_node_value(node) : NULL;
	if (!span || function_compare(span, &wanted))
		return NULL;
	if (MAX(span->stack, stack) - MIN(span->stack, stack) <= NEAR_STACK_BYTES)
		return span;
	return process->is_born && !process->is_forked && !spans->events->window.begin.given &&
			       !machine_was_blind(process->machine, false, process->first_ns) ?
		       span :
		       NULL;
}

ALWAYS_INLINE bool call_is_ended_by(const struct span *span, const struct event *event)
{
	return span->sort == SORT_CALL && span->call_site == (uint64_t)event_integer(event, 1) &&
	       span->key == call_key(event);
}

/*
 * The calls from @first up had no exit. If one from the same call site has seemed to end inside one
 * of them, that exit may have been its own, and nothing in the trace says which.
 */
static void skipped_review(struct spans *spans, struct span_thread *thread, struct span *first)
{
	uint64_t sites = 0;

	for (const struct span *span = thread->top; span != first->below; span = span->below) {
		if (span->sort != SORT_CALL || span->stack)
			continue;
		thread->has_skipped = true;
		sites |= span->inner_sites;
		if (sites & site_bit(span->call_site) && span->inner_sites &&
		    !machine_was_blind(thread->thread.machine, false, span->begin_ns))
			spans_distrust(spans, label_token(span->label));
	}
}

static void calls_skip(struct spans *spans, struct span_thread *thread, struct span *first,
		       int64_t now_ns)
{
	skipped_review(spans, thread, first);
	spans_park(spans, first, NESTING_SORTS, now_ns);
}

/* The call began before the trace, or before a fork. Those that are open were inside it. */
static void unbegun_take(struct spans *spans, struct span_kind *kind, const struct event *event,
			 struct span_thread *thread)
{
	bool had_skipped = thread->has_skipped;
	struct span *first = NULL;

	for (struct span *span = thread->top; span; span = span->below)
		first = span->sort == SORT_CALL ? span : first;
	if (first && !had_skipped &&
	    !machine_was_blind(event->type->machine, false, first->begin_ns))
		calls_skip(spans, thread, first, event->time_ns);
	if (thread->thread.process->is_forked &&
	    !machine_was_blind(event->type->machine, false, thread->thread.process->first_ns))
		return;
	span_count_alone(spans, kind,
			 event->type->slots[0].member ? function_label(spans, event) :
							span_label_seek(spans, kind, event),
			 event, thread, UNPAIRED_UNBEGUN,
			 !had_skipped && event->type->slots[0].member);
}

static NOINLINE void unusual_end(struct spans *spans, struct span_use *use,
				 const struct event *event, struct span_thread *thread)
{
	uint64_t stack = stack_take(event, thread);
	struct span *span = stack ? frame_find(spans, event, thread, stack) : NULL;

	if (thread->thread.tid < 0) {
		threadless_take(spans, use, event, thread);
		return;
	}
	if (!stack) {
		for (span = thread->top; span && !call_is_ended_by(span, event);)
			span = span->below;
	}
	if (!span) {
		unbegun_take(spans, use->kind, event, thread);
		return;
	}
	if (span->place == PLACE_STACK && span->owner != thread)
		spans_park(spans, span, NESTING_SORTS, event->time_ns);
	if (span->place == PLACE_PARKED)
		span_restack(spans, span, thread, event->time_ns);
	if (span->above)
		calls_skip(spans, thread, span->above, event->time_ns);
	span_close(spans, span, SPAN_FINISHED, event, thread);
}

void call_end(struct spans *spans, struct span_use *use, const struct event *event,
	      struct span_thread *thread)
{
	struct span *top = thread->top;

	if (likely(top && !thread->next_stack && call_is_ended_by(top, event)))
		top_finish(spans, top, event, thread);
	else
		unusual_end(spans, use, event, thread);
}
