/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEFT_ARENAS_H
#define WEFT_ARENAS_H

#include <linux/uidgid.h>
#include <linux/wait.h>

#include "anchor.h"

struct weft_arena_filter {
	u64 instance;
	kuid_t uid;
	bool any_uid;
	bool removed; /* it selects the removed arenas that are still used, in place of the others
		       */
};

/* Woken whenever an arena is made. */
extern struct wait_queue_head weft_arena_made;

void weft_arenas_init(void);
void weft_arenas_exit(void);
u64 weft_arenas_next(const struct weft_arena_filter *filter, u64 serial, kuid_t *uid);

/* Removes the arenas when @anchor is gone, or at once if it is NULL. */
void weft_arenas_remove(const struct weft_arena_filter *filter, struct weft_anchor *anchor);

#endif
