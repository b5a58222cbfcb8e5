/* SPDX-License-Identifier: MIT */
/*
 * What the lock helper reads in libc's locks. Processes with different releases of a libc share
 * such locks, and static initializers fill them in, so their layout does not change.
 */
#ifndef WEFT_LOCK_LAYOUT_H
#define WEFT_LOCK_LAYOUT_H

#include <sys/types.h>

#include "lib/shared/sys.h"

#define MUTEX_SHARED 128

#ifdef __GLIBC__

#define MUTEX_TYPE_MASK 3
#define MUTEX_RECURSIVE 1
#define MUTEX_ERRORCHECK 2
#define MUTEX_ROBUST 16
#define MUTEX_INHERITS_PRIORITY 32
#define MUTEX_HAS_CEILING 64

#define MUTEX_FIELD(mutex, name) READ_ONCE(((const pthread_mutex_t *)(mutex))->__data.name)

/* glibc says so of every robust mutex. */
ALWAYS_INLINE bool mutex_may_be_shared(const void *mutex)
{
	return MUTEX_FIELD(mutex, __kind) & MUTEX_SHARED;
}

ALWAYS_INLINE bool rwlock_may_be_shared(const void *rwlock)
{
	return READ_ONCE(((const pthread_rwlock_t *)rwlock)->__data.__shared);
}

/*
 * Whether @mutex is held, and a wait for it can time out with no trace. After a time-out on one
 * with a priority ceiling, glibc leaves the thread at that priority for good.
 */
ALWAYS_INLINE bool mutex_needs_steps(const void *mutex)
{
	return MUTEX_FIELD(mutex, __lock) && !(MUTEX_FIELD(mutex, __kind) & MUTEX_HAS_CEILING);
}

/* Returns the id of the thread that holds @mutex, or 0 if that is not known. */
ALWAYS_INLINE int mutex_owner(const void *mutex)
{
	/* While a robust mutex is inconsistent, its owner's field only says so. */
	if (MUTEX_FIELD(mutex, __kind) & MUTEX_ROBUST)
		return MUTEX_FIELD(mutex, __lock) & FUTEX_TID_MASK;
	return MUTEX_FIELD(mutex, __owner);
}

/* Returns whether only its holder may unlock @mutex, and then gives that thread's id, or 0. */
ALWAYS_INLINE bool mutex_checks_holder(const void *mutex, int *tid)
{
	int kind = MUTEX_FIELD(mutex, __kind), type = kind & MUTEX_TYPE_MASK;

	if (kind & (MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY))
		*tid = MUTEX_FIELD(mutex, __lock) & FUTEX_TID_MASK;
	else if (type == MUTEX_RECURSIVE || type == MUTEX_ERRORCHECK)
		*tid = MUTEX_FIELD(mutex, __owner);
	else
		return false;
	return true;
}

#else /* musl, whose headers show a lock only as an array of words */

#define MUTEX_WORD_TYPE 0
#define MUTEX_WORD_LOCK 1
#define RWLOCK_WORD_SHARED 2
#define MUTEX_CHECKED 15

#define LOCK_WORD(lock, index) READ_ONCE(((const int *)(lock))[index])

ALWAYS_INLINE bool mutex_may_be_shared(const void *mutex)
{
	return LOCK_WORD(mutex, MUTEX_WORD_TYPE) & MUTEX_SHARED;
}

ALWAYS_INLINE bool rwlock_may_be_shared(const void *rwlock)
{
	return LOCK_WORD(rwlock, RWLOCK_WORD_SHARED);
}

ALWAYS_INLINE bool mutex_checks_holder(const void *mutex, int *tid)
{
	*tid = LOCK_WORD(mutex, MUTEX_WORD_LOCK) & FUTEX_TID_MASK;
	return LOCK_WORD(mutex, MUTEX_WORD_TYPE) & MUTEX_CHECKED;
}

ALWAYS_INLINE bool mutex_needs_steps(const void *mutex)
{
	return LOCK_WORD(mutex, MUTEX_WORD_LOCK);
}

ALWAYS_INLINE int mutex_owner(const void *mutex)
{
	int tid;

	return mutex_checks_holder(mutex, &tid) ? tid : 0;
}

#endif

#endif
