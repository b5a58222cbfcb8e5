/* SPDX-License-Identifier: MIT */
/* Samples where threads run, and where they leave their CPU. Only addresses reach the trace. */
#ifndef WEFT_OBSERVE_STACKS_H
#define WEFT_OBSERVE_STACKS_H

#include "tools/observe/task.h"

/* Adds the kinds of perf event that give stacks, as far as the caller's rights go. */
int stacks_prepare(struct error *error);

/* Takes the stack of a thread that has been asleep since before it was watched, if it still is. */
void stacks_take_waiting(const struct task *task, struct moment at);

/* Takes the whole stacks of threads that have been asleep for a while with one that was cut. */
void stacks_complete(uint64_t now_ns);

void stacks_count(struct observer_totals *totals);

#endif
