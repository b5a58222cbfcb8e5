/* SPDX-License-Identifier: MIT */
/* Tells when a CPU or a kernel module may have come or gone. */
#ifndef WEFTD_KERNEL_HOTPLUG_H
#define WEFTD_KERNEL_HOTPLUG_H

#include <stdbool.h>

void hotplug_listen(void);

/*
 * The descriptor becomes readable when the kernel reports a change. It is -1 until hotplug_listen()
 * is called.
 */
int hotplug_fd(void);

/* Reads all pending messages. Returns whether any of them may be about a module. */
bool hotplug_read(void);

#endif
