/* SPDX-License-Identifier: MIT */
/*
 * JUMP_THROUGH(name, choose) exports a function @name that has no frame of its own when the real
 * work begins. It calls @choose with its first three arguments and its return address, and then
 * jumps to the function that @choose returns. That function sees the program's own call, so shadow
 * stacks and signed return addresses stay valid.
 */
#ifndef WEFT_JUMP_H
#define WEFT_JUMP_H

#include <stdint.h>

#include "lib/shared/sys.h"

/* clang-format off */
#if defined(__x86_64__)
#define JUMP_CODE(choose) \
	".cfi_startproc; endbr64; mov (%rsp), %rcx\n" \
	"push %rdi; push %rsi; push %rdx; .cfi_adjust_cfa_offset 24\n" \
	"call " choose "\n" \
	"pop %rdx; pop %rsi; pop %rdi; .cfi_adjust_cfa_offset -24\n" \
	"jmp *%rax; .cfi_endproc\n"
#elif defined(__i386__)
#define JUMP_CODE(choose) \
	".cfi_startproc; endbr32; sub $12, %esp; pushl 12(%esp)\n" \
	"pushl 28(%esp); pushl 28(%esp); pushl 28(%esp); .cfi_adjust_cfa_offset 28\n" \
	"call " choose "\n" \
	"add $28, %esp; .cfi_adjust_cfa_offset -28\n" \
	"jmp *%eax; .cfi_endproc\n"
#elif defined(__aarch64__)
/* The hint is "bti c", which also accepts a jump through x16. */
#define JUMP_CODE(choose) \
	".cfi_startproc; hint 34; stp x29, x30, [sp, #-48]!\n" \
	".cfi_def_cfa_offset 48; .cfi_offset 29, -48; .cfi_offset 30, -40\n" \
	"mov x29, sp; stp x0, x1, [sp, #16]; str x2, [sp, #32]; mov x3, x30\n" \
	"bl " choose "\n" \
	"mov x16, x0; ldp x0, x1, [sp, #16]; ldr x2, [sp, #32]; ldp x29, x30, [sp], #48\n" \
	".cfi_restore 30; .cfi_restore 29; .cfi_def_cfa_offset 0\n" \
	"br x16; .cfi_endproc\n"
#elif defined(__arm__) && (__ARM_ARCH >= 7 || !defined(__thumb__))
#define JUMP_CODE(choose) \
	"push {r0, r1, r2, lr}; mov r3, lr\n" \
	"bl " choose "\n" \
	"mov ip, r0; pop {r0, r1, r2, lr}; bx ip\n"
#endif

#ifdef JUMP_CODE
#define JUMP_THROUGH(name, choose) \
	__asm__(".pushsection .text\n.balign 16\n.globl " #name "\n" \
		".type " #name ", %function\n" #name ": " JUMP_CODE(#choose) \
		".size " #name ", . - " #name "\n.popsection")
#endif
/* clang-format on */

/* Starts the definition of a function that only JUMP_THROUGH() calls. */
#define JUMP_CHOOSER(choose, ...)         \
	HIDDEN void *choose(__VA_ARGS__); \
	__attribute__((used)) void *choose(__VA_ARGS__)

#endif
