/* SPDX-License-Identifier: MIT */
/* The functions of the running kernel and its modules. */
#ifndef WEFT_OBSERVE_KERNEL_SYMBOLS_H
#define WEFT_OBSERVE_KERNEL_SYMBOLS_H

#include "daemon/base/util.h"

struct kernel_symbol {
	uint64_t address;
	uint32_t size_bytes;
	bool is_told; /* the trace has it */
	const char *name;
	const char *module; /* empty for the kernel itself */
};

/* Reads /proc/kallsyms. Returns false if that hides the addresses. */
bool kernel_symbols_read(void);

/* Each returns NULL if there is no such function. The second returns any of that name. */
struct kernel_symbol *kernel_symbol_at(uint64_t address);
const struct kernel_symbol *kernel_symbol_named(const char *name);

#endif
