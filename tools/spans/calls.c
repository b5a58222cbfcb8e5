// SPDX-License-Identifier: MIT
/*
 * Pairs the entries and exits of functions. They nest, unless Weft's helper names stack pointers to
 * say how they do not. LTTng's helper names none, and then a call site is all there is to go by.
 */
#include "tools/spans/frames.h"
#include "tools/spans/pairing.h"

#define FRAME_IS_TAIL 1
#define FRAME_IS_ELSEWHERE 2
#define JUMP_FROM_ELSEWHERE 1
#define JUMP_TO_ELSEWHERE 2
#define NEWER_UNKNOWN UINT32_MAX

/* A call on a fiber that lies further below another is not known to be on the same fiber. */
#define SAME_FIBER_BYTES 8192

/* Each loss may leave calls on a stack for good. An exit is sought among this many of them. */
#define MAX_STALE_CALLS 256

#define NESTING_SORTS (1U << SORT_CALL | 1U << SORT_BLOCK)

/* The earlier calls just below @span were left, and so were those that they had made. */
static void overwritten_drop(struct spans *spans, const struct span *span)
{
	struct span *old;

	while ((old = place_seek(spans, span->process, span->stack, true)) &&
	       span->stack - old->stack < SAME_STACK_BYTES && old->place == PLACE_PARKED &&
	       old->begin_ns < span->begin_ns &&
	       !(span->stack - old->stack <= MAX_DRIFT_BYTES && may_be_inlined(span, old))) {
		while (old->above && old->above->stack && old->above->stack <= old->stack &&
		       old->stack - old->above->stack < SAME_FIBER_BYTES)
			old = old->above;
		for (struct span *next; old && old->stack && old->stack < span->stack; old = next) {
			next = old->below;
			span_unpair(spans, old, UNPAIRED_LEFT);
		}
	}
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
	span->function = (uint64_t)event_integer(&span->begin, 0);
	span->naming = ++spans->nr_namings;
	overwritten_drop(spans, span);
	while ((twin = g_tree_lookup(spans->frames, span)) && twin->place == PLACE_PARKED)
		span_unpair(spans, twin, UNPAIRED_LEFT);
	span->twin = twin;
	g_tree_replace(spans->frames, span, span);
	g_tree_insert(spans->places, span, span);
}

static struct span *unnamed_from(struct span *span)
{
	while (span && (span->sort != SORT_CALL || span->stack))
		span = span->below;
	return span;
}

/* The oldest notice gives way: only a handler that never returned can have left so many. */
static void notice_keep(const struct event *event, struct span_thread *thread)
{
	int64_t flags = event_integer(event, 1);

	if (thread->nr_notices == MAX_NOTICES)
		memmove(thread->notices, thread->notices + 1,
			--thread->nr_notices * sizeof(*thread->notices));
	thread->notices[thread->nr_notices++] = (struct frame_notice){
		.stack = (uint64_t)event_integer(event, 0),
		.function = (uint64_t)event_integer(event, 2),
		.caller = (uint64_t)event_integer(event, 3),
		.time_ns = event->time_ns,
		.is_tail = flags & FRAME_IS_TAIL,
		.is_elsewhere = flags & FRAME_IS_ELSEWHERE,
	};
}

/* A signal handler has jumped out of a hook. The helper knows of @count calls that are not named.
 */
static void interrupted_drop(struct spans *spans, struct span_thread *thread, uint64_t count)
{
	struct span *newest = unnamed_from(thread->top);
	uint64_t nr_unnamed = 0;

	for (struct span *span = newest; span; span = unnamed_from(span->below))
		nr_unnamed++;
	if (newest && nr_unnamed == count + 1)
		span_unpair(spans, newest, UNPAIRED_LEFT);
}

void frames_take(struct spans *spans, struct span_use *use, const struct event *event,
		 struct span_thread *thread)
{
	g_autoptr(GPtrArray) calls = NULL;
	uint64_t count, nr_newer;
	struct field_ref stack;

