// SPDX-License-Identifier: GPL-2.0
/* A tap repacks the kernel's own records of one trace event into one channel's ring. */

#include <linux/slab.h>

#include "compat/compat.h"
#include "tapped.h"
#include "taps.h"

#define SYSCALL_FLAGS (WEFT_TAP_SYSCALL_ENTRY | WEFT_TAP_SYSCALL_EXIT)

struct tap {
	struct hlist_node event_link;
	struct weft_kernel_channel *channel;
	bool recording;
	bool staged;
	bool listening;
	u32 plain_bytes; /* of its fields, if its plan has no steps; or 0 */
	struct weft_tap_request request;
	struct weft_tapped *event;
	struct list_head channel_link;
	unsigned int nr_visits; /* for weft_tapped_review() */
	bool knows_misses; /* since it began to record */
	u64 nr_missed; /* as WEFT_IOC_REVIEW last said */
};

/* Over all that tapped.h offers, and each event's list of taps. */
static DEFINE_MUTEX(taps_lock);

static __always_inline bool tap_covers_now(const struct tap *tap)
{
	return weft_tracked_covers_now(&tap->channel->tracked) ||
	       tap->request.flags & WEFT_TAP_UNTRACKED;
}

/* @plain says that the plan has no steps, which makes the record's size a constant. */
static __always_inline void tap_record(const struct tap *tap, const char *raw, u32 raw_bytes,
				       unsigned long ip, bool plain)
{
	const struct weft_tap_request *request = &tap->request;
	const struct weft_repack *plan = &request->plan;
	struct weft_kernel_channel *channel = tap->channel;
	struct weft_write write;
	void *fields;

	if (!tap_covers_now(tap))
		return;
	fields = weft_write_begin_at(
		&write, &channel->rings, READ_ONCE(request->record_id),
		plain ? tap->plain_bytes : weft_repack_bytes(plan, raw, raw_bytes), ip);
	if (!fields)
		return;
	if (plain)
		weft_repack_scalars(fields, raw + plan->start, plan->end - plan->start);
	else
		weft_repack(fields, plan, raw, raw_bytes);
	weft_write_commit(&write);
}

/* Out of line, so that a plain record does not pay for its registers and its stack. */
static noinline void tap_record_by_plan(const struct tap *tap, const char *raw, u32 raw_bytes,
					unsigned long ip)
{
	const struct weft_tap_request *request = &tap->request;

	if (unlikely(request->flags & SYSCALL_FLAGS))
		weft_syscall_from_tap(tap->channel, request->flags & WEFT_TAP_SYSCALL_EXIT,
				      (const long *)(raw + request->plan.start));
	else
		tap_record(tap, raw, raw_bytes, ip, false);
}

notrace void weft_taps_record(const struct weft_tapped *event, const void *raw, u32 raw_bytes,
			      unsigned long ip)
{
	const struct tap *tap;

	hlist_for_each_entry_rcu_notrace(tap, &event->taps, event_link) {
		if (!READ_ONCE(tap->recording) || raw_bytes < tap->request.plan.end)
			continue;
		if (tap->plain_bytes)
			tap_record(tap, raw, raw_bytes, ip, true);
		else
			tap_record_by_plan(tap, raw, raw_bytes, ip);
	}
}

/* What the channel's own writer fires, such as the IPI that wakes the daemon, is not a loss. */
notrace void weft_taps_skip(const struct weft_tapped *event)
{
	const struct tap *tap;

	hlist_for_each_entry_rcu_notrace(tap, &event->taps, event_link) {
		struct weft_rings *rings = &tap->channel->rings;

		if (READ_ONCE(tap->recording) && tap_covers_now(tap) &&
		    !weft_ring_depth(raw_cpu_ptr(rings->cpus)))
			weft_rings_count_skipped(rings, 1);
	}
}

static bool request_is_valid(const struct weft_tap_request *request)
{
	const struct weft_repack *plan = &request->plan;

	if (request->flags & SYSCALL_FLAGS &&
	    (plan->end < plan->start + 2 * sizeof(long) || !IS_ALIGNED(plan->start, sizeof(long))))
		return false;
	if (request->origin[sizeof(request->origin) - 1] || !strchr(request->origin, ':'))
		return false;
	if (request->record_id < WEFT_KERNEL_TAPS || request->record_id > WEFT_RECORD_ID_MASK)
		return false;
	if (request->flags & WEFT_TAP_FAULTS &&
	    (request->event != WEFT_FAULT_EVENT || request->flags != WEFT_TAP_FAULTS))
		return false;
	return request->event <= U16_MAX && request->flags < 2 * WEFT_TAP_FAULTS &&
	       weft_repack_is_valid(plan);
}

static struct tap *tap_find(const struct weft_kernel_channel *channel,
			    const struct weft_tapped *event)
{
	struct tap *tap;

	hlist_for_each_entry(tap, &event->taps, event_link) {
		if (tap->channel == channel)
			return tap;
	}
	return NULL;
}

