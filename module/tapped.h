/* SPDX-License-Identifier: GPL-2.0 */
/* The trace events that have taps. Only weft_tapped_find() may be called without taps_lock. */
#ifndef WEFT_TAPPED_H
#define WEFT_TAPPED_H

#include <linux/rculist.h>

#include "uapi/device.h"

#define WEFT_TAPPED_BUCKETS 1024

struct weft_tapped {
	struct hlist_node link; /* by id */
	u16 id;
	bool in_instance;
	struct hlist_head taps;
	u32 ip_offset; /* as in struct weft_tap_request */
	unsigned int __percpu
		*unwitnessed; /* records of a shadow that its witness has yet to see */

	u32 flags; /* of the first request */
	bool is_tracepoint;
	bool closed; /* to other users of perf */
	bool gone; /* with its kernel module */
	atomic_t nr_guests; /* all the counters that those users have had on it */
	atomic_t nr_new_suspects; /* privileged users' counters since the last review */
	unsigned int nr_users;
	unsigned int nr_listeners;
	struct trace_event_file *file; /* holds the event; NULL if only being in use does */
	struct weft_shadow *shadow;
	struct weft_perf_counters *counters;
	struct list_head unused_link;
	const char *name;
	char system[];
};

extern struct hlist_head weft_tapped_events[WEFT_TAPPED_BUCKETS];

/* From a handler, the result lasts until it returns. */
static __always_inline struct weft_tapped *weft_tapped_find(u16 id)
{
	struct weft_tapped *event;

	hlist_for_each_entry_rcu_notrace(event, &weft_tapped_events[id % WEFT_TAPPED_BUCKETS],
					 link) {
		if (event->id == id)
			return event;
	}
	return NULL;
}

/* The event keeps its id while it has a user. */
struct weft_tapped *weft_tapped_get(const struct weft_tap_request *request);
void weft_tapped_put(struct weft_tapped *event);

/* Its records come to weft_taps_record() at least while it has a listener. */
int weft_tapped_listen(struct weft_tapped *event);
void weft_tapped_unlisten(struct weft_tapped *event);

/* Returns the first @nr_visits of a tap that listens. */
unsigned int weft_tapped_visits(struct weft_tapped *event);

/* Returns a set of enum weft_review_flag. Each tap keeps @nr_visits from one call to the next. */
u32 weft_tapped_review(struct weft_tapped *event, unsigned int *nr_visits);

/* Lets go of the tracepoints of a kernel module. Returns whether it held any. */
bool weft_tapped_leave_module(const struct module *module);

/* Waits for every handler that is running. It needs no lock. */
void weft_tapped_synchronize(void);

/* Does the same, and then frees the events that have lost their last user. */
void weft_tapped_collect(void);

/* In taps.c. Preemption is off, and it may be an NMI. A call stack starts at @ip. */
void weft_taps_record(const struct weft_tapped *event, const void *raw, u32 raw_bytes,
		      unsigned long ip);

/* The same for a firing that the kernel built no record of. */
void weft_taps_skip(const struct weft_tapped *event);

#endif
