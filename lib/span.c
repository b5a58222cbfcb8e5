// SPDX-License-Identifier: MIT
/*
 * Gives spans their identities, which uapi/span.h describes.
 *
 * The guards of a thread's open blocks form a chain, from the innermost outwards. A jump leaves
 * dead guards in it, whose memory is the program's again. So a guard is only written by its own
 * beginning and end, and only believed while it is above the stack pointer and its seal is whole.
 */
#include <string.h>
#include <sys/param.h>

#include <uapi/span.h>
#include <weft/enabled.h>
#include <weft/probe.h>

#include "emit.h"
#include "identity.h"
#include "register.h"
#include "stack.h"

/* How many of the outermost blocks a thread can find without the chain. */
#define NR_SHADOWS 8

/* A dead guard may be whole by chance, so a beginning also looks at the one around it. */
#define NR_CHECKED_GUARDS 2

/* The guards of one function lie in any order, and are taken to lie this close to each other. */
#define FRAME_BYTES 4096

#define MODE(mode) ((uint64_t)(mode) << WEFT_SPAN_MODE_SHIFT)
#define DEPTH(depth) ((uint64_t)(depth) << WEFT_SPAN_DEPTH_SHIFT)
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* A dead guard may lie in a red zone. */
#define READS_DEAD_FRAMES __attribute__((no_sanitize("address")))

static __thread struct {
	uint64_t tid_bits;
	uint32_t not_epoch; /* the complement of the process's epoch, once this is filled in */
	uint32_t serial;
	uint32_t spare_serial; /* counts down, for a signal handler that finds @counting set */
	uint16_t counting;
	uint16_t nr_open; /* one more than the depth of @innermost */
	const struct weft_guard *innermost;
	const uint32_t *end_enabled; /* as in the event that ends the latest block */
	struct weft_stack_range stack;
	const struct weft_guard *guards[NR_SHADOWS]; /* by depth */
	uint32_t serials[NR_SHADOWS]; /* 0 for a block that the parent process began */
} spans WEFT_TLS_MODEL;

/* AddressSanitizer moves variables to frames of its own, and knows where they would have been. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__asan_get_current_fake_stack(void) __attribute__((weak));
void *__asan_addr_is_in_fake_stack(void *stack, void *address, void **begin, void **end)
	__attribute__((weak));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

ALWAYS_INLINE void signal_barrier(void)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static COLD NOINLINE void thread_renew(void)
{
	int saved_errno = errno;
	uint64_t seed;

	if (!weft_identity_is_fresh())
		weft_thread_introduce();
	if (!spans.stack.size_bytes)
		spans.stack = weft_stack_find();
	/* Another thread may have had this id before, or may have it now in another namespace. */
	seed = (weft_now_ns() * GOLDEN_RATIO + weft_process.pid_namespace) * GOLDEN_RATIO;
	spans.serial = spans.spare_serial = (seed + (uintptr_t)&spans) * GOLDEN_RATIO >> 32;
	spans.tid_bits = (uint64_t)weft_thread.ids.tid << WEFT_SPAN_TID_SHIFT;
	memset(spans.serials, 0, sizeof(spans.serials));
	/* Last, so that a signal handler that begins a span before this does it all again. */
	signal_barrier();
	spans.not_epoch = ~READ_ONCE(weft_process.unforked->epoch);
	errno = saved_errno;
}

ALWAYS_INLINE bool thread_is_known(void)
{
	return likely(spans.not_epoch == ~READ_ONCE(weft_process.unforked->epoch));
}

ALWAYS_INLINE uint32_t serial_draw(void)
{
	uint32_t serial;

	do {
		if (unlikely(spans.counting)) {
			serial = add_relaxed(&spans.spare_serial, -1U);
		} else {
			spans.counting = true;
			signal_barrier();
			serial = ++spans.serial;
			signal_barrier();
			spans.counting = false;
		}
		serial &= WEFT_SPAN_SERIAL_MASK;
	} while (unlikely(!serial));
	return serial;
}

/* Returns the place on the thread's stack that a guard elsewhere stands for, or 0. */
static NOINLINE uintptr_t place_of_stray(const struct weft_guard *guard)
{
	uintptr_t place = (uintptr_t)guard;

#ifdef __aarch64__
	/* The highest byte may be a tag. */
	place &= UINTPTR_MAX >> 8;
#endif
	if (!weft_stack_holds(&spans.stack, place) && __asan_addr_is_in_fake_stack)
		place = (uintptr_t)__asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(),
								(void *)guard, NULL, NULL);
	return weft_stack_holds(&spans.stack, place) ? place : 0;
}

