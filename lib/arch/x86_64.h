/* SPDX-License-Identifier: MIT */
/* The x86-64 port; arch.h has the contract. Stores are seen in order here, so it needs no fence. */
#ifndef WEFT_ARCH_X86_64_H
#define WEFT_ARCH_X86_64_H

#define WEFT_ARCH_HAS_RSEQ 1
#define WEFT_ARCH_RSEQ_SIGNATURE 0x53053053
#define WEFT_ARCH_COUNTER WEFT_CLOCK_TSC

ALWAYS_INLINE void weft_arch_fence(void)
{
	__asm__ volatile("lfence" : : : "memory");
}

ALWAYS_INLINE uint64_t weft_arch_ticks(bool ordered)
{
	uint64_t low, high;

	if (likely(ordered))
		weft_arch_fence();
	__asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
	return high << 32 | low;
}

ALWAYS_INLINE void *weft_arch_thread_pointer(void)
{
	void *pointer;

	__asm__("movq %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

/* clang-format off */

/*
 * Label 1 starts the sequence, 2 follows its commit, 3 is where it restarts, and 4 is its
 * struct rseq_cs. The kernel wants glibc's signature before 3; the bytes ahead of that make it an
 * undefined instruction.
 */
#define X86_ENTER \
	".pushsection .data.rel.ro.weft_rseq, \"aw\"\n" \
	".balign 32\n" \
	"4:	.long 0, 0\n" \
	"	.quad 1f, 2f - 1f, 3f\n" \
	".popsection\n" \
	"	leaq 4b(%%rip), %%rax\n" \
	"	movq %%rax, 8(%[area])\n" \
	"1:\n"

/* @result ends as 0 if the sequence gave up. */
#define X86_LEAVE(result) \
	"2:	movq $0, 8(%[area])\n" \
	".subsection 1\n" \
	"	.byte 0x0f, 0xb9, 0x3d\n" \
	"	.long 0x53053053\n" \
	"3:	xorl " result ", " result "\n" \
	"	jmp 2b\n" \
	".previous\n"

/*
 * The CPU's own prefetcher stops at the end of a page, so the first record of each would wait for
 * memory. A prefetch cannot fault, even past the end of the mapping. It slows "rep movsb", so a
 * long part goes without.
 */
#define X86_PREFETCH(cursor) "	prefetcht0 512(" cursor ")\n"

/* %rdi is the cursor in the ring. */
#define X86_BEGIN \
	X86_ENTER \
	"	movl 4(%[area]), %%eax\n" \
	"	cmpl %[cpu], %%eax\n" \
	"	jne 3f\n" \
	"	movl (%[live]), %%eax\n" \
	"	cmpl %[generation], %%eax\n" \
	"	jne 3f\n" \
	"	movl (%[head]), %%eax\n" \
	"	cmpl %[head_pos], %%eax\n" \
	"	jne 3f\n" \
	"	movq %[size_id], %%rax\n" \
	"	movq %%rax, (%%rdi)\n" \
	"	movq %[ticks], 8(%%rdi)\n" \
	"	addq $16, %%rdi\n"

#define X86_COPY_WORDS(source) \
	"	movq %[" source "_bytes], %%rcx\n" \
	"	testl %%ecx, %%ecx\n" \
	"	jz 6f\n" \
	"	movq %[" source "], %%rsi\n" \
	"5:	movq -8(%%rsi, %%rcx), %%rax\n" \
	"	movq %%rax, -8(%%rdi, %%rcx)\n" \
	"	subl $8, %%ecx\n" \
	"	jnz 5b\n" \
	"	addq %[" source "_bytes], %%rdi\n" \
	"6:\n"

/*
 * "rep movsb" is slow to start, so a short part goes by words, the last of them overlapping, and
 * one under 8 bytes by bytes. Nothing is read outside a part: the next page may not be mapped.
 */
#define X86_COPY_PARTS \
	"	movq %[parts], %%r8\n" \
	"	jmp 15f\n" \
	"10:	movq (%%r8), %%rsi\n" \
	"	movq 8(%%r8), %%rcx\n" \
	"	movl %%ecx, (%%rdi)\n" \
	"	addq $4, %%rdi\n" \
	"	cmpl $128, %%ecx\n" \
	"	jb 11f\n" \
	"	rep movsb\n" \
	"	jmp 14f\n" \
	"11:	cmpl $8, %%ecx\n" \
	"	jb 12f\n" \
	"7:	movq -8(%%rsi, %%rcx), %%rax\n" \
	"	movq %%rax, -8(%%rdi, %%rcx)\n" \
	"	subl $8, %%ecx\n" \
	"	cmpl $8, %%ecx\n" \
	"	ja 7b\n" \
	"	movq (%%rsi), %%rax\n" \
	"	movq %%rax, (%%rdi)\n" \
	"	jmp 13f\n" \
	"8:	movb (%%rsi, %%rcx), %%al\n" \
	"	movb %%al, (%%rdi, %%rcx)\n" \
	"12:	subl $1, %%ecx\n" \
	"	jnc 8b\n" \
	"13:	addq 8(%%r8), %%rdi\n" \
	X86_PREFETCH("%%rdi") \
	"14:	addq $3, %%rdi\n" \
	"	andq $-4, %%rdi\n" \
	"	addq $16, %%r8\n" \
	"15:	cmpq %[parts_end], %%r8\n" \
	"	jne 10b\n"

#define X86_END \
	"	movq %[end], %%rax\n" \
	"	movq %%rax, (%[head])\n" \
	X86_LEAVE("%%edi")

/* Given the choice, clang takes memory for every operand, and gcc a register while it has one. */
#define X86_OPERANDS \
	[area] "r"(area), [live] "r"(commit->live_generation), [head] "r"(commit->head), \
	[ticks] "r"(commit->ticks), [cpu] "rm"(commit->cpu), [generation] "rm"(commit->generation), \
	[head_pos] "rm"(commit->head_pos), [end] "rm"(end), [size_id] "rm"(size_id), \
	[contexts] "g"(draft->contexts), [contexts_bytes] "g"(draft->contexts_bytes), \
	[scalars] "g"(draft->scalars), [scalars_bytes] "g"(draft->scalars_bytes)

ALWAYS_INLINE bool weft_arch_commit(struct weft_rseq *area, const struct weft_commit *commit,
				    const struct weft_draft *draft, bool has_parts)
{
	uint64_t size_id = (uint64_t)draft->id << 32 | draft->size_bytes;
	uint64_t end = (uint64_t)commit->nr_records << 32 | commit->end_pos;
	uint8_t *cursor = commit->destination;

	if (has_parts)
		__asm__ volatile(X86_BEGIN X86_COPY_WORDS("contexts") X86_COPY_WORDS("scalars")
				 X86_COPY_PARTS X86_END
				 : "+&D"(cursor)
				 : X86_OPERANDS, [parts] "rm"(draft->parts),
				   [parts_end] "rm"((uintptr_t)draft->parts + draft->nr_parts * sizeof(*draft->parts))
				 : "rax", "rcx", "rsi", "r8", "memory", "cc");
	else
		__asm__ volatile(X86_BEGIN X86_COPY_WORDS("contexts") X86_COPY_WORDS("scalars")
				 X86_PREFETCH("%%rdi") X86_END
				 : "+&D"(cursor)
				 : X86_OPERANDS
				 : "rax", "rcx", "rsi", "memory", "cc");
	return cursor != NULL;
}

/* clang-format on */

#endif
