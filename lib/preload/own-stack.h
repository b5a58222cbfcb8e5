/* SPDX-License-Identifier: MIT */
/* Tells a thread's own stack from that of a fiber or a signal handler. */
#ifndef WEFT_OWN_STACK_H
#define WEFT_OWN_STACK_H

#include "lib/shared/sys.h"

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
