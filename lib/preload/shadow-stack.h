/* SPDX-License-Identifier: MIT */
/*
 * A function's entry and exit carry no identity, so a reader pairs them by their order. Exceptions,
 * longjmp() and fibers break that order. The shadow stack follows a thread's open calls, and where
 * the order would mislead, it names calls by their stack pointers, in the events weft_frames and
 * weft_frame. Documentation/guide/unmodified-programs.md has the rules for reading them.
 *
 * This defines the hooks. Include it after those two events, weft_jump, entry_fire() and
 * exit_fire().
 */
#ifndef WEFT_SHADOW_STACK_H
#define WEFT_SHADOW_STACK_H

#include "functions.h"
#include "own-stack.h"

#define SHADOW_CALLS 58

/* The flags of weft_frame. */
#define FRAME_ABOVE 1 /* the exit's hook was tail-called, so the frame is already gone */
#define FRAME_ELSEWHERE 2 /* it is not on the thread's own stack */

/* The flags of weft_jump. */
#define JUMP_FROM_ELSEWHERE 1
#define JUMP_TO_ELSEWHERE 2

/* In hook_sp: no hook is running, but the last one ran on another stack. */
#define WAS_ELSEWHERE 1

/* In the field "newer" of weft_frames: there may be one newer call, which will never end. */
#define NEWER_UNKNOWN UINT32_MAX

/* No two stacks have frames this close together. */
#define MIN_STACK_BYTES 2048

/* The kernel puts at least this much between a signal handler and what it interrupts. */
#define MIN_SIGNAL_FRAME_BYTES 512

#if defined(__x86_64__) || defined(__i386__)
#define ON_X86 true
#else
#define ON_X86 false
#endif

/* On x86, the arguments of earlier calls may still lie on the stack when a hook is called. */
#define MAX_DRIFT_BYTES (ON_X86 ? 128U : 0)

struct call {
	uintptr_t sp; /* at its entry */
	uint32_t function; /* the low halves of the addresses */
	uint32_t site;
};

/*
 * It holds only calls on the thread's own stack. Any other may go on in another thread while this
 * one fires nothing more, and so is named at once.
 *
 * calls[0] is no call. Its sp is a bound: the calls that made room for newer ones lie at or above
 * it.
 */
THREAD_LOCAL struct {
	uintptr_t hook_sp; /* CALLER_SP of the hook that is running, 0, or WAS_ELSEWHERE */
	/* These three are NULL until the thread first makes a call. */
	struct call *top; /* the latest call */
	struct call *named; /* the latest that an event has named, and so all older ones */
	struct call *last; /* the end of calls[] */
	bool forgot; /* some call was dropped that may yet end, on a fiber inside this stack */
	struct own_stack stack;
	struct call calls[1 + SHADOW_CALLS];
} shadow;

static bool process_made_calls;

ALWAYS_INLINE struct call call_of(const void *function, const void *site, uintptr_t sp)
{
	return (struct call){ sp, (uint32_t)(uintptr_t)function, (uint32_t)(uintptr_t)site };
}

ALWAYS_INLINE bool call_is_like(const struct call *call, const struct call *other)
{
	return call->function == other->function && call->site == other->site;
}

/* A signal handler that finds hook_sp set names each of its calls, and leaves the rest alone. */
ALWAYS_INLINE void hook_mark(uintptr_t sp)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	WRITE_ONCE(shadow.hook_sp, sp);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* Names the calls up to @last. */
static NOINLINE void calls_name(struct call *last, uint32_t newer, const void *ip)
{
	uint64_t stacks[SHADOW_CALLS];
	uint32_t count = 0;

	for (const struct call *call = shadow.named + 1; call <= last; call++)
		stacks[count++] = call->sp;
	if (!count && newer != NEWER_UNKNOWN)
		return;
	weft_frames_fire(stacks, count, newer, ip);
	/* Last: if a handler jumps away from here, it does no harm to name the calls again. */
	shadow.named = last;
}

