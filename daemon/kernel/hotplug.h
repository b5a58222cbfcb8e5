/* SPDX-License-Identifier: MIT */
/* Tells when a CPU or a kernel module may have come or gone. */
#ifndef WEFTD_KERNEL_HOTPLUG_H
#define WEFTD_KERNEL_HOTPLUG_H

#include <stdint.h>

enum hotplug_news {
	HOTPLUG_CPU = 1 << 0,
	HOTPLUG_MODULE = 1 << 1,
};

void hotplug_listen(void);

/*
 * The descriptor becomes readable when the kernel reports a change. It is -1 until hotplug_listen()
 * is called.
 */
int hotplug_fd(void);

/* Reads all pending messages. Returns what they may be about, as a set of enum hotplug_news. */
unsigned int hotplug_read(void);

/*
 * Returns a number that changes with the set of kernel modules, even before a new one runs its init
 * function; or 0 if the kernel cannot load any. It waits.
 */
uint64_t hotplug_modules_mark(void);

#endif
