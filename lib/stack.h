/* SPDX-License-Identifier: MIT */
/* Where a thread's own stack lies, as opposed to that of a fiber. */
#ifndef WEFT_STACK_H
#define WEFT_STACK_H

#include "lib/shared/sys.h"

/* Nothing else is mapped in this range. All between a frame in it and its end can be read. */
struct weft_stack_range {
	uintptr_t low;
	uintptr_t size_bytes;
};

/* Measures the stack of the first thread of the process. */
HIDDEN COLD void weft_stack_init(void);

/* For the calling thread, with no system call. */
HIDDEN COLD struct weft_stack_range weft_stack_find(void);

ALWAYS_INLINE bool weft_stack_holds(const struct weft_stack_range *stack, uintptr_t address)
{
	return address - stack->low < stack->size_bytes;
}

#endif