/* Drops the calls that lie below @sp. All must be named. */
static void calls_drop_below(uintptr_t sp)
{
	while (shadow.top > shadow.calls && shadow.top->sp < sp) {
		shadow.named = --shadow.top;
		shadow.forgot = true;
	}
	if (shadow.calls[0].sp < sp)
		shadow.calls[0].sp = sp;
}

static void calls_drop_oldest(const void *ip)
{
	const uint32_t half = SHADOW_CALLS / 2;

	calls_name(shadow.calls + half, SHADOW_CALLS - half, ip);
	shadow.calls[0].sp = shadow.calls[half].sp;
	for (struct call *call = shadow.calls + 1; call + half <= shadow.last; call++)
		*call = call[half];
	shadow.named -= half;
	shadow.top -= half;
}

static void shadow_start(void)
{
	WRITE_ONCE(process_made_calls, true);
	own_stack_init(&shadow.stack);
	shadow.calls[0].sp = shadow.stack.high;
	shadow.top = shadow.named = shadow.calls;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	shadow.last = shadow.calls + SHADOW_CALLS;
}

/* Says whether the hook at @interrupted will never go on, because a handler jumped out of it. */
static bool hook_was_left(uintptr_t interrupted, uintptr_t sp)
{
	return (sp + MIN_SIGNAL_FRAME_BYTES >= interrupted ||
		!own_stack_has(&shadow.stack, interrupted)) &&
	       !on_alternate_stack();
}

/* Takes over from a hook that will never go on. */
static void shadow_recover(const void *ip)
{
	if (shadow.named > shadow.top)
		shadow.named = shadow.top;
	calls_name(shadow.top, NEWER_UNKNOWN, ip);
}

/*
 * Says whether a hook at @sp may use the shadow stack. If not, it sets *@flags for weft_frame.
 * *@mark is what the hook found in hook_sp, and becomes what it must leave there.
 */
static bool shadow_claim(uintptr_t sp, uintptr_t *mark, uint8_t *flags, const void *ip)
{
	bool interrupts = *mark > WAS_ELSEWHERE;

	if (!READ_ONCE(helper_started))
		return false;
	if (!shadow.last)
		shadow_start();
	if (!own_stack_has(&shadow.stack, sp)) {
		*flags |= FRAME_ELSEWHERE;
		if (!interrupts) {
			calls_name(shadow.top, 0, ip);
			*mark = WAS_ELSEWHERE;
		}
		return false;
	}
	if (interrupts) {
		if (!hook_was_left(*mark, sp))
			return false;
		shadow_recover(ip);
	}
	*mark = 0;
	return true;
}

/* A function that is inlined has its host's stack pointer and call site. */
ALWAYS_INLINE bool call_nests(const struct call *call, const struct call *outer)
{
	return call->sp < outer->sp || (call->sp == outer->sp && call->site == outer->site);
}

/* Whether @outer made @call with nothing between them. Only on x86 does the stack tell. */
ALWAYS_INLINE __attribute__((no_sanitize("address"))) bool call_made(const struct call *outer,
								     const struct call *call)
{
	return ON_X86 && (uint32_t)((const uintptr_t *)outer->sp)[-1] == call->site;
}

/* Whether the first call below @outer's frame came from @site. There must be one. */
static bool call_was_made_at(const struct call *outer, uint32_t site)
{
	const struct call *inner = outer + 1;

	while (inner->sp >= outer->sp)
		inner++;
	return inner->site == site;
}

/*
 * After a jump, a call with a large frame lies below the calls that were left, as if they had made
 * it. Returns the stack pointer of the older call that did make it, or 0.
 */
static uintptr_t caller_find(const struct call *call)
{
	if (!ON_X86 || call->sp >= shadow.top->sp || call_made(shadow.top, call))
		return 0;
	/* It may be inlined, below arguments or an array that its host has put on the stack. */
	if (call->site == shadow.top->site)
		return 0;
	for (const struct call *outer = shadow.top - 1; outer > shadow.calls; outer--) {
		if (outer->sp <= shadow.top->sp || !call_made(outer, call))
			continue;
		/* The same code may have made another call, in a recursion or on another fiber. */
		if (outer->function == shadow.top->function ||
		    (outer->sp - call->sp >= MIN_STACK_BYTES &&
		     call_was_made_at(outer, call->site)))
			return 0;
		return outer->sp;
	}
	return 0;
}

