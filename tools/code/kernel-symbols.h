/* SPDX-License-Identifier: MIT */
/* The kernel's functions that a recording has named, and which of them are of no interest. */
#ifndef WEFT_CODE_KERNEL_SYMBOLS_H
#define WEFT_CODE_KERNEL_SYMBOLS_H

#include "tools/code/stack.h"

struct kernel_symbols;

struct kernel_symbols *kernel_symbols_new(void);
void kernel_symbols_take(struct kernel_symbols *symbols, const struct event *event);

/* All addresses that are in no known function share one site. */
struct site *kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address);

#endif
