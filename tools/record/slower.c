// SPDX-License-Identifier: MIT
#include "tools/record/slower.h"

#include <sys/eventfd.h>

#include "tools/record/options.h"

int slower_kept_fd(void)
{
	static int fd = -1;

	if (fd < 0 && options.slower_than_ns)
		fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return fd;
}
