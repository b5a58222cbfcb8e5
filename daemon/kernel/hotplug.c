// SPDX-License-Identifier: MIT
#include "daemon/kernel/hotplug.h"

#include <errno.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/wake.h"

static int uevent_fd = -1;

void hotplug_listen(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = 1 };

	if (uevent_fd >= 0)
		return;
	uevent_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
			   NETLINK_KOBJECT_UEVENT);
	if (uevent_fd >= 0 && bind(uevent_fd, (const void *)&address, sizeof(address))) {
		close(uevent_fd);
		uevent_fd = -1;
	}
	/* The main thread has to add the descriptor to those that it polls. */
	wake_main_thread();
}

int hotplug_fd(void)
{
	return uevent_fd;
}

bool hotplug_read(void)
{
	bool modules = false;
	char news[256] = "";
	ssize_t got;

	/*
	 * A module's message starts as "add@/module/name". A lost message may have been about a
	 * module too.
	 */
	while ((got = recv(uevent_fd, news, sizeof(news) - 1, 0)) > 0 ||
	       (got < 0 && errno == ENOBUFS))
		modules |= got < 0 || strstr(news, "@/module/");
	return modules;
}
