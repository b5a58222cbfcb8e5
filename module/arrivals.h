/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel modules that bring trace events, and the channels that follow them. */
#ifndef WEFT_ARRIVALS_H
#define WEFT_ARRIVALS_H

#include <linux/list.h>

#include "uapi/device.h"

/* A channel's part. Each arrival has the next serial number. */
struct weft_follower {
	struct list_head link; /* empty unless the channel follows */
	bool served; /* by a daemon */
	u64 matching_serial;
	u64 matched_serial;
	u64 late_serial; /* of the latest module that went on without the channel */
	u64 late_ns; /* when the first such module did; or 0 */
};

#ifdef CONFIG_EVENT_TRACING

int weft_arrivals_init(void);
void weft_arrivals_exit(void);

/* As WEFT_IOC_FOLLOW. */
int weft_follower_step(struct weft_follower *follower, struct weft_follow_request *request);

/* No module waits for the channel until its next step. */
void weft_follower_orphan(struct weft_follower *follower);
void weft_follower_destroy(struct weft_follower *follower);

#else

#define weft_arrivals_init() 0
#define weft_arrivals_exit() ((void)0)
#define weft_follower_step(follower, request) (-ENOSYS)
#define weft_follower_orphan(follower) ((void)0)
#define weft_follower_destroy(follower) ((void)0)

#endif

#endif