	if (event->type->meaning == MEANING_FRAME) {
		notice_keep(event, thread);
		return;
	}
	if (!field_is(event_slot(event, 0), FIELD_ARRAY))
		return;
	count = field_elements(event_slot(event, 0), &stack);
	nr_newer = (uint64_t)event_integer(event, 1);
	thread->nr_notices = 0;
	if (nr_newer == NEWER_UNKNOWN) {
		interrupted_drop(spans, thread, count);
		nr_newer = 0;
	}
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

/* Returns what was announced for this event. Its stack pointer is 0 if nothing was. */
static struct frame_notice notice_take(const struct event *event, struct span_thread *thread)
{
	struct frame_notice notice = { 0 };

	if (thread->nr_notices)
		notice = thread->notices[--thread->nr_notices];
	if (machine_was_blind(event->type->machine, false, notice.time_ns))
		notice.stack = 0;
	return notice;
}

/* Says that @first and the calls that were parked inside it were left. */
static void chain_abandon(struct span *first)
{
	for (struct span *span = first; span && !span->is_left; span = span->above) {
		span->is_suspended = false;
		span->is_left = true;
	}
}

/* Parks the calls of fibers that are at the top of the thread's stack. Returns the outermost. */
static struct span *fibers_park(struct spans *spans, struct span_thread *thread, int64_t now_ns)
{
	struct span *last = NULL;

	for (struct span *span = thread->top; span; span = span->below) {
		if (span->sort == SORT_CALL && !span->is_elsewhere)
			break;
		last = span->sort == SORT_CALL ? span : last;
	}
	if (last)
		spans_park(spans, last, 1U << SORT_CALL, now_ns);
	return last;
}

/* The thread has switched to another stack with no jump, so those calls are still open. */
static void fibers_leave(struct spans *spans, struct span_thread *thread, int64_t now_ns)
{
	for (struct span *span = fibers_park(spans, thread, now_ns); span; span = span->above)
		span->is_suspended = true;
}

/* Whether a loss hides that the thread left the fiber's call, and went on on its own stack. */
static bool fiber_is_buried(const struct span *span)
{
	if (span->place != PLACE_STACK || !span->is_elsewhere || !span_was_blind(span, NULL))
		return false;
	while (span && (span->sort != SORT_CALL || span->is_elsewhere))
		span = span->above;
	return span;
}

/* Brings @span, and the calls around it, onto the stack of the thread that now runs it. */
static void call_resume(struct spans *spans, struct span *span, struct span_thread *thread,
			int64_t now_ns)
{
	if (fiber_is_buried(span))
		span_loosen(spans, span, PLACE_PARKED, now_ns);
	if (span->place == PLACE_STACK && span->owner != thread) {
		fibers_leave(spans, span->owner, now_ns);
		if (span->place == PLACE_STACK)
			spans_park(spans, span, NESTING_SORTS, now_ns);
	}
	if (span->place != PLACE_PARKED)
		return;
	fibers_leave(spans, thread, now_ns);
	chain_abandon(span->above);
	for (struct span *outer = span; outer; outer = outer->below)
		outer->is_suspended = outer->is_left = false;
	span_restack(spans, span, thread, now_ns);
}

/* Makes the thread's stack that of the fiber on which a call is entered. */
static void fiber_enter(struct spans *spans, struct span_thread *thread, uint64_t stack,
			int64_t now_ns)
{
	const struct process *process = thread->thread.process;
	struct span *caller = place_seek(spans, process, stack, false);

	while (caller && caller->is_left && caller->stack - stack < SAME_FIBER_BYTES &&
	       caller->stack < UINT64_MAX)
		caller = place_seek(spans, process, caller->stack + 1, false);
	if (caller && caller->is_elsewhere && caller->stack - stack < SAME_FIBER_BYTES)
		call_resume(spans, caller, thread, now_ns);
	else
		fibers_leave(spans, thread, now_ns);
}

/* Parks the calls that cannot be around the one which is entered. */
static NOINLINE void frames_leave(struct spans *spans, const struct event *event,
				  struct span_thread *thread, struct frame_notice *notice)
{
	uint64_t stack, call_site = (uint64_t)event_integer(event, 1);
	struct span *last = NULL;

