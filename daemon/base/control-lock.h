/* SPDX-License-Identifier: MIT */
/*
 * The control lock guards sessions, channels, triggers and the list of arenas. The main thread and
 * the workers take turns to hold it. A thread lets go of it before anything that may be slow, so
 * that no disk, relay or program can hold up another thread through this lock.
 */
#ifndef WEFTD_BASE_CONTROL_LOCK_H
#define WEFTD_BASE_CONTROL_LOCK_H

#include "daemon/base/util.h"
#include "lib/shared/sys.h"

/* Workers get the lock in the order in which they asked for it. The main thread goes first. */
void control_lock(void);
void control_unlock(void);

/*
 * Lets go of the control lock until the end of the enclosing block, if this thread holds it. What
 * the lock guards may have changed afterwards. A function that uses this, directly or not, says
 * "It waits" in its header. The main thread must not call such a function while it serves.
 */
#define MAY_WAIT MAY_WAIT_IF(true)
#define MAY_WAIT_IF(condition)                                                    \
	const bool let_go_of_control __attribute__((cleanup(wait_end), unused)) = \
		(condition) && wait_begin()

/* These two are the halves of MAY_WAIT. Neither changes errno. */
bool wait_begin(void);
void wait_end(const bool *held_lock);

/*
 * It waits until a thread calls control_notify(), or for at most @timeout_ns. A notification wakes
 * every waiter, so a wait that many clients can be in at once uses ticket.h instead.
 */
void control_await(uint64_t timeout_ns);
void control_notify(void);

/* It waits until @condition, which the control lock guards, is true. */
#define CONTROL_AWAIT(condition) \
	while (!(condition))     \
	control_await(3600 * NS_PER_S)

/*
 * With WEFT_CHECK_THREADS in the environment, as the tests have it, the daemon aborts when a
 * thread breaks one of these rules.
 */
void thread_checks_init(void);
void thread_check(bool holds, const char *rule, const char *function);

/* Marks the calling thread as one that others depend on, and that must therefore not wait. */
void thread_set_shared(bool shared);
bool thread_is_shared(void);

bool control_is_held(void);

#define ASSERT_CONTROL_HELD() thread_check(control_is_held(), "needs the control lock", __func__)
#define ASSERT_CONTROL_FREE() \
	thread_check(!control_is_held(), "is slow, yet holds the control lock", __func__)

#endif