static struct tap *tap_create(struct weft_kernel_channel *channel,
			      const struct weft_tap_request *request)
{
	struct tap *tap = kzalloc(sizeof(*tap), GFP_KERNEL);
	struct weft_tapped *event;

	if (!tap)
		return ERR_PTR(-ENOMEM);
	event = weft_tapped_get(request);
	if (IS_ERR(event)) {
		kfree(tap);
		return ERR_CAST(event);
	}
	tap->channel = channel;
	tap->request = *request;
	if (!request->plan.nr_steps && !(request->flags & SYSCALL_FLAGS))
		tap->plain_bytes = weft_repack_bytes(&request->plan, NULL, 0);
	tap->event = event;
	list_add_tail(&tap->channel_link, &channel->taps);
	hlist_add_head_rcu(&tap->event_link, &event->taps);
	return tap;
}

static int tap_stage(struct weft_kernel_channel *channel, const struct weft_tap_request *request)
{
	struct weft_tapped *event = weft_tapped_find(request->event);
	struct tap *tap = (event ? tap_find(channel, event) : NULL) ?: tap_create(channel, request);
	int err;

	if (IS_ERR(tap))
		return PTR_ERR(tap);
	WRITE_ONCE(tap->request.record_id, request->record_id);
	err = tap->listening ? 0 : weft_tapped_listen(tap->event);
	tap->staged = tap->listening = !err;
	if (err || tap->recording)
		return err;
	tap->nr_visits = weft_tapped_visits(tap->event);
	tap->knows_misses = false;
	return WEFT_TAP_STARTS;
}

int weft_tap_stage(struct weft_kernel_channel *channel, const struct weft_tap_request *request)
{
	int err;

	if (!request_is_valid(request))
		return -EINVAL;
	mutex_lock(&taps_lock);
	err = tap_stage(channel, request);
	mutex_unlock(&taps_lock);
	return err;
}

void weft_taps_unstage(struct weft_kernel_channel *channel)
{
	struct tap *tap;

	mutex_lock(&taps_lock);
	list_for_each_entry(tap, &channel->taps, channel_link) {
		if (tap->listening && !tap->recording)
			weft_tapped_unlisten(tap->event);
		tap->staged = false;
		tap->listening = tap->recording;
		cond_resched();
	}
	mutex_unlock(&taps_lock);
}

void weft_taps_commit(struct weft_kernel_channel *channel)
{
	bool starts = false, stopped = false;
	struct tap *tap;

	/* A tracepoint may still be running with its witness alone, which would count a loss. */
	list_for_each_entry(tap, &channel->taps, channel_link)
		starts |= tap->staged && !tap->recording;
	if (starts && !WEFT_HAS_TASK_PERF_RECURSION)
		weft_tapped_synchronize();

	/* All at nearly one moment, and only then the slow part. */
	list_for_each_entry(tap, &channel->taps, channel_link) {
		stopped |= tap->recording && !tap->staged;
		WRITE_ONCE(tap->recording, tap->staged);
	}
	weft_taps_unstage(channel);
	if (stopped)
		weft_tapped_synchronize();
}

int weft_tap_review(struct weft_kernel_channel *channel, struct weft_review_request *request)
{
	struct weft_tapped *event;
	struct tap *tap;
	int err = -ENOENT;

	if (request->event > U16_MAX)
		return -EINVAL;
	mutex_lock(&taps_lock);
	event = weft_tapped_find(request->event);
	tap = event ? tap_find(channel, event) : NULL;
	if (tap && tap->recording) {
		request->flags = weft_tapped_review(event, &tap->nr_visits);
		if (tap->knows_misses && request->nr_missed > tap->nr_missed)
			weft_rings_count_skipped(&channel->rings,
						 request->nr_missed - tap->nr_missed);
		if (!tap->knows_misses || request->nr_missed > tap->nr_missed)
			tap->nr_missed = request->nr_missed;
		tap->knows_misses = true;
		err = 0;
	}
	mutex_unlock(&taps_lock);
	return err;
}

bool weft_taps_leave_module(const struct module *module)
{
	bool held;

	mutex_lock(&taps_lock);
	held = weft_tapped_leave_module(module);
	mutex_unlock(&taps_lock);
	return held;
}

void weft_taps_free(struct weft_kernel_channel *channel)
{
	struct tap *tap, *next;

	if (list_empty(&channel->taps))
		return;
	mutex_lock(&taps_lock);
	list_for_each_entry(tap, &channel->taps, channel_link)
		hlist_del_rcu(&tap->event_link);
	list_for_each_entry(tap, &channel->taps, channel_link) {
		if (tap->listening)
			weft_tapped_unlisten(tap->event);
		weft_tapped_put(tap->event);
		cond_resched();
	}
	weft_tapped_collect();
	mutex_unlock(&taps_lock);
	list_for_each_entry_safe(tap, next, &channel->taps, channel_link)
		kfree(tap);
}
