/* SPDX-License-Identifier: MIT */
/* Frees the lock of a spare ring whose owner has died. */
#ifndef WEFTD_ARENA_SPARE_LOCK_H
#define WEFTD_ARENA_SPARE_LOCK_H

#include <uapi/ring.h>

#include "daemon/base/util.h"

/* What the caller last saw of one lock. The caller starts it as zeroes. */
struct lock_sighting {
	uint64_t lock;
	uint64_t since_ns; /* CLOCK_BOOTTIME */
	uint64_t next_search_ns;
};

/* Returns whether the lock is free now. A held lock is freed only if its owner is proved dead. */
bool spare_lock_reclaim(struct weft_ring_control *control, struct lock_sighting *sighting);

#endif
