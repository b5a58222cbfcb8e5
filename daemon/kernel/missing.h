/* SPDX-License-Identifier: MIT */
/* The gaps of a kernel channel, whose subjects are its rules and its events. */
#ifndef WEFTD_KERNEL_MISSING_H
#define WEFTD_KERNEL_MISSING_H

#include "daemon/base/gaps.h"
#include "daemon/event/channel-config.h"

/* The subject is, for example, the @kind "rule" and the @name "sched_*", which may be NULL. */
void kernel_gap_note(const struct channel_config *config, enum gap_cause cause, const char *kind,
		     const char *name, uint64_t begin_ns, uint64_t end_ns);

/* Closes such a gap now, if it is open. */
void kernel_gap_end(const struct channel_config *config, enum gap_cause cause, const char *kind,
		    const char *name);

#endif
