/* SPDX-License-Identifier: MIT */
/* What a process needs to know about its namespaces. Safe in a signal handler. */
#ifndef WEFT_NAMESPACE_H
#define WEFT_NAMESPACE_H

#include <stdint.h>

#include <uapi/ring.h>

#include "lib/shared/sys.h"

/* Those of the task whose folder, of at most 32 bytes, is @task. */
HIDDEN COLD void weft_namespaces_read(const char *task, struct weft_context_namespaces *namespaces);

/* The inode number of a file under /proc/PID/ns, or 0 if it cannot be had. */
HIDDEN COLD uint32_t weft_namespace_id(const char *path);

/* How far this CLOCK_MONOTONIC is ahead of the kernel's. With no /proc, leaves @offset_ns alone. */
HIDDEN COLD void weft_read_time_offset(int64_t *offset_ns);

#endif
