// SPDX-License-Identifier: MIT
#include "daemon/base/wake.h"

#include <sys/eventfd.h>

#include "lib/shared/sys.h"

static int wake_fd = -1;

int wake_fd_open(void)
{
	WRITE_ONCE(wake_fd, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	return wake_fd;
}

void wake_fd_reset(void)
{
	eventfd_read(wake_fd, &(eventfd_t){ 0 });
}

void wake_main_thread(void)
{
	eventfd_write(READ_ONCE(wake_fd), 1);
}
