/* SPDX-License-Identifier: MIT */
/*
 * The port to ARMv7 and later, as ARM or Thumb-2 code. arch.h has the contract, and
 * Documentation/internals/arm-ordering.md argues the barriers.
 */
#ifndef WEFT_ARCH_ARM_H
#define WEFT_ARCH_ARM_H

#define WEFT_ARCH_HAS_RSEQ 1
#define WEFT_ARCH_RSEQ_SIGNATURE 0xe7f5def3
#define WEFT_ARCH_COUNTER WEFT_CLOCK_CNTVCT

/* By itself, "isb" waits only for the loads that a branch depends on. */
ALWAYS_INLINE void weft_arch_fence(void)
{
	__asm__ volatile("dsb ish\n\tisb" : : : "memory");
}

ALWAYS_INLINE uint64_t weft_arch_ticks(bool ordered)
{
	uint64_t ticks;

	if (likely(ordered))
		weft_arch_fence();
	__asm__ volatile("mrrc p15, 1, %Q0, %R0, c14" : "=r"(ticks));
	return ticks;
}

ALWAYS_INLINE void *weft_arch_thread_pointer(void)
{
	return __builtin_thread_pointer();
}

/* clang-format off */

/* How far past an instruction it sees the program counter. */
#ifdef __thumb__
#define ARM_PC_AHEAD "4"
#else
#define ARM_PC_AHEAD "8"
#endif

/* A ring's side of a copy is always aligned. The program's side goes by bytes if it has to be. */
#ifdef __ARM_FEATURE_UNALIGNED
#define ARM_BYTES_IF_UNALIGNED
#else
#define ARM_BYTES_IF_UNALIGNED \
	"	tst r2, #3\n" \
	"	bne 12f\n"
#endif

/*
 * Label 1 starts the sequence, 2 follows its commit, 3 is where it restarts, and 4 is its
 * struct rseq_cs. Registers are few, so operands stay in memory. The sequence has no IT block, whose
 * state the kernel would carry over to label 3.
 */
#define ARM_BEGIN \
	".pushsection .data.rel.ro.weft_rseq, \"aw\"\n" \
	".balign 32\n" \
	"4:	.word 0, 0, 1f, 0, 2f - 1f, 0, 3f, 0\n" \
	".popsection\n" \
	"	ldr r0, 17f\n" \
	"16:	add r0, r0, pc\n" \
	"	str r0, [%[area], #8]\n" \
	"1:	ldr r0, [%[area], #4]\n" \
	"	ldr r1, [%[commit], %[cpu]]\n" \
	"	cmp r0, r1\n" \
	"	bne 3f\n" \
	"	ldr r0, [%[commit], %[live]]\n" \
	"	ldr r1, [%[commit], %[generation]]\n" \
	"	ldr r0, [r0]\n" \
	"	cmp r0, r1\n" \
	"	bne 3f\n" \
	"	ldr r0, [%[commit], %[head]]\n" \
	"	ldr r1, [%[commit], %[head_pos]]\n" \
	"	ldr r0, [r0]\n" \
	"	cmp r0, r1\n" \
	"	bne 3f\n" \
	"	ldm %[draft], {r0, r1}\n" \
	"	ldrd r2, r3, [%[commit], %[ticks]]\n" \
	"	stm %[cursor]!, {r0, r1, r2, r3}\n"

/* The pointer and the size lie side by side in a draft. */
#define ARM_COPY_WORDS(source) \
	"	ldrd r2, r3, [%[draft], %[" source "]]\n" \
	"	cmp r3, #0\n" \
	"	beq 6f\n" \
	"5:	ldm r2!, {r0, r1}\n" \
	"	subs r3, r3, #8\n" \
	"	stm %[cursor]!, {r0, r1}\n" \
	"	bne 5b\n" \
	"6:\n"

/*
 * r4 walks the parts and r5 counts them; r2 is the source and r3 what is left of it. Nothing is read
 * outside a part: the next page may not be mapped.
 */