ALWAYS_INLINE uintptr_t place_of(const struct weft_guard *guard)
{
	return likely(weft_stack_holds(&spans.stack, (uintptr_t)guard)) ? (uintptr_t)guard :
									  place_of_stray(guard);
}

/* It depends on the address too, so that a copy of a guard is not taken for one. */
ALWAYS_INLINE READS_DEAD_FRAMES uint32_t seal_of(const struct weft_guard *guard)
{
	uint64_t sum = guard->span + (uintptr_t)guard + (uintptr_t)guard->outer +
		       (uintptr_t)guard->end + guard->epoch;

	return (uint32_t)(sum * GOLDEN_RATIO >> 32);
}

/* All frames below @floor are gone, and so is any guard at the address of the @fresh one. */
ALWAYS_INLINE READS_DEAD_FRAMES bool chain_is_live(const struct weft_guard *guard, uintptr_t floor,
						   const struct weft_guard *fresh)
{
	for (int i = 0; guard && i < NR_CHECKED_GUARDS; i++, guard = guard->outer) {
		if (unlikely(guard == fresh || place_of(guard) < floor ||
			     guard->seal != seal_of(guard) ||
			     weft_span_mode(guard->span) != WEFT_SPAN_BLOCK))
			return false;
	}
	return true;
}

static COLD NOINLINE READS_DEAD_FRAMES bool is_live(const struct weft_guard *guard, uintptr_t floor,
						    const struct weft_guard *fresh)
{
	return chain_is_live(guard, floor, fresh);
}

/* Returns the guard of the innermost block that a jump has not left, or NULL. */
static COLD NOINLINE READS_DEAD_FRAMES const struct weft_guard *
survivor_find(uintptr_t floor, const struct weft_guard *fresh)
{
	uintptr_t end = spans.stack.low + spans.stack.size_bytes - sizeof(struct weft_guard);
	const struct weft_guard *survivor = NULL, *guard;

	for (unsigned int depth = 0; depth < NR_SHADOWS; depth++) {
		guard = spans.guards[depth];
		if (depth >= spans.nr_open || !guard || !is_live(guard, floor, fresh) ||
		    guard->outer != survivor)
			return survivor;
		survivor = guard;
	}
	/* The jump may have landed among deeper blocks, and only the stack has their guards. */
	for (uintptr_t at = ALIGN_UP(floor, sizeof(void *)); at < end; at += sizeof(void *)) {
		guard = (const struct weft_guard *)at;
		if (at % __alignof__(*guard) || !is_live(guard, floor, fresh))
			continue;
		end = MIN(end, at + FRAME_BYTES);
		if (weft_span_depth(guard->span) > weft_span_depth(survivor->span) &&
		    weft_span_depth(guard->span) < spans.nr_open)
			survivor = guard;
	}
	return survivor;
}

ALWAYS_INLINE READS_DEAD_FRAMES uint32_t depth_within(const struct weft_guard *outer)
{
	return outer ? MIN(weft_span_depth(outer->span) + 1, WEFT_SPAN_NO_DEPTH) : 0;
}

ALWAYS_INLINE READS_DEAD_FRAMES uint64_t block_open(struct weft_guard *guard, uint64_t number,
						    uintptr_t floor)
{
	const struct weft_guard *outer = spans.innermost;
	uint32_t depth;

	if (!chain_is_live(outer, floor, guard))
		outer = survivor_find(floor, guard);
	depth = depth_within(outer);
	guard->span = number | MODE(WEFT_SPAN_BLOCK) | DEPTH(depth);
	guard->outer = outer;
	guard->epoch = ~spans.not_epoch;
	guard->seal = seal_of(guard);
	/* A signal handler's blocks must find this guard whole, and must not take its shadow. */
	signal_barrier();
	spans.innermost = guard;
	signal_barrier();
	if (depth < NR_SHADOWS) {
		spans.guards[depth] = guard;
		spans.serials[depth] = number & WEFT_SPAN_SERIAL_MASK;
	}
	spans.nr_open = depth + 1;
	spans.end_enabled = guard->end->enabled;
	return guard->span;
}

/* What a program keeps of a task has the low bits of the process's epoch in place of a depth. */
ALWAYS_INLINE uint32_t task_epoch(void)
{
	return ~spans.not_epoch & WEFT_SPAN_NO_DEPTH;
}

