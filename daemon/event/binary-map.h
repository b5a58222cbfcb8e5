/* SPDX-License-Identifier: MIT */
/* The names of the events that tell readers which binaries a program has loaded. */
#ifndef WEFTD_EVENT_BINARY_MAP_H
#define WEFTD_EVENT_BINARY_MAP_H

#include <stdbool.h>

/* The first event of one program's state dump. */
#define STATEDUMP_START "lttng_ust_statedump:start"

/* The lock helper, too, says once what an address means. Few programs fire this. */
#define SHARED_LOCK_EVENT "weft_process:shared_lock"

/* The list ends with NULL. */
extern const char *const binary_map_globs[];

bool binary_map_has(const char *event_name);

#endif