static bool call_drifted(const struct call *call, const struct call *outer)
{
	return call->sp - outer->sp <= MAX_DRIFT_BYTES && call->site == outer->site &&
	       call->function != outer->function;
}

/*
 * A call is pushed after its entry and popped before its exit. So if a handler jumps out of a hook,
 * the trace has at most one open call more than the shadow stack, and never one less.
 */
ALWAYS_INLINE void call_enter(void *function, void *site, uintptr_t sp)
{
	shadow.top[1] = call_of(function, site, sp);
	entry_fire(function, site);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	shadow.top++;
}

static NOINLINE void enter_slowly(void *function, void *site, uintptr_t sp, uintptr_t mark)
{
	struct call call = call_of(function, site, sp);
	bool regular = !mark;
	uintptr_t caller_sp;
	uint8_t flags = 0;

	helper_start();
	if (!shadow_claim(sp, &mark, &flags, function)) {
		weft_frame_fire(sp, flags, function, 0, function);
		entry_fire(function, site);
		hook_mark(mark);
		return;
	}
	caller_sp = shadow.top > shadow.calls ? caller_find(&call) : 0;
	if (caller_sp) {
		regular = false;
		calls_name(shadow.top, 0, function);
		calls_drop_below(caller_sp);
	} else if (shadow.top == shadow.calls) {
		calls_drop_below(sp + 1);
	} else if (!call_nests(&call, shadow.top) && !call_drifted(&call, shadow.top)) {
		regular = false;
		calls_name(shadow.top, 0, function);
		calls_drop_below(sp);
		if (!call_nests(&call, shadow.top))
			calls_drop_below(sp + 1);
	}
	if (shadow.top == shadow.last)
		calls_drop_oldest(function);
	if (!regular)
		weft_frame_fire(sp, 0, function, caller_sp, function);
	call_enter(function, site, sp);
	if (!regular)
		shadow.named = shadow.top;
	hook_mark(0);
}

void __cyg_profile_func_enter(void *function, void *call_site)
{
	uintptr_t mark = READ_ONCE(shadow.hook_sp), sp = CALLER_SP;
	struct call call = call_of(function, call_site, sp);

	hook_mark(sp);
	if (unlikely(mark || !READ_ONCE(*load_acquire(&helper_is_ready)) ||
		     shadow.top >= shadow.last || sp < shadow.stack.low ||
		     !call_nests(&call, shadow.top) ||
		     (ON_X86 && sp != shadow.top->sp && !call_made(shadow.top, &call)))) {
		enter_slowly(function, call_site, sp, mark);
		return;
	}
	call_enter(function, call_site, sp);
	hook_mark(0);
}

/* Returns the latest call that is like @exit and has its stack pointer, or NULL. */
static struct call *call_at(const struct call *exit)
{
	for (struct call *call = shadow.top;
	     call > shadow.calls && call->sp <= exit->sp + MAX_DRIFT_BYTES; call--) {
		if (call->sp == exit->sp && call_is_like(call, exit))
			return call;
	}
	return NULL;
}

/* Returns the call that is like @exit and whose frame reaches up to @end, or NULL. */
static struct call *call_below(const struct call *exit, uintptr_t end)
{
	struct call *found = NULL, *call;

	for (call = shadow.top; call > shadow.calls && call->sp < end; call--) {
		if (call_is_like(call, exit) && (!found || call->sp > found->sp))
			found = call;
	}
	if (!found || call->sp < end)
		return NULL;
	/* The call that ends may be a forgotten one, unless its caller is still here. */
	return shadow.forgot && call->sp - end >= MIN_STACK_BYTES ? NULL : found;
}

/* Returns the nearest call that is like @exit, if only arguments can lie between them, or NULL. */
static struct call *call_near(const struct call *exit)
{
	uintptr_t least = MAX_DRIFT_BYTES + 1;
	struct call *found = NULL;

