/* SPDX-License-Identifier: MIT */
/* x86-64 code that no compiler emits. Each label "at_NAME" is the one place that NAME should give. */
#define BEGIN(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

	.text
BEGIN(data_within)
	jmp	1f
	.byte	0xc3, 0xc3, 0x48, 0xb8
1:
at_data_within:
	ret
END(data_within)

/* Capstone 4 knows none of these, and most have a byte that looks like a return. */
BEGIN(newer)
	nop
	vpternlogd $0xc3, 0xc3(%rdi, %rsi), %ymm17, %ymm18
	vpdpbusd %zmm3, %zmm1, %zmm0
	kmovd	%k3, %eax
	vaddph	%zmm3, %zmm1, %zmm0
	gf2p8affineqb $0xc3, %xmm3, %xmm0
	rdsspq	%rbx
	movdiri	%eax, 0xc3(%rbx)
	serialize
at_newer:
	ret
END(newer)

/* The kernel would emulate its first instruction as a conditional jump. */
BEGIN(vector_first)
	vpbroadcastb %esi, %ymm17
at_vector_first:
	mov	%edi, %eax
	ret
END(vector_first)

BEGIN(lock_first)
	lock xadd %esi, (%rdi)
at_lock_first:
	mov	%esi, %eax
	ret
END(lock_first)

BEGIN(trap_first)
	ud2
END(trap_first)

BEGIN(overlapping)
	jz	1f + 1
1:	mov	$0xc3c3c3c3, %eax
	ret
END(overlapping)

BEGIN(table_within)
	lea	1f(%rip), %rax
	movslq	(%rax, %rdi, 4), %rdx
	add	%rdx, %rax
	jmp	*%rax
1:	.long	2f - 1b, 0xc3
2:	ret
END(table_within)

BEGIN(runs_on)
	inc	%edi
END(runs_on)
	.p2align 4
BEGIN(run_into)
	mov	%edi, %eax
at_runs_on:
	ret
END(run_into)

BEGIN(to_retpoline)
	jmp	retpoline
END(to_retpoline)

BEGIN(retpoline)
at_to_retpoline:
	call	2f
1:	pause
	jmp	1b
2:	mov	%rax, (%rsp)
	ret
END(retpoline)

/* Its resolver returns a pointer that it reads from memory. */
	.globl	opaque
	.type	opaque, @gnu_indirect_function
opaque:
	mov	pointer(%rip), %rax
	ret
	.size	opaque, . - opaque

	.bss
pointer:
	.quad	0
	.section .note.GNU-stack, "", @progbits
