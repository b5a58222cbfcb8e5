/* SPDX-License-Identifier: MIT */
/* The words that the loader fills with functions' addresses, and the stubs that jump through them.
 */
#ifndef WEFT_LOCATE_IMPORTS_H
#define WEFT_LOCATE_IMPORTS_H

#include "tools/locate/body.h"

struct import {
	uint64_t slot;
	const char *name; /* NULL if an indirect function of this binary fills it */
	const char *version; /* or NULL */
	uint64_t resolver;
};

struct imports {
	struct import *all; /* in the order of their slots */
	size_t count;
	uint64_t table; /* the address of the GOT, from which i386 code counts */
};

const struct imports *imports_get(struct code_file *file);
void imports_free(struct imports *imports);

/* Returns the import through which @insn jumps or calls, or NULL. */
const struct import *import_of(struct code_file *file, const struct body *body,
			       const struct instruction *insn);

/* Returns the import to which the code at @address leads at once, or NULL. */
const struct import *import_of_stub(struct code_file *file, uint64_t address);

#endif
