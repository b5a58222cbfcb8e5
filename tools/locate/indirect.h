/* SPDX-License-Identifier: MIT */
/* Reads which implementations the resolver of an indirect function chooses from, without running
 * it. */
#ifndef WEFT_LOCATE_INDIRECT_H
#define WEFT_LOCATE_INDIRECT_H

#include "tools/locate/code-file.h"

#define MAX_IMPLEMENTATIONS 32

struct implementations {
	uint64_t starts[MAX_IMPLEMENTATIONS];
	size_t count; /* 0 if the resolver may choose code that it does not name */
	bool is_in_vdso;
};

void implementations_find(struct code_file *file, uint64_t resolver, struct implementations *found);

#endif
