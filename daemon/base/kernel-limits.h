/* SPDX-License-Identifier: MIT */
/*
 * What the running kernel forbids, and what it was built without. None of these tests needs the
 * kernel's config file.
 */
#ifndef WEFTD_BASE_KERNEL_LIMITS_H
#define WEFTD_BASE_KERNEL_LIMITS_H

#include <stdbool.h>

enum lockdown {
	LOCKDOWN_NONE,
	LOCKDOWN_INTEGRITY, /* a module must be signed */
	LOCKDOWN_CONFIDENTIALITY, /* also closes tracefs, kprobes and uprobes */
};

#define LOCKDOWN_CAUSE "the kernel is in lockdown (confidentiality)"
#define LOCKDOWN_CURE "Boot with lockdown=integrity to record every kernel event."

/* Asks the kernel. The level can rise at any time, and never falls. */
enum lockdown lockdown_level(void);

/* Returns the highest level that this process has seen so far. Any thread may call it. */
enum lockdown lockdown_level_seen(void);

const char *lockdown_name(enum lockdown level);

/* Returns why the kernel refuses an unsigned module, as in "lockdown (integrity)", or NULL. */
const char *kernel_signature_demand(void);

/* Each of these returns true only if the kernel shows that the option is off. */
bool kernel_lacks_tracing(void);
bool kernel_lacks_perf_events(void);
bool kernel_lacks_cpu_hotplug(void);

#endif