	*notice = notice_take(event, thread);
	if (!notice->stack)
		return;
	stack = notice->caller ? notice->caller - 1 : notice->stack;
	if (notice->is_elsewhere)
		fiber_enter(spans, thread, stack, event->time_ns);
	else
		fibers_leave(spans, thread, event->time_ns);
	for (struct span *span = thread->top; span; span = span->below) {
		if (span->sort != SORT_CALL)
			continue;
		if (!span->stack || span->stack > stack ||
		    span->is_elsewhere != notice->is_elsewhere)
			break;
		/*
		 * An inlined function has the call site of its host, and about its stack pointer.
		 * It may be inlined into itself, but that makes no call of its host end unseen.
		 */
		if (!notice->caller && span->call_site == call_site &&
		    (span->function == (uint64_t)event_integer(event, 0) ?
			     span->stack == stack && !last :
			     stack - span->stack <= (call_site && !last ? MAX_DRIFT_BYTES : 0)))
			break;
		last = span;
	}
	/* A block above them may have begun since the jump. Its depth will tell. */
	if (last)
		spans_park(spans, last, 1U << SORT_CALL, event->time_ns);
}

static struct span *call_from(struct span *span)
{
	while (span && span->sort != SORT_CALL)
		span = span->below;
	return span;
}

/* Whether @span was inlined into the function in which the thread lands, at @stack. */
static bool call_shares_landing(const struct span *span, uint64_t stack)
{
	const struct span *host = call_from(span->below);

	if (!host || host->call_site != span->call_site || stack - span->stack > MAX_DRIFT_BYTES)
		return false;
	if (host->stack == span->stack || (span->call_site && may_be_inlined(span, host)))
		return host->stack + MAX_DRIFT_BYTES >= stack;
	return false;
}

/* @span has outlived a jump, and so has all around it on that stack that was not inlined. */
static void calls_confirm(struct span *span)
{
	bool is_elsewhere = span->is_elsewhere;

	for (; span && span->is_doubted && span->is_elsewhere == is_elsewhere; span = span->below)
		span->is_doubted = call_shares_landing(span, span->stack);
}

/* Parks the calls that lie below @stack. Nothing says which of those inlined there were left. */
static void calls_unwind(struct spans *spans, struct span_thread *thread, uint64_t stack,
			 bool is_elsewhere, int64_t now_ns)
{
	struct span *last = NULL, *first_doubted = NULL, *span;

	for (span = call_from(thread->top);
	     span && span->stack && span->stack <= stack && span->is_elsewhere == is_elsewhere;
	     span = call_from(span->below)) {
		if (call_shares_landing(span, stack)) {
			first_doubted = span;
		} else if (span->stack < stack) {
			last = span;
			first_doubted = NULL;
		}
	}
	if (last) {
		spans_park(spans, last, is_elsewhere ? 1U << SORT_CALL : NESTING_SORTS, now_ns);
		chain_abandon(last);
	}
	if (is_elsewhere && thread->top && thread->top->is_elsewhere)
		calls_confirm(thread->top);
	for (span = first_doubted; span; span = span->above)
		span->is_doubted |= span->sort == SORT_CALL || !is_elsewhere;
}

/*
 * The calls that a jump leaves are only parked: if it was a switch between fibers, their exits will
 * still come.
 */
void jump_take(struct spans *spans, struct span_use *use, const struct event *event,
	       struct span_thread *thread)
{
	uint64_t from = (uint64_t)event_integer(event, 0), to = (uint64_t)event_integer(event, 1);
	int64_t flags = event_integer(event, 2), now_ns = event->time_ns;
	struct span *span;

