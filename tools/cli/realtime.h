/* SPDX-License-Identifier: MIT */
/* The real-time flags, which "record" and "enable-channel" share. */
#ifndef WEFT_REALTIME_H
#define WEFT_REALTIME_H

#include "tools/cli/flags.h"

/* Clear of any command's own keys. */
enum {
	FLAG_REALTIME = 8 * FLAG_LONG_ONLY,
	FLAG_DRAIN_CPUS,
	FLAG_DRAIN_PRIORITY,
};

/* clang-format off */
#define REALTIME_FLAGS \
	{ "realtime", FLAG_REALTIME, NULL, "probes never fault, wait or wake the daemon" }, \
	{ "drain-cpus", FLAG_DRAIN_CPUS, "LIST", "write the trace from these CPUs, as in 0-1,4" }, \
	{ "drain-priority", FLAG_DRAIN_PRIORITY, "N", "and at this SCHED_FIFO priority, 1 to 99" }
/* clang-format on */

/* Returns whether @key is one of them. If so, adds to a channel's settings, which may be NULL. */
bool realtime_flag_take(json_t **settings, int key, const char *value);

#endif
