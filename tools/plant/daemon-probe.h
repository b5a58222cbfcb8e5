/* SPDX-License-Identifier: MIT */
/* The flags that have the daemon plant probes, which enable-event and record share. */
#ifndef WEFT_PLANT_DAEMON_PROBE_H
#define WEFT_PLANT_DAEMON_PROBE_H

#include "daemon/base/wire.h"
#include "daemon/event/rule.h"

/* Each flag's key is @first plus its probe_kind. @more is "..." for repeatable flags, or "". */
/* clang-format off */
#define PROBE_FLAGS(first, more) \
	{ "probe", (first) + PROBE_PLAIN, "PLACE" more, \
	  "an event at SYMBOL[+OFFSET] or 0xADDRESS in the kernel" }, \
	{ "function", (first) + PROBE_FUNCTION, "SYMBOL" more, \
	  "events as a kernel function is entered and returns: SYMBOL[(KIND NAME, ...)]" }, \
	{ "userspace-probe", (first) + PROBE_USER, "PLACE" more, \
	  "an event at FILE:SYMBOL or sdt:FILE:PROVIDER:NAME[(KIND NAME, ...)]" }
/* clang-format on */

/*
 * Returns the members of an enable-event request that plants the probe. The file of a user-space
 * probe is looked for in the working folder, and then on PATH.
 */
json_t *probe_members(enum probe_kind kind, const char *place);

#endif
