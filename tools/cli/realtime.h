/* SPDX-License-Identifier: MIT */
/* The real-time flags, which "record" and "enable-channel" share. */
#ifndef WEFT_REALTIME_H
#define WEFT_REALTIME_H

#include "tools/cli/flags.h"

/* These keys lie above those that a command defines for itself. */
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

/*
 * Returns whether @key is a real-time flag. If it is, adds the flag to the channel's *@settings,
 * which it creates if that is NULL.
 */
bool realtime_flag_take(json_t **settings, int key, const char *value);

#endif