static READS_DEAD_FRAMES weft_span_t span_begin(uintptr_t how, void *field)
{
	struct weft_guard *guard = (struct weft_guard *)(how & ~(uintptr_t)WEFT_BEGIN_TASK);
	uintptr_t floor = (uintptr_t)__builtin_dwarf_cfa(), place;
	uint64_t identity, kept;

	if (!thread_is_known())
		thread_renew();
	identity = kept = spans.tid_bits;
	if (how)
		identity |= serial_draw();
	if (guard && weft_stack_holds(&spans.stack, floor) && (place = place_of(guard))) {
		identity = block_open(guard, identity, place == (uintptr_t)guard ? floor : place);
	} else if (how) {
		identity |= MODE(WEFT_SPAN_TASK);
		kept = identity | DEPTH(task_epoch());
		if (guard)
			guard->span = kept;
	}
	memcpy(field, &identity, sizeof(identity));
	return kept;
}

static void span_end(const struct weft_event *event, struct weft_guard *guard, weft_span_t kept)
{
	uint64_t identity = guard ? guard->span : kept;
	bool is_block = guard && weft_span_mode(identity) == WEFT_SPAN_BLOCK, is_ours;

	if (!thread_is_known())
		thread_renew();
	is_ours = (identity ^ spans.tid_bits) >> WEFT_SPAN_TID_SHIFT == 0;
	if (weft_is_set(event->enabled)) {
		bool inherited = is_block ? guard->epoch != ~spans.not_epoch :
					    weft_span_depth(identity) != task_epoch();
		uint64_t field = is_block ? identity : identity & ~DEPTH(WEFT_SPAN_NO_DEPTH);

		if (!identity)
			field = spans.tid_bits | MODE(WEFT_SPAN_EARLY);
		else if (inherited || !is_ours)
			field = (field & ~MODE(7)) |
				MODE(inherited ? WEFT_SPAN_FORKED : WEFT_SPAN_MOVED);
		/* Asking for the frame's address makes a frame, which a call stack can pass. */
		__asm__ volatile("" : : "r"(__builtin_frame_address(0)));
		event->emit(event, &field, NULL, __builtin_return_address(0));
	}
	if (!is_block)
		return;
	/* After the event, or a signal handler's block could seem to show that this one was left.
	 */
	if (place_of(guard)) {
		spans.innermost = guard->outer;
		spans.nr_open = weft_span_depth(identity);
	}
	signal_barrier();
	guard->span = 0;
}

weft_span_t (*const weft_span_begin_call)(uintptr_t how, void *field) = span_begin;
void (*const weft_span_end_call)(const struct weft_event *event, struct weft_guard *guard,
				 weft_span_t span) = span_end;

/* It is in no section of descriptions, and is registered only by a program that fires it. */
static const struct __attribute__((packed)) left_layout {
	struct weft_desc head;
	char name[sizeof(WEFT_SPAN_LEFT_EVENT)];
	struct weft_field_desc field;
	char field_names[sizeof(WEFT_SPAN_FIELD "\0")];
} left_desc = {
	{ WEFT_DESC_EVENT, sizeof(struct left_layout), 1, WEFT_LEVEL_DEFAULT, 0 },
	WEFT_SPAN_LEFT_EVENT,
	{ WEFT_TYPE_UNSIGNED, WEFT_SHAPE_SCALAR, sizeof(uint64_t), WEFT_FIELD_HEX, 0 },
	WEFT_SPAN_FIELD "\0",
};

static void left_fire(uint32_t depth, uint32_t serial)
{
	uint64_t field = spans.tid_bits | MODE(WEFT_SPAN_BLOCK) | DEPTH(depth) | serial;
	const struct weft_desc *const no_enums[] = { NULL };
	struct weft_event event;

	weft_event_register(&event, &left_desc.head, no_enums);
	/* It stands in for an end, and has the same field. So it goes wherever that would go. */
	event.enabled = spans.end_enabled;
	if (weft_is_set(event.enabled))
		event.emit(&event, &field, NULL, NULL);
}

/* Without this, a block that a jump has left would seem to have lasted as long as its program. */
static COLD READS_DEAD_FRAMES __attribute__((destructor)) void left_blocks_tell(void)
{
	uintptr_t floor = (uintptr_t)__builtin_dwarf_cfa();
	int saved_errno = errno;
	uint32_t first;

	if (!spans.innermost || !spans.end_enabled || !thread_is_known() ||
	    !weft_stack_holds(&spans.stack, floor) || is_live(spans.innermost, floor, NULL))
		return;
	first = depth_within(survivor_find(floor, NULL));
	if (first >= NR_SHADOWS && first < WEFT_SPAN_NO_DEPTH)
		left_fire(first, 0);
	for (uint32_t depth = MIN(spans.nr_open, NR_SHADOWS); depth-- > first;) {
		if (spans.serials[depth])
			left_fire(depth, spans.serials[depth]);
	}
	errno = saved_errno;
}
