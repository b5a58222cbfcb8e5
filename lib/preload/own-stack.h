/* SPDX-License-Identifier: MIT */
/* Tells a thread's own stack from that of a fiber or a signal handler. */
#ifndef WEFT_OWN_STACK_H
#define WEFT_OWN_STACK_H

#include "lib/shared/sys.h"

/*
 * In a hook: the stack pointer of the function that called it, and that function's frame pointer.
 * Clang's __builtin_dwarf_cfa() gives only the hook's own frame pointer.
 */
#if defined(__x86_64__) || defined(__i386__) || (defined(__clang__) && defined(__arm__))
#define CALLER_SP ((uintptr_t)__builtin_frame_address(0) + 2 * sizeof(void *))
#elif defined(__clang__) && defined(__aarch64__)
#define CALLER_SP ((uintptr_t)__builtin_sponentry())
#else
#define CALLER_SP ((uintptr_t)__builtin_dwarf_cfa())
#endif
#define CALLER_FP (*(const uintptr_t *)__builtin_frame_address(0))

/* It must be one of its thread's variables. */
struct own_stack {
	uintptr_t low; /* the stack is known to reach from here to @high */
	uintptr_t high;
	uintptr_t hole; /* a page below it that cannot be read */
};

/* These keep errno, and are safe in a signal handler. */
HIDDEN void own_stack_init(struct own_stack *stack);
HIDDEN bool own_stack_has(struct own_stack *stack, uintptr_t sp);
HIDDEN bool on_alternate_stack(void);
HIDDEN uintptr_t frame_end(uintptr_t sp, uintptr_t fp, uint32_t return_address);

#endif
