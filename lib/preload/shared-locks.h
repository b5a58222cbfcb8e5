/* SPDX-License-Identifier: MIT */
/* Tells readers which addresses of a process are locks in shared memory. Both leave errno alone. */
#ifndef WEFT_SHARED_LOCKS_H
#define WEFT_SHARED_LOCKS_H

#include <stddef.h>

#include "lib/shared/sys.h"

/* Fires weft_process:shared_lock if @lock is in shared memory, unless the sessions have had it. */
HIDDEN void shared_lock_announce(const void *lock, const void *ip);

/* Takes back what was said of the locks in memory that is being unmapped or replaced. */
HIDDEN void shared_locks_forget(const void *start, size_t size_bytes);

/* The same, for the System V segment that is attached at @start. */
HIDDEN void shared_locks_forget_segment(const void *start);

#endif
