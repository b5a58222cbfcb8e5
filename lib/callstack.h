/* SPDX-License-Identifier: MIT */
/* The calling thread's return addresses, by frame pointers. Code without them cannot crash it. */
#ifndef WEFT_CALLSTACK_H
#define WEFT_CALLSTACK_H

#include <stdint.h>

#include "lib/shared/sys.h"

#define WEFT_MAX_FRAMES 64

/* Stores @ip, then the callers of the function that holds it. Returns how many. Keeps errno. */
HIDDEN unsigned int weft_callstack_walk(const void *ip, const void *frame,
					uint64_t addresses[WEFT_MAX_FRAMES]);

#endif
