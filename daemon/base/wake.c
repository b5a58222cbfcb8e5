// SPDX-License-Identifier: MIT
#include "daemon/base/wake.h"

#include <sys/eventfd.h>

static int event_fd = -1;

void wake_init(void)
{
	event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

int wake_fd(void)
{
	return event_fd;
}

void wake_fd_reset(void)
{
	eventfd_read(event_fd, &(eventfd_t){ 0 });
}

void wake_main_thread(void)
{
	eventfd_write(event_fd, 1);
}
