// SPDX-License-Identifier: MIT
#include "daemon/kernel/hotplug.h"

#include <dirent.h>
#include <errno.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/control-lock.h"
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

unsigned int hotplug_read(void)
{
	unsigned int news = 0;
	char message[256] = "";
	ssize_t got;

	/* A message starts as "add@/module/name". One that was lost may have been about anything.
	 */
	while ((got = recv(uevent_fd, message, sizeof(message) - 1, 0)) > 0 ||
	       (got < 0 && errno == ENOBUFS)) {
		if (got < 0 || strstr(message, "@/devices/system/cpu/"))
			news |= HOTPLUG_CPU;
		if (got < 0 || strstr(message, "@/module/"))
			news |= HOTPLUG_MODULE;
	}
	return news;
}

/* A module that is loaded again gets a folder with another inode. */
uint64_t hotplug_modules_mark(void)
{
	MAY_WAIT;
	DIR *folder = access("/proc/modules", F_OK) ? NULL : opendir("/sys/module");
	const struct dirent *entry;
	uint64_t mark = 0;

	if (!folder)
		return 0;
	while ((entry = readdir(folder)))
		mark += entry->d_ino * entry->d_ino;
	closedir(folder);
	return mark;
}
