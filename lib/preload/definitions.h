/* SPDX-License-Identifier: MIT */
/*
 * Finds the function that a call would reach if the helper did not define it. dlsym() cannot: it
 * misses libraries that were opened with RTLD_LOCAL, may allocate, changes what dlerror() says, and
 * waits while another thread runs a constructor, which may be waiting for the caller.
 */
#ifndef WEFT_DEFINITIONS_H
#define WEFT_DEFINITIONS_H

#include <stddef.h>

#include "lib/shared/sys.h"

struct definition {
	void *function; /* or NULL */
	bool is_shadowed; /* a binary ahead of the helper has one, which most calls reach instead */
	bool has_rivals; /* more than one binary behind the helper has one */
};

/* Fills in zeroed @found for each of @names, as if every binary were in the global scope. */
HIDDEN void definitions_find(const char *const *names, size_t count, struct definition *found);

/* For a call from the binary that has the address @caller, if the global scope lacks @name. */
HIDDEN struct definition definition_find_local(const char *name, uintptr_t caller);

#endif
