/* SPDX-License-Identifier: MIT */
/*
 * What libc-wrapper.c offers to the wrappers of other ways to allocate, such as C++'s "new". Those
 * may be built on malloc() and free(), and each block is still to be recorded once.
 */
#ifndef WEFT_HEAP_H
#define WEFT_HEAP_H

#include <stddef.h>

#include "lib/shared/sys.h"

/* A request for a block. */
struct heap_call {
	const void *ip;
	size_t size_bytes;
	size_t align; /* or 0 */
};

/*
 * These go around a call that makes a block. An exception may skip the second, so the first only
 * leaves a claim on the thread's next allocation. The second returns @block.
 */
HIDDEN void heap_make_begin(struct heap_call *call);
HIDDEN void *heap_make_end(const struct heap_call *call, void *block);

/* These go around a call that releases @block. */
HIDDEN void heap_release_begin(void *block, const void *ip);
HIDDEN void heap_release_end(void);

/* These go around a call that is like realloc(). The first returns false if it cannot be made. */
HIDDEN bool heap_resize_begin(void);
HIDDEN void *heap_resize_end(uintptr_t old, size_t size_bytes, void *block, const void *ip);

#endif
