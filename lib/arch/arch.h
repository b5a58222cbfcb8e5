/* SPDX-License-Identifier: MIT */
/*
 * The contract of a port.
 *
 * WEFT_ARCH_HAS_RSEQ, WEFT_ARCH_RSEQ_SIGNATURE, WEFT_ARCH_COUNTER
 *	Whether it has a restartable sequence, the signature that glibc uses for it, and the clock
 *	source that its counter is.
 *
 * void weft_arch_fence(void), uint64_t weft_arch_ticks(bool ordered)
 *	A counter that is read after the fence is read after every load that came before it. If
 *	@ordered, the read has a fence of its own.
 *
 * void *weft_arch_thread_pointer(void)
 *	What glibc counts the offset of its rseq area from.
 *
 * bool weft_arch_commit(struct weft_rseq *area, const struct weft_commit *commit,
 *			 const struct weft_draft *draft, bool has_parts)
 *	As one restartable sequence: gives up unless the CPU, the generation and the head are as
 *	expected; lays out @draft at the destination as ring.h says; and stores the new head and
 *	count in one instruction, with release order. Returns whether that store happened. Either
 *	way it leaves no pointer to itself in @area, since its code may be unloaded. A weakly
 *	ordered CPU starts with weft_order_after_entry().
 *
 * A port may add a shorter sequence for records of scalars alone, in scalars.h.
 */
#ifndef WEFT_ARCH_H
#define WEFT_ARCH_H

#include <stddef.h>

#include <uapi/arena.h>
#include <weft/probe.h>

#include "lib/shared/sys.h"

/* The kernel's struct rseq, as it first was. Not every libc's headers have it. */
struct weft_rseq {
	uint32_t cpu_at_start;
	uint32_t cpu; /* huge while the area is not registered */
	uint64_t sequence;
	uint32_t unused[4];
} __attribute__((aligned(32)));

/* A record before it is in a ring. The sizes of contexts and scalars are multiples of 8. */
struct weft_draft {
	uint32_t size_bytes;
	uint32_t id;
	const void *contexts;
	size_t contexts_bytes;
	const void *scalars;
	size_t scalars_bytes;
	const struct weft_part *parts;
	size_t nr_parts;
};

struct weft_commit {
	uint32_t cpu;
	uint32_t generation;
	const uint32_t *live_generation;
	uint32_t *head;
	uint32_t head_pos;
	uint32_t end_pos;
	uint32_t nr_records; /* read after the head, and counting this one */
	uint8_t *destination;
	uint64_t ticks;
};

/*
 * Pairs with a snapshot's read barrier: no byte of a block may be seen before the store that
 * entered it, whichever thread made that store. Every block starts at such a multiple.
 */
ALWAYS_INLINE void weft_order_after_entry(const struct weft_commit *commit)
{
	if (unlikely(commit->head_pos % WEFT_MIN_BLOCK_BYTES == 0))
		full_barrier();
}

#if defined(__x86_64__) && !defined(__ILP32__)
#include "x86_64.h"
#elif defined(__aarch64__) && !defined(__ILP32__)
#include "arm64.h"
#elif defined(__arm__) && __ARM_ARCH >= 7
#include "arm.h"
#else
#include "generic.h"
#endif

#endif
