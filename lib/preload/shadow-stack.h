/* SPDX-License-Identifier: MIT */
/*
 * A function's entry and exit carry no identity, so a reader pairs them by their order. Exceptions,
 * longjmp() and fibers break that order. The shadow stack follows a thread's open calls, and where
 * the order would mislead, it names calls by their stack pointers, in the events weft_frames and
 * weft_frame. Documentation/guide/unmodified-programs.md has the rules for reading them.
 *
 * Include this after the definitions of those two events.
 */
#ifndef WEFT_SHADOW_STACK_H
#define WEFT_SHADOW_STACK_H

#include <string.h>

#include "helper.h"
#include "own-stack.h"

/* In a hook: the stack pointer of the function that called it, and that function's frame pointer.
 */
#define CALLER_SP ((uintptr_t)__builtin_dwarf_cfa())
#define CALLER_FP (*(const uintptr_t *)__builtin_frame_address(0))

#define SHADOW_CALLS 60

/* In the flags of weft_frame: the exit's hook was tail-called, so the frame is already gone. */
#define FRAME_ABOVE 1

/* In the field "newer" of weft_frames: there may be one newer call, which will never end. */
#define NEWER_UNKNOWN UINT32_MAX

/* No two stacks have frames this close together. */
#define MIN_STACK_BYTES 2048

/* The kernel puts at least this much between a signal handler and what it interrupts. */
#define MIN_SIGNAL_FRAME_BYTES 512

/* On x86, the arguments of earlier calls may still lie on the stack when a hook is called. */
#if defined(__x86_64__) || defined(__i386__)
#define MAX_DRIFT_BYTES 128
#else
#define MAX_DRIFT_BYTES 0
#endif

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
	uintptr_t hook_sp; /* CALLER_SP of the hook that is running, or 0 */
	uint32_t top; /* the latest call */
	uint32_t named; /* the latest of calls[] that an event has named, and so all older ones */
	bool entering; /* the running hook has prepared calls[top + 1] */
	bool forgot; /* some call was dropped that may yet end, on a fiber inside this stack */
	struct own_stack stack;
	struct call calls[1 + SHADOW_CALLS];
} shadow = { .calls[0].sp = UINTPTR_MAX };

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

/* Names the calls up to calls[@last]. */
static NOINLINE void calls_name(uint32_t last, uint32_t newer, const void *ip)
{
	uint64_t stacks[SHADOW_CALLS];
	uint32_t count = 0;

	for (uint32_t i = shadow.named + 1; i <= last; i++)
		stacks[count++] = shadow.calls[i].sp;
	if (!count && newer != NEWER_UNKNOWN)
		return;
	weft_frames_fire(stacks, count, newer, ip);
	/* Last: if a handler jumps away from here, it does no harm to name the calls again. */
	shadow.named += count;
}

/* Drops the calls that lie below @sp. All must be named. */
static void calls_drop_below(uintptr_t sp)
{
	while (shadow.top && shadow.calls[shadow.top].sp < sp) {
		shadow.named = --shadow.top;
		shadow.forgot = true;
	}
	if (shadow.calls[0].sp < sp)
		shadow.calls[0].sp = sp;
}

static void calls_drop_oldest(const void *ip)
{
	const uint32_t half = SHADOW_CALLS / 2;

	calls_name(half, SHADOW_CALLS - half, ip);
	shadow.calls[0].sp = shadow.calls[half].sp;
	for (uint32_t i = half + 1; i <= SHADOW_CALLS; i++)
		shadow.calls[i - half] = shadow.calls[i];
	shadow.named -= half;
	shadow.top -= half;
}

/*
 * Says whether a hook at @sp may use the shadow stack. It clears *@interrupted if that hook will
 * never go on, because a signal handler jumped out of it.
 */
static bool shadow_claim(uintptr_t sp, uintptr_t *interrupted, const void *ip)
{
	if (!own_stack_has(&shadow.stack, sp))
		return false;
	if (!*interrupted)
		return true;
	if (sp + MIN_SIGNAL_FRAME_BYTES < *interrupted &&
	    own_stack_has(&shadow.stack, *interrupted))
		return false;
	if (on_alternate_stack())
		return false;
	*interrupted = 0;
	shadow.entering = false;
	if (shadow.named > shadow.top)
		shadow.named = shadow.top;
	calls_name(shadow.top, NEWER_UNKNOWN, ip);
	return true;
}

/* A function that is inlined has its host's stack pointer and call site. */
ALWAYS_INLINE bool call_nests(const struct call *call, const struct call *outer)
{
	return call->sp < outer->sp || (call->sp == outer->sp && call->site == outer->site);
}

static bool call_drifted(const struct call *call, const struct call *outer)
{
	return call->sp - outer->sp <= MAX_DRIFT_BYTES && call->site == outer->site &&
	       call->function != outer->function;
}

static NOINLINE uintptr_t enter_slowly(const void *function, const void *site, uintptr_t sp,
				       uintptr_t interrupted)
{
	struct call call = call_of(function, site, sp);
	const struct call *top;
	bool regular;

	if (!shadow_claim(sp, &interrupted, function)) {
		weft_frame_fire(sp, 0, function, function);
		return interrupted;
	}
	top = &shadow.calls[shadow.top];
	regular = !shadow.top || call_nests(&call, top) || call_drifted(&call, top);
	if (!regular) {
		calls_name(shadow.top, 0, function);
		weft_frame_fire(sp, 0, function, function);
	}
	if (!regular || !shadow.top)
		calls_drop_below(sp + !regular);
	if (shadow.top == SHADOW_CALLS)
		calls_drop_oldest(function);
	shadow.calls[shadow.top + 1] = call;
	if (regular)
		shadow.entering = true;
	else
		shadow.named = ++shadow.top;
	return 0;
}

