// SPDX-License-Identifier: MIT
#include "daemon/base/control-lock.h"

#include <err.h>
#include <errno.h>

#define LONG_WAIT_NS (3600 * NS_PER_S)

/* A mutex would let one busy client take the lock again and again, ahead of a trigger. */
static uint32_t next_ticket, served_ticket;
static uint32_t nr_notifications;
static bool checking;

static __thread bool holds_lock, is_shared;

void control_lock(void)
{
	uint32_t ticket = __atomic_fetch_add(&next_ticket, 1, __ATOMIC_SEQ_CST), served;

	thread_check(!holds_lock, "was called by the lock's holder", __func__);
	/* Pairs with the increment in control_unlock(), or we could miss that holder's changes. */
	while ((served = __atomic_load_n(&served_ticket, __ATOMIC_SEQ_CST)) != ticket)
		weft_futex(&served_ticket, FUTEX_WAIT, served, LONG_WAIT_NS);
	holds_lock = true;
}

void control_unlock(void)
{
	uint32_t served;

	ASSERT_CONTROL_HELD();
	holds_lock = false;
	served = __atomic_add_fetch(&served_ticket, 1, __ATOMIC_SEQ_CST);
	/* A thread whose ticket we do not see here sees the new number, and does not sleep. */
	if (__atomic_load_n(&next_ticket, __ATOMIC_SEQ_CST) != served)
		weft_futex_wake(&served_ticket);
}

bool control_is_held(void)
{
	return holds_lock;
}

bool wait_begin(void)
{
	int saved_errno = errno;
	bool held_lock = holds_lock;

	thread_check(!is_shared, "was called on a thread that all users share", __func__);
	if (held_lock)
		control_unlock();
	errno = saved_errno;
	return held_lock;
}

void wait_end(const bool *held_lock)
{
	int saved_errno = errno;

	if (*held_lock)
		control_lock();
	errno = saved_errno;
}

void control_await(uint64_t timeout_ns)
{
	uint32_t seen = READ_ONCE(nr_notifications);

	ASSERT_CONTROL_HELD();
	MAY_WAIT;
	weft_futex(&nr_notifications, FUTEX_WAIT, seen, timeout_ns);
}

void control_notify(void)
{
	ASSERT_CONTROL_HELD();
	add_relaxed(&nr_notifications, 1);
	weft_futex_wake(&nr_notifications);
}

void thread_checks_init(void)
{
	checking = getenv("WEFT_CHECK_THREADS");
}

void thread_check(bool holds, const char *rule, const char *function)
{
	if (holds || !checking)
		return;
	warnx("%s() %s", function, rule);
	abort();
}

void thread_set_shared(bool shared)
{
	is_shared = shared;
}
