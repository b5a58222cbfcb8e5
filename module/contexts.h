/* SPDX-License-Identifier: GPL-2.0 */
/* The contexts of kernel records. */
#ifndef WEFT_CONTEXTS_H
#define WEFT_CONTEXTS_H

#include <linux/preempt.h>
#include <linux/types.h>

#include "uapi/ring.h"

#define WEFT_MAX_KERNEL_FRAMES 32

/* The room that the groups of a fixed size take, or -EINVAL if the kernel lacks one of them. */
int weft_contexts_bytes(u32 context_mask);

/* Writes the groups of a fixed size, and returns their end. */
void *weft_contexts_write(u32 context_mask, void *to);

/* Writes them from another record's. Counters are unread, and any other group that it lacks is 0.
 */
void weft_contexts_translate(u32 to_mask, void *to, u32 from_mask, const void *from);

/* Returns how many frames it kept: those from @ip on, or else all but the module's own. */
unsigned int weft_call_stack_take(unsigned long *frames, unsigned long ip);

/* Room for those that are dropped, too. */
#define WEFT_CALL_STACK_ROOM (WEFT_MAX_KERNEL_FRAMES + 12)

static inline enum weft_interrupt_level weft_interrupt_level(void)
{
	if (in_nmi())
		return WEFT_IN_NMI;
	if (hardirq_count())
		return WEFT_IN_HARDIRQ;
	return in_serving_softirq() ? WEFT_IN_SOFTIRQ : WEFT_IN_TASK;
}

#endif
