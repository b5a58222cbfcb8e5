// SPDX-License-Identifier: MIT
#include "daemon/session/chores.h"

#include <sys/eventfd.h>
#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/trigger/trigger.h"

static int wake_fd = -1;

int chores_poll_fd(void)
{
	if (wake_fd < 0)
		WRITE_ONCE(wake_fd, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	return wake_fd;
}

void chores_wake(void)
{
	eventfd_write(READ_ONCE(wake_fd), 1);
}

int chores_run(void)
{
	uint64_t due_ns, triggers_due_ns, now_ns;
	eventfd_t wakes;

	eventfd_read(wake_fd, &wakes);
	/* Triggers first: what a snapshot is to hold is being overwritten. */
	triggers_due_ns = triggers_run();
	due_ns = rotations_run();
	due_ns = MIN(due_ns, triggers_due_ns);
	now_ns = clock_now_ns();
	if (due_ns == NEVER)
		return -1;
	return due_ns <= now_ns ? 0 : (int)MIN((due_ns - now_ns) / NS_PER_MS + 1, INT_MAX);
}
