// SPDX-License-Identifier: MIT
#include "daemon/base/control-lock.h"

#include <err.h>
#include <errno.h>

#include "daemon/base/ticket.h"

/* A mutex would let one busy client take the lock again and again, ahead of a trigger. */
struct line {
	uint32_t next;
	uint32_t served;
};

/* Workers line up twice, so the main thread never has more than one of them ahead of it. */
static struct line workers_line, lock_line;
static uint32_t nr_notifications;
static bool checking;

static __thread bool holds_lock, is_shared, passed_workers_line;

static void line_pass(struct line *line)
{
	ticket_await(&line->served, add_relaxed(&line->next, 1) - 1);
}

void control_lock(void)
{
	thread_check(!holds_lock, "was called by the lock's holder", __func__);
	passed_workers_line = !is_shared;
	if (passed_workers_line)
		line_pass(&workers_line);
	line_pass(&lock_line);
	holds_lock = true;
}

void control_unlock(void)
{
	ASSERT_CONTROL_HELD();
	holds_lock = false;
	ticket_serve(&lock_line.served);
	if (passed_workers_line)
		ticket_serve(&workers_line.served);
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

bool thread_is_shared(void)
{
	return is_shared;
}
