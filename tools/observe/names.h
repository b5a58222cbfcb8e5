/* SPDX-License-Identifier: MIT */
/* Tells the trace, once, of each binary and each function of the kernel that a stack refers to. */
#ifndef WEFT_OBSERVE_NAMES_H
#define WEFT_OBSERVE_NAMES_H

#include "tools/observe/task.h"

void names_start(void);

/* Returns the number by which a stack of @task at that moment refers to the binary, or 0. */
uint16_t names_binary(struct image *image, const struct task *task, struct moment at);

void names_kernel_address(uint64_t address, const struct task *task, struct moment at);

#endif
