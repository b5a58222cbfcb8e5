/* SPDX-License-Identifier: MIT */
/*
 * glibc has one lock for dl_iterate_phdr() and for changes to its list of binaries, and fork() does
 * not release it. A child whose parent had it in another thread can thus never take it. musl's
 * fork() looks after its own lock.
 */
#ifndef WEFT_LOADER_LOCK_H
#define WEFT_LOADER_LOCK_H

#include "lib/shared/sys.h"

/* Whether this is such a child. If so, its list of binaries will never change. */
HIDDEN bool loader_is_stuck(void);

/*
 * These go around a helper's own use of the lock, so that a child which another thread forks
 * meanwhile finds the lock free.
 */
HIDDEN void loader_use_begin(void);
HIDDEN void loader_use_end(void);

#endif