#define ARM_COPY_PARTS \
	"	ldrd r4, r5, [%[draft], %[parts]]\n" \
	"	b 15f\n" \
	"10:	ldm r4!, {r2, r3}\n" \
	"	str r3, [%[cursor]], #4\n" \
	ARM_BYTES_IF_UNALIGNED \
	"	subs r3, r3, #8\n" \
	"	blo 11f\n" \
	"7:	ldr r0, [r2], #4\n" \
	"	ldr r1, [r2], #4\n" \
	"	subs r3, r3, #8\n" \
	"	stm %[cursor]!, {r0, r1}\n" \
	"	bhs 7b\n" \
	"11:	adds r3, r3, #8\n" \
	"	b 12f\n" \
	"8:	ldrb r0, [r2], #1\n" \
	"	strb r0, [%[cursor]], #1\n" \
	"12:	subs r3, r3, #1\n" \
	"	bhs 8b\n" \
	"	add %[cursor], %[cursor], #3\n" \
	"	bic %[cursor], %[cursor], #3\n" \
	"15:	subs r5, r5, #1\n" \
	"	bhs 10b\n"

/*
 * The barrier pairs with the daemon's acquire, which could otherwise copy the previous lap's bytes.
 * Without LPAE a "strd" is two stores, and an interrupt may part them, so the commit is a "strexd".
 * It leaves 0 in the cursor if it stored. The signature is an undefined instruction in both sets.
 */
#define ARM_END \
	"	ldr ip, [%[commit], %[head]]\n" \
	"	ldr r2, [%[commit], %[end_pos]]\n" \
	"	ldr r3, [%[commit], %[nr_records]]\n" \
	"	dmb ishst\n" \
	"	ldrexd r0, r1, [ip]\n" \
	"	strexd %[cursor], r2, r3, [ip]\n" \
	"2:	b 18f\n" \
	"	.balign 4\n" \
	"17:	.word 4b - (16b + " ARM_PC_AHEAD ")\n" \
	"	.word 0xe7f5def3\n" \
	"3:	mov %[cursor], #1\n" \
	"18:	mov r0, #0\n" \
	"	str r0, [%[area], #8]\n"

#define ARM_COMMIT(member) "n"(offsetof(struct weft_commit, member))
#define ARM_DRAFT(member) "n"(offsetof(struct weft_draft, member))
#define ARM_OPERANDS \
	[area] "r"(area), [commit] "r"(commit), [draft] "r"(draft), [cpu] ARM_COMMIT(cpu), \
	[live] ARM_COMMIT(live_generation), [generation] ARM_COMMIT(generation), \
	[head] ARM_COMMIT(head), [head_pos] ARM_COMMIT(head_pos), [end_pos] ARM_COMMIT(end_pos), \
	[nr_records] ARM_COMMIT(nr_records), [ticks] ARM_COMMIT(ticks), \
	[contexts] ARM_DRAFT(contexts), [scalars] ARM_DRAFT(scalars), [parts] ARM_DRAFT(parts)

ALWAYS_INLINE bool weft_arch_commit(struct weft_rseq *area, const struct weft_commit *commit,
				    const struct weft_draft *draft, bool has_parts)
{
	uint8_t *cursor = commit->destination;

	/* Only a scribble leaves a head that is misaligned, and here that would be a SIGBUS. */
	if (unlikely(commit->head_pos % WEFT_RECORD_ALIGN))
		return false;
	weft_order_after_entry(commit);
	if (has_parts)
		__asm__ volatile(ARM_BEGIN ARM_COPY_WORDS("contexts") ARM_COPY_WORDS("scalars")
				 ARM_COPY_PARTS ARM_END
				 : [cursor] "+&r"(cursor)
				 : ARM_OPERANDS
				 : "r0", "r1", "r2", "r3", "r4", "r5", "ip", "memory", "cc");
	else
		__asm__ volatile(ARM_BEGIN ARM_COPY_WORDS("contexts") ARM_COPY_WORDS("scalars") ARM_END
				 : [cursor] "+&r"(cursor)
				 : ARM_OPERANDS
				 : "r0", "r1", "r2", "r3", "ip", "memory", "cc");
	return !cursor;
}

/* clang-format on */

#endif