/* Call this before the entry is fired, and then shadow_entered() with what it returns. */
ALWAYS_INLINE uintptr_t shadow_enter(const void *function, const void *site, uintptr_t sp)
{
	uintptr_t interrupted = READ_ONCE(shadow.hook_sp);
	struct call call = call_of(function, site, sp), *top;

	hook_mark(sp);
	top = &shadow.calls[shadow.top];
	if (unlikely(interrupted || shadow.top - 1 >= SHADOW_CALLS - 1 || sp < shadow.stack.low ||
		     !call_nests(&call, top)))
		return enter_slowly(function, site, sp, interrupted);
	top[1] = call;
	shadow.entering = true;
	return 0;
}

/*
 * A call is pushed after its entry and popped before its exit. So if a handler jumps out of a hook,
 * the trace has at most one open call more than the shadow stack, and never one less.
 */
ALWAYS_INLINE void shadow_entered(uintptr_t interrupted)
{
	if (likely(!interrupted)) {
		shadow.top += shadow.entering;
		shadow.entering = false;
	}
	hook_mark(interrupted);
}

/* Returns the latest call that is like @exit and has its stack pointer, or 0. */
static uint32_t call_at(const struct call *exit)
{
	for (uint32_t i = shadow.top; i && shadow.calls[i].sp <= exit->sp + MAX_DRIFT_BYTES; i--) {
		if (shadow.calls[i].sp == exit->sp && call_is_like(&shadow.calls[i], exit))
			return i;
	}
	return 0;
}

/* Returns the call that is like @exit and whose frame reaches up to @end, or 0. */
static uint32_t call_below(const struct call *exit, uintptr_t end)
{
	uint32_t found = 0, i;

	for (i = shadow.top; i && shadow.calls[i].sp < end; i--) {
		if (call_is_like(&shadow.calls[i], exit) &&
		    (!found || shadow.calls[i].sp > shadow.calls[found].sp))
			found = i;
	}
	if (!found || shadow.calls[i].sp < end)
		return 0;
	/* The call that ends could be a forgotten one, on a fiber between these two. */
	if (shadow.forgot && end - shadow.calls[found].sp >= MIN_STACK_BYTES &&
	    shadow.calls[i].sp - end >= MIN_STACK_BYTES)
		return 0;
	return found;
}

static uintptr_t distance(uintptr_t one, uintptr_t other)
{
	return one > other ? one - other : other - one;
}

/* Returns the nearest call that is like @exit, if only arguments can lie between them, or 0. */
static uint32_t call_near(const struct call *exit)
{
	uintptr_t least = MAX_DRIFT_BYTES + 1;
	uint32_t found = 0;

	for (uint32_t i = shadow.top; i && exit->sp < shadow.calls[0].sp; i--) {
		if (call_is_like(&shadow.calls[i], exit) &&
		    distance(shadow.calls[i].sp, exit->sp) < least) {
			least = distance(shadow.calls[i].sp, exit->sp);
			found = i;
		}
	}
	return found;
}

static NOINLINE uintptr_t exit_slowly(const void *function, const void *site, uintptr_t sp,
				      uintptr_t fp, bool tail_called, uintptr_t interrupted)
{
	struct call exit = call_of(function, site, sp);
	uintptr_t end = tail_called ? sp : 0;
	uint32_t found;

	if (!shadow_claim(sp, &interrupted, function)) {
		weft_frame_fire(sp, tail_called ? FRAME_ABOVE : 0, function, function);
		return interrupted;
	}
	found = tail_called ? 0 : call_at(&exit);
	if (!found && !tail_called && fp < shadow.stack.high - 2 * sizeof(fp))
		end = frame_end(sp, fp, exit.site);
	if (!found)
		found = end ? call_below(&exit, end) : call_near(&exit);
	if (found == shadow.top && found > shadow.named) {
		shadow.top--;
		return 0;
	}

	calls_name(shadow.top, 0, function);
	if (found) {
		shadow.forgot |= found < shadow.top;
		shadow.named = shadow.top = found - 1;
		weft_frame_fire(shadow.calls[found].sp, 0, function, function);
	} else {
		calls_drop_below(sp);
		weft_frame_fire(sp, tail_called ? FRAME_ABOVE : 0, function, function);
	}
	return 0;
}

/* Call this before the exit is fired, and then shadow_exited() with what it returns. */
ALWAYS_INLINE uintptr_t shadow_exit(const void *function, const void *site, uintptr_t sp,
				    uintptr_t fp, const void *returns_to)
{
	uintptr_t interrupted = READ_ONCE(shadow.hook_sp);
	struct call exit = call_of(function, site, sp);
	bool tail_called = returns_to == site;
	const struct call *top;

	hook_mark(sp);
	top = &shadow.calls[shadow.top];
	if (unlikely(interrupted || shadow.top <= shadow.named || !call_is_like(top, &exit) ||
		     (tail_called ? top[-1].sp != sp || top->sp >= sp : top->sp != sp)))
		return exit_slowly(function, site, sp, fp, tail_called, interrupted);
	shadow.top--;
	return 0;
}

ALWAYS_INLINE void shadow_exited(uintptr_t interrupted)
{
	hook_mark(interrupted);
}

#endif
