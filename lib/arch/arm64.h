/* SPDX-License-Identifier: MIT */
/*
 * The arm64 port. arch.h has the contract, and Documentation/internals/arm-ordering.md argues the
 * barriers.
 */
#ifndef WEFT_ARCH_ARM64_H
#define WEFT_ARCH_ARM64_H

#define WEFT_ARCH_HAS_RSEQ 1
#define WEFT_ARCH_RSEQ_SIGNATURE 0xd428bc00
#define WEFT_ARCH_COUNTER WEFT_CLOCK_CNTVCT

/* By itself, "isb" waits only for the loads that a branch depends on. */
ALWAYS_INLINE void weft_arch_fence(void)
{
	__asm__ volatile("dsb ishld\n\tisb" : : : "memory");
}

ALWAYS_INLINE uint64_t weft_arch_ticks(bool ordered)
{
	uint64_t ticks;

	if (likely(ordered))
		weft_arch_fence();
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}

ALWAYS_INLINE void *weft_arch_thread_pointer(void)
{
	return __builtin_thread_pointer();
}

/* clang-format off */

/* Label 1 starts the sequence, 2 follows its commit, 3 is where it restarts, 4 its struct rseq_cs. */
#define ARM64_BEGIN \
	".pushsection .data.rel.ro.weft_rseq, \"aw\"\n" \
	".balign 32\n" \
	"4:	.long 0, 0\n" \
	"	.quad 1f, 2f - 1f, 3f\n" \
	".popsection\n" \
	"	adrp x9, 4b\n" \
	"	add x9, x9, :lo12:4b\n" \
	"	str x9, [%[area], #8]\n" \
	"1:	ldr w9, [%[area], #4]\n" \
	"	ldr w10, [%[live]]\n" \
	"	ldr w11, [%[head]]\n" \
	"	cmp w9, %w[cpu]\n" \
	"	ccmp w10, %w[generation], #0, eq\n" \
	"	ccmp w11, %w[head_pos], #0, eq\n" \
	"	b.ne 3f\n" \
	"	stp %w[size], %w[id], [%[cursor]], #16\n" \
	"	stur %[ticks], [%[cursor], #-8]\n"

#define ARM64_COPY_WORDS(source) \
	"	cbz %[" source "_bytes], 6f\n" \
	"	mov x9, #0\n" \
	"5:	ldr x10, [%[" source "], x9]\n" \
	"	add x9, x9, #8\n" \
	"	str x10, [%[cursor]], #8\n" \
	"	cmp x9, %[" source "_bytes]\n" \
	"	b.lo 5b\n" \
	"6:\n"

/*
 * x12 walks the parts, x9 is the source and x10 what is left of it. A part is copied from its end,
 * in the widest steps that it has room for, and then its start, which may overlap. Nothing is read
 * outside a part: the next page may not be mapped.
 */
#define ARM64_COPY_PARTS \
	"	mov x12, %[parts]\n" \
	"	b 15f\n" \
	"10:	ldp x9, x13, [x12], #16\n" \
	"	str w13, [%[cursor]], #4\n" \
	"	subs x10, x13, #32\n" \
	"	b.lo 11f\n" \
	"	add x11, x9, x10\n" \
	"	add x14, %[cursor], x10\n" \
	"7:	ldp q0, q1, [x11], #-32\n" \
	"	stp q0, q1, [x14], #-32\n" \
	"	subs x10, x10, #32\n" \
	"	b.gt 7b\n" \
	"	ldp q0, q1, [x9]\n" \
	"	stp q0, q1, [%[cursor]]\n" \
	"	b 14f\n" \
	"11:	subs x10, x13, #8\n" \
	"	b.lo 12f\n" \
	"8:	ldr x11, [x9, x10]\n" \
	"	str x11, [%[cursor], x10]\n" \
	"	subs x10, x10, #8\n" \
	"	b.gt 8b\n" \
	"	ldr x11, [x9]\n" \
	"	str x11, [%[cursor]]\n" \
	"	b 14f\n" \
	"12:	subs x10, x13, #1\n" \
	"	b.lo 14f\n" \
	"9:	ldrb w11, [x9, x10]\n" \
	"	strb w11, [%[cursor], x10]\n" \
	"	subs x10, x10, #1\n" \
	"	b.hs 9b\n" \
	"14:	add x13, x13, #3\n" \
	"	and x13, x13, #-4\n" \
	"	add %[cursor], %[cursor], x13\n" \
	"15:	cmp x12, %[parts_end]\n" \
	"	b.ne 10b\n"

/*
 * The release pairs with the daemon's acquire, which could otherwise copy the previous lap's bytes.
 * The cursor ends as 0 if the sequence gave up. The signature is a "brk".
 */
#define ARM64_END \
	"	stlr %[end], [%[head]]\n" \
	"2:	str xzr, [%[area], #8]\n" \
	".subsection 1\n" \
	"	.inst 0xd428bc00\n" \
	"3:	mov %[cursor], #0\n" \
	"	b 2b\n" \
	".previous\n"

#define ARM64_OPERANDS \
	[area] "r"(area), [live] "r"(commit->live_generation), [head] "r"(commit->head), \
	[ticks] "r"(commit->ticks), [cpu] "r"(commit->cpu), [generation] "r"(commit->generation), \
	[head_pos] "r"(commit->head_pos), [end] "r"(end), [size] "r"(draft->size_bytes), \
	[id] "r"(draft->id), [contexts] "r"(draft->contexts), \
	[contexts_bytes] "r"(draft->contexts_bytes), [scalars] "r"(draft->scalars), \
	[scalars_bytes] "r"(draft->scalars_bytes)

ALWAYS_INLINE bool weft_arch_commit(struct weft_rseq *area, const struct weft_commit *commit,
				    const struct weft_draft *draft, bool has_parts)
{
	uint64_t end = (uint64_t)commit->nr_records << 32 | commit->end_pos;
	uint8_t *cursor = commit->destination;

	weft_order_after_entry(commit);
	if (has_parts)
		__asm__ volatile(ARM64_BEGIN ARM64_COPY_WORDS("contexts") ARM64_COPY_WORDS("scalars")
				 ARM64_COPY_PARTS ARM64_END
				 : [cursor] "+&r"(cursor)
				 : ARM64_OPERANDS, [parts] "r"(draft->parts),
				   [parts_end] "r"((uintptr_t)draft->parts + draft->nr_parts * sizeof(*draft->parts))
				 : "x9", "x10", "x11", "x12", "x13", "x14", "v0", "v1", "memory", "cc");
	else
		__asm__ volatile(ARM64_BEGIN ARM64_COPY_WORDS("contexts") ARM64_COPY_WORDS("scalars")
				 ARM64_END
				 : [cursor] "+&r"(cursor)
				 : ARM64_OPERANDS
				 : "x9", "x10", "x11", "memory", "cc");
	return cursor != NULL;
}

/* clang-format on */

#endif
