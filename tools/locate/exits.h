/* SPDX-License-Identifier: MIT */
/* Follows control from a function's entries to every place where a call of it can end. */
#ifndef WEFT_LOCATE_EXITS_H
#define WEFT_LOCATE_EXITS_H

#include "tools/locate/code-file.h"

/* Takes entries that have only their start and what their symbols say, and fills in the rest. */
int exits_find(struct code_file *file, struct located *function, struct error *error);

/* Whether the code at @start calls or jumps to the function at @callee, whose symbol is @name. */
bool function_enters(struct code_file *file, uint64_t start, uint64_t callee, const char *name,
		     bool counts_jumps);

#endif
