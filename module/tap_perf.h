/* SPDX-License-Identifier: GPL-2.0 */
/* The routes from a trace event to its taps that lead through perf. The caller holds taps_lock. */
#ifndef WEFT_TAP_PERF_H
#define WEFT_TAP_PERF_H

#include "tapped.h"

#if defined(CONFIG_PERF_EVENTS) && defined(CONFIG_EVENT_TRACING)

/* For an event that has a file. It is destroyed switched off, when none of its handlers runs. */
int weft_shadow_create(struct weft_tapped *event);
int weft_shadow_switch(struct weft_tapped *event, bool on);
void weft_shadow_destroy(struct weft_tapped *event);

/*
 * Counters on the event itself, which plant a probe. A probe of the daemon's is then closed to
 * other users of perf, unless it has any already. When they have been destroyed, no handler is
 * running.
 */
int weft_perf_counters_create(struct weft_tapped *event);
void weft_perf_counters_destroy(struct weft_tapped *event);

/* For an event that has them. */
bool weft_perf_counters_have_bpf(const struct weft_tapped *event);
int weft_perf_counters_flags(const struct weft_tapped *event);

/* A count that grows when a tool which could have had a BPF program on the event has left it. */
unsigned int weft_perf_guests_gone(struct weft_tapped *event);

#else

#define weft_shadow_create(event) (-ENOSYS)
#define weft_shadow_destroy(event) ((void)0)
#define weft_perf_counters_create(event) (-ENOSYS)
#define weft_perf_counters_destroy(event) ((void)0)
#define weft_perf_guests_gone(event) 0
#define weft_perf_counters_have_bpf(event) false
#define weft_perf_counters_flags(event) 0

static inline int weft_shadow_switch(struct weft_tapped *event, bool on)
{
	return -ENOSYS;
}

#endif

#endif
