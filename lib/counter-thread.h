/* SPDX-License-Identifier: MIT */
/*
 * The perf counters that a thread holds for the channels that it has written to. Channels share an
 * equal counter, since a CPU has few.
 *
 * Nothing runs when a thread exits. What it held stays in a list, and the next thread that needs a
 * counter releases it, on the kernel's word that the owner is gone.
 */
#ifndef WEFT_COUNTER_THREAD_H
#define WEFT_COUNTER_THREAD_H

#include "lib/shared/counter-perf.h"
#include "lib/shared/view.h"

static inline const struct weft_counter_set *weft_view_counters(const struct weft_view *view,
								unsigned int slot)
{
	const uint8_t *sets = (const uint8_t *)view->header + WEFT_COUNTER_SETS_OFFSET;

	return (const struct weft_counter_set *)(const void *)sets + slot;
}

/* As weft_perf_read(), for a counter of the channel in @slot. Safe in a probe, but for errno. */
HIDDEN uint64_t weft_thread_counter_read(unsigned int slot, uint32_t generation,
					 const struct weft_counter *counter,
					 enum weft_counter_trouble *trouble);

#endif