	if (exit->sp >= shadow.calls[0].sp)
		return NULL;
	for (struct call *call = shadow.top; call > shadow.calls; call--) {
		uintptr_t distance =
			call->sp > exit->sp ? call->sp - exit->sp : exit->sp - call->sp;

		if (distance < least && call_is_like(call, exit)) {
			least = distance;
			found = call;
		}
	}
	return found;
}

static struct call *call_find(const struct call *exit, uintptr_t fp, bool tail_called)
{
	struct call *found;
	uintptr_t end = 0;

	if (tail_called)
		return call_below(exit, exit->sp);
	found = call_at(exit);
	if (found)
		return found;
	if (fp < shadow.stack.high - 2 * sizeof(fp))
		end = frame_end(exit->sp, fp, exit->site);
	return end ? call_below(exit, end) : call_near(exit);
}

static NOINLINE void exit_slowly(void *function, void *site, uintptr_t sp, uintptr_t mark,
				 uintptr_t fp, bool tail_called)
{
	struct call exit = call_of(function, site, sp);
	uint8_t flags = tail_called ? FRAME_ABOVE : 0;
	bool claimed = shadow_claim(sp, &mark, &flags, function);
	struct call *found = claimed ? call_find(&exit, fp, tail_called) : NULL;

	if (found && found == shadow.top && found > shadow.named) {
		shadow.top--;
	} else if (found) {
		calls_name(shadow.top, 0, function);
		shadow.forgot |= found < shadow.top;
		shadow.named = shadow.top = found - 1;
		weft_frame_fire(found->sp, 0, function, 0, function);
	} else {
		if (claimed) {
			calls_name(shadow.top, 0, function);
			calls_drop_below(sp);
		}
		weft_frame_fire(sp, flags, function, 0, function);
	}
	exit_fire(function, site);
	hook_mark(mark);
}

void __cyg_profile_func_exit(void *function, void *call_site)
{
	uintptr_t mark = READ_ONCE(shadow.hook_sp), sp = CALLER_SP;
	struct call exit = call_of(function, call_site, sp), *top;
	bool tail_called = CALL_SITE == call_site;

	hook_mark(sp);
	top = shadow.top;
	if (unlikely(mark || top <= shadow.named || !call_is_like(top, &exit) ||
		     (tail_called ? top[-1].sp != sp || top->sp >= sp : top->sp != sp))) {
		exit_slowly(function, call_site, sp, mark, CALLER_FP, tail_called);
		return;
	}
	shadow.top = top - 1;
	exit_fire(function, call_site);
	hook_mark(0);
}

/* Whether the latest call goes on at @sp. One that was inlined there may have been left. */
static bool top_survives(uintptr_t sp)
{
	const struct call *top = shadow.top;

	if (top->sp != sp || top == shadow.calls)
		return top->sp > sp;
	return top[-1].sp != sp && top[-1].site != top->site;
}

/* The calls stay on the shadow stack, since a jump may be a switch to a fiber that jumps back. */
void jump_announce(uintptr_t from, uintptr_t to, const void *ip)
{
	uintptr_t mark = READ_ONCE(shadow.hook_sp);
	uint8_t flags = 0;

	if (!READ_ONCE(process_made_calls))
		return;
	hook_mark(from);
	helper_start();
	if (!shadow.last)
		shadow_start();
	if (!own_stack_has(&shadow.stack, from))
		flags |= JUMP_FROM_ELSEWHERE;
	if (to && !own_stack_has(&shadow.stack, to))
		flags |= JUMP_TO_ELSEWHERE;
	if (mark || flags || !to || !top_survives(to)) {
		if (mark <= WAS_ELSEWHERE) {
			calls_name(shadow.top, 0, ip);
			mark = flags ? WAS_ELSEWHERE : mark;
		} else if (!(flags & JUMP_TO_ELSEWHERE) && to >= mark &&
			   own_stack_has(&shadow.stack, mark)) {
			shadow_recover(ip);
			mark = WAS_ELSEWHERE;
		}
		weft_jump_fire(from, to, flags, ip);
	}
	hook_mark(mark);
}

#endif
