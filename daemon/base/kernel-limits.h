/* SPDX-License-Identifier: MIT */
/* What the running kernel forbids, and what it was built without. None of this needs its config. */
#ifndef WEFTD_KERNEL_LIMITS_H
#define WEFTD_KERNEL_LIMITS_H

#include <stdbool.h>

enum lockdown {
	LOCKDOWN_NONE,
	LOCKDOWN_INTEGRITY, /* a module must be signed */
	LOCKDOWN_CONFIDENTIALITY, /* and tracefs, kprobes and uprobes are closed */
};

#define LOCKDOWN_CAUSE "the kernel is in lockdown (confidentiality)"
#define LOCKDOWN_CURE "Boot with lockdown=integrity to record every kernel event."

/* Asks the kernel. The level can rise at any time, and never falls. */
enum lockdown lockdown_level(void);

/* The highest level that this process has seen so far. For any thread. */
enum lockdown lockdown_level_seen(void);

const char *lockdown_name(enum lockdown level);

/* What makes the kernel refuse an unsigned module, as "lockdown (integrity)"; or NULL. */
const char *kernel_signature_demand(void);

/* Each is true only if the kernel shows that the option is off. */
bool kernel_lacks_tracing(void);
bool kernel_lacks_perf_events(void);
bool kernel_lacks_cpu_hotplug(void);

#endif
