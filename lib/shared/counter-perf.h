/* SPDX-License-Identifier: MIT */
/* One of the kernel's perf counters, as a thread holds it. All of this is safe in a probe. */
#ifndef WEFT_COUNTER_PERF_H
#define WEFT_COUNTER_PERF_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include <uapi/counter.h>

#include "lib/shared/sys.h"

/* It has a page or a descriptor, or has neither and gives @trouble for good. */
struct weft_perf {
	const struct perf_event_mmap_page *page;
	int fd; /* or 0, which is never used for it */
	enum weft_counter_trouble trouble;
	uint64_t id; /* the kernel's, which tells our descriptor from another of the same number */
	uint64_t missed_ns; /* how long it had been off the CPU when it was attached */
};

/* What read() gives. */
struct weft_perf_reading {
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
};

/* The daemon opens counters with the same attributes as programs. */
HIDDEN COLD void weft_perf_describe(const struct weft_counter *counter,
				    struct perf_event_attr *attr);

/* Returns a descriptor, or a negative errno. */
HIDDEN COLD int weft_perf_open(struct perf_event_attr *attr, int tid, int cpu, int leader_fd);

/* Takes over @fd, which may be an error. */
HIDDEN COLD void weft_perf_attach(struct weft_perf *perf, const struct weft_counter *counter,
				  int fd);

/* Returns the value, or WEFT_COUNTER_UNREAD and why. After a missed count, it stays unread. */
HIDDEN uint64_t weft_perf_read(struct weft_perf *perf, enum weft_counter_trouble *trouble);

static inline bool weft_perf_is_sound(const struct weft_perf *perf)
{
	return perf->trouble == WEFT_NR_COUNTER_TROUBLES;
}

/* A child has its parent's descriptors, and not its pages, whose addresses may be in other use. */
HIDDEN COLD void weft_perf_release(struct weft_perf *perf, bool inherited);

#endif