	if (thread->thread.tid < 0)
		return;
	if (!(flags & JUMP_FROM_ELSEWHERE)) {
		fibers_leave(spans, thread, now_ns);
	} else if (from != to) {
		fiber_enter(spans, thread, from, now_ns);
		/* The jump may be a switch, or the end of a fiber or a signal handler. */
		for (span = fibers_park(spans, thread, now_ns); span; span = span->above)
			span->is_doubted = true;
	}
	if (!to) {
		for (span = thread->top; span; span = span->below)
			span->is_doubted |= span->sort != SORT_PAIR;
		return;
	}
	if (flags & JUMP_TO_ELSEWHERE) {
		fiber_enter(spans, thread, to, now_ns);
		/* The function in which it lands may have no call in the trace. */
		span = place_seek(spans, thread->thread.process, to, true);
		if (span && span->place == PLACE_PARKED && to - span->stack < SAME_FIBER_BYTES)
			chain_abandon(span);
	}
	calls_unwind(spans, thread, to, flags & JUMP_TO_ELSEWHERE, now_ns);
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
	bool has_notice = thread->nr_notices;
	struct frame_notice notice;
	struct span *span;

	if (unlikely(thread->thread.tid < 0)) {
		threadless_take(spans, use, event, thread);
		return;
	}
	if (unlikely(has_notice))
		frames_leave(spans, event, thread, &notice);
	span = span_new(spans, use->kind, function_label(spans, event), event, thread, SORT_CALL);
	span->key = call_key(event);
	span->call_site = (uint64_t)event_integer(event, 1);
	span->is_unsure = span->label->is_distrusted | thread->thread.process->is_confused;
	stack_push(thread, span, event->time_ns);
	spans->opened(span, spans->data);
	if (unlikely(has_notice) && notice.stack) {
		span->is_elsewhere = notice.is_elsewhere;
		/* No event says when the thread comes back from the fiber. */
		if (span->is_elsewhere && span->below && !span->below->is_elsewhere)
			span->below->lacks_self = true;
		frame_name(spans, span, notice.stack);
	}
}

ALWAYS_INLINE bool call_is_ended_by(const struct span *span, const struct event *event)
{
	return span->sort == SORT_CALL && !span->stack &&
	       span->call_site == (uint64_t)event_integer(event, 1) && span->key == call_key(event);
}

static uint64_t call_bit(uint64_t key, uint64_t call_site)
{
	return site_bit(key * 31 + call_site);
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
		spans->skipped_calls |= call_bit(span->key, span->call_site);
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

/* Whether the exit may be that of a call in the trace, if threads switch between fibers unseen. */
static bool exit_may_be_stray(struct spans *spans, const struct event *event,
			      const struct span_thread *thread)
{
	const GPtrArray *threads = thread->thread.process->threads;
	uint64_t bit = call_bit(call_key(event), (uint64_t)event_integer(event, 1));

	if (event->type->machine->blind[false].lost_until_ns != INT64_MIN)
		return true;
	for (guint i = 0; i < threads->len && !(spans->skipped_calls & bit); i++) {
		const struct span_thread *other = threads->pdata[i];

		for (const struct span *span = other->top; span; span = span->below)
			spans->skipped_calls |= call_is_ended_by(span, event) ? bit : 0;
	}
	return spans->skipped_calls & bit;
}

/* Returns the thread's outermost call since the trace began, or since the latest loss. */
static struct span *first_call_find(const struct span_thread *thread)
{
	struct span *first = NULL;

	for (struct span *span = thread->top; span && !span_was_blind(span, NULL);
	     span = span->below)
		first = span->sort == SORT_CALL ? span : first;
	return first;
}

/*
 * The trace may begin, or a loss end, between an entry and the weft_frame before it. Gives up the
 * calls that this exit may therefore belong to, and returns whether there were any.
 */
static bool unannounced_drop(struct spans *spans, const struct event *event,
			     struct span_thread *thread, const struct frame_notice *notice)
{
	const GPtrArray *threads = thread->thread.process->threads;
	uint64_t function = notice->function ? notice->function : call_key(event);
	bool has_dropped = false;

	for (guint i = 0; i < threads->len; i++) {
		struct span_thread *other = threads->pdata[i];
		struct span *span =
			notice->is_elsewhere || other == thread ? first_call_find(other) : NULL;

		if (!span || span->is_elsewhere || (span->stack && !notice->is_elsewhere) ||
		    (uint64_t)event_integer(&span->begin, 0) != function ||
		    span->call_site != (uint64_t)event_integer(event, 1))
			continue;
		if (!notice->is_elsewhere)
			return true; /* The caller gives it up with those inside it. */
		span_unpair(spans, span, UNPAIRED_UNSURE);
		has_dropped = true;
	}
	return has_dropped;
}

/* The call began before the trace, or before a fork. Those that are open were inside it. */
static void unbegun_take(struct spans *spans, struct span_kind *kind, const struct event *event,
			 struct span_thread *thread, const struct frame_notice *notice)
{
	bool may_be_stray = thread->has_skipped && exit_may_be_stray(spans, event, thread);
	bool may_have_entry = notice->stack && unannounced_drop(spans, event, thread, notice);
	struct span *first = NULL;

	for (struct span *span = thread->top; span && !notice->is_elsewhere; span = span->below) {
		if (span->sort != SORT_CALL)
			continue;
		if (machine_was_blind(event->type->machine, false, span->begin_ns))
			break;
		/* Where the stack pointers are known, they say which calls were inside. */
		if (!(notice->stack && span->stack > notice->stack && !span->is_elsewhere))
			first = span;
	}
	if (first && (!may_be_stray || notice->stack))
		calls_skip(spans, thread, first, event->time_ns);
	if (thread_inherits(spans, thread))
		return;
	span_count_alone(spans, kind,
			 event->type->slots[0].member ? function_label(spans, event) :
							span_label_seek(spans, kind, event),
			 event, thread, UNPAIRED_UNBEGUN,
			 !may_be_stray && !may_have_entry && event->type->slots[0].member);
}

static struct span *unnamed_find(const struct span_thread *thread, const struct event *event)
{
	unsigned int nr_stale = 0;

	for (struct span *span = thread->top; span && nr_stale < MAX_STALE_CALLS;
	     span = span->below) {
		if (call_is_ended_by(span, event))
			return span;
		nr_stale += machine_was_blind(event->type->machine, false, span->begin_ns);
	}
	return NULL;
}

static NOINLINE void unusual_end(struct spans *spans, struct span_use *use,
				 const struct event *event, struct span_thread *thread)
{
	struct frame_notice notice = notice_take(event, thread);
	struct span *span = notice.stack ? frame_find(spans, event, thread, &notice) : NULL;

	if (thread->thread.tid < 0) {
		threadless_take(spans, use, event, thread);
		return;
	}
	if (!notice.stack)
		span = unnamed_find(thread, event);
	if (!span) {
		unbegun_take(spans, use->kind, event, thread, &notice);
		return;
	}
	call_resume(spans, span, thread, event->time_ns);
	if (!span->is_elsewhere)
		fibers_leave(spans, thread, event->time_ns);
	if (span->is_doubted)
		calls_confirm(span);
	span->is_doubted = false;
	/* The blocks above a fiber's call are on the thread's own stack. */
	if (span->above && span->is_elsewhere)
		spans_park(spans, span->above, 1U << SORT_CALL, event->time_ns);
	else if (span->above)
		calls_skip(spans, thread, span->above, event->time_ns);
	span_close(spans, span, SPAN_FINISHED, event, thread);
}

void call_end(struct spans *spans, struct span_use *use, const struct event *event,
	      struct span_thread *thread)
{
	struct span *top = thread->top;

	if (likely(top && !thread->nr_notices && call_is_ended_by(top, event)))
		top_finish(spans, top, event, thread);
	else
		unusual_end(spans, use, event, thread);
}
