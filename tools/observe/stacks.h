/* SPDX-License-Identifier: MIT */
/* Samples where threads run, and where they leave their CPU. Only addresses reach the trace. */
#ifndef WEFT_OBSERVE_STACKS_H
#define WEFT_OBSERVE_STACKS_H

#include "tools/observe/observer.h"

/* Adds the kinds of perf event that give stacks, as far as the caller's rights go. */
int stacks_prepare(struct error *error);

/* If not, there are no frames of the kernel, and no sample when a thread leaves its CPU. */
bool stacks_see_kernel(void);

#endif
