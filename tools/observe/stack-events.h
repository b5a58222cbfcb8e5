/* SPDX-License-Identifier: MIT */
/* Writes a stack into the trace. */
#ifndef WEFT_OBSERVE_STACK_EVENTS_H
#define WEFT_OBSERVE_STACK_EVENTS_H

#include "tools/observe/task.h"
#include "tools/observe/unwind.h"

/* About a millisecond, and out of step with work that is timed in round numbers. */
#define STACK_PERIOD_NS 1003009

#define MAX_KERNEL_FRAMES 128

enum occasion {
	OCCASION_RUNNING,
	OCCASION_LEAVING,
	OCCASION_WAITING,
	NR_OCCASIONS
};

struct kernel_frames {
	uint64_t addresses[MAX_KERNEL_FRAMES];
	uint32_t count;
};

void stack_events_declare(void);
void stack_put(enum occasion occasion, const struct task *task, struct moment at,
	       const struct kernel_frames *kernel, struct frames frames);
void stack_events_count(struct observer_totals *totals);

#endif
