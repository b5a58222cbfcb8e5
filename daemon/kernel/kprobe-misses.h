/* SPDX-License-Identifier: MIT */
/*
 * The kernel's counts of the hits of kprobes that it has not handled: a hit within another kprobe,
 * and the return of a call for which it had no room.
 */
#ifndef WEFTD_KERNEL_KPROBE_MISSES_H
#define WEFTD_KERNEL_KPROBE_MISSES_H

#include <stdint.h>

/* It starts out zeroed. The two files have one line for each kprobe, in the same order. */
struct kprobe_misses {
	char *definitions;
	char *profile;
};

/*
 * Returns the count of an event, "system:event", since it was defined; or 0 if it is no kprobe. The
 * first call reads tracefs, and waits.
 */
uint64_t kprobe_misses_of(struct kprobe_misses *misses, const char *origin);
void kprobe_misses_free(struct kprobe_misses *misses);

#endif
