// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the route by which a trace event's records reach its taps.
 *
 * A perf counter on the event would be the obvious one. But the kernel runs the event's BPF
 * programs first, and shows the record to no counter if one of them returns 0. So:
 *
 * - A tracepoint gets a shadow, which has no BPF programs (tap_perf.c).
 * - A probe cannot have a shadow, so it has counters. One that the daemon has defined is closed to
 *   other users of perf, and so to BPF.
 * - Any other kprobe is also enabled in an instance of ftrace, where BPF has no say
 *   (tap_instance.c). Its counters take the firings that the instance misses.
 * - Any other uprobe has only counters, since its event serves either perf or ftrace.
 * - The instance alone takes the rest, such as synthetic events and event probes. On a kernel
 *   without perf events, it takes everything.
 */

#include <linux/slab.h>
#include <linux/trace_events.h>

#include "compat/compat.h"
#include "tap_instance.h"
#include "tap_perf.h"
#include "tapped.h"

struct hlist_head weft_tapped_events[WEFT_TAPPED_BUCKETS];
static LIST_HEAD(unused_events);

/* One that TRACE_EVENT() made, and that so lasts as long as its module does. */
static bool is_tracepoint(const struct trace_event_call *call)
{
	return call->class->raw_init == trace_event_raw_init && call->class->reg == trace_event_reg;
}

static int instance_join(struct weft_tapped *event)
{
	int err = weft_instance_join();

	WRITE_ONCE(event->in_instance, !err);
	return err;
}

static int tracepoint_hold(struct weft_tapped *event)
{
	int err = weft_shadow_create(event);

	return err == -ENOSYS ? instance_join(event) : err;
}

/*
 * On some kernels, only being in use keeps an event that was made at run time from being deleted.
 * So it stays enabled for as long as it is held.
 */
static int instance_hold(struct weft_tapped *event)
{
	return instance_join(event) ?: weft_instance_switch(event, true);
}

static int probe_hold(struct weft_tapped *event, bool is_own)
{
	int err = weft_perf_counters_create(event);

	if (err || (is_own && weft_perf_counters_close(event)))
		return err;
	/* If this fails the counters still record, and weft_tapped_may_miss() tells of BPF. */
	if (!(weft_perf_counters_flags(event) & TRACE_EVENT_FL_UPROBE))
		instance_hold(event);
	return 0;
}

static int event_hold(struct weft_tapped *event, u32 flags)
{
	int err = flags & WEFT_TAP_PROBE ? probe_hold(event, flags & WEFT_TAP_OWN) : -ENOSYS;
	struct trace_event_file *file;
	bool is_right;

	if (err != -ENOSYS)
		return err;
	file = trace_get_event_file(NULL, event->system, event->name);
	if (IS_ERR(file))
		return file == ERR_PTR(-ENOSYS) ? weft_perf_counters_create(event) : -ENOENT;
	is_right = file->event_call->event.type == event->id;
	if (is_right && is_tracepoint(file->event_call)) {
		event->file = file;
		return tracepoint_hold(event);
	}
	trace_put_event_file(file);
	if (!is_right)
		return -ENOENT;
	/* Perf makes counters for an event probe too, and never serves them. */
	err = instance_hold(event);
	return err == -ENOSYS ? weft_perf_counters_create(event) : err;
}

struct weft_tapped *weft_tapped_get(const struct weft_tap_request *request)
{
	struct weft_tapped *event = weft_tapped_find(request->event);
	const char *origin = request->origin;
	char *name;
	int err;

	if (event) {
		event->nr_users++;
		return event;
	}
	event = kzalloc(struct_size(event, system, strlen(origin) + 1), GFP_KERNEL);
	if (!event)
		return ERR_PTR(-ENOMEM);
	name = memcpy(event->system, origin, strlen(origin));
	strsep(&name, ":");
	event->name = name;
	event->id = request->event;
	event->ip_offset = request->ip_offset;
	event->nr_users = 1;
	hlist_add_head_rcu(&event->link, &weft_tapped_events[event->id % WEFT_TAPPED_BUCKETS]);
	err = event_hold(event, request->flags);
	if (err) {
		weft_tapped_put(event);
		weft_tapped_collect();
		return ERR_PTR(err);
	}
	return event;
}

void weft_tapped_put(struct weft_tapped *event)
{
	if (--event->nr_users)
		return;
	hlist_del_rcu(&event->link);
	list_add(&event->unused_link, &unused_events);
	if (event->in_instance && !event->file)
		weft_instance_switch(event, false);
	weft_perf_counters_destroy(event);
}

static int tracepoint_switch(struct weft_tapped *event, bool on)
{
	return event->shadow ? weft_shadow_switch(event, on) : weft_instance_switch(event, on);
}

int weft_tapped_listen(struct weft_tapped *event)
{
	int err = event->file && !event->nr_listeners ? tracepoint_switch(event, true) : 0;

	event->nr_listeners += !err;
	return err;
}

void weft_tapped_unlisten(struct weft_tapped *event)
{
	if (!--event->nr_listeners && event->file)
		tracepoint_switch(event, false);
}

bool weft_tapped_may_miss(const struct weft_tapped *event)
{
	if (event->shadow || (event->counters && !weft_perf_counters_have_bpf(event)))
		return false;
	return !event->in_instance || !weft_instance_takes(event);
}

/*
 * The first covers a tracepoint that fires where RCU is not watching. The second covers a probe,
 * which has only turned preemption off.
 */
void weft_tapped_synchronize(void)
{
	tracepoint_synchronize_unregister();
	synchronize_rcu();
}

void weft_tapped_collect(void)
{
	struct weft_tapped *event, *next;

	weft_tapped_synchronize();
	list_for_each_entry_safe(event, next, &unused_events, unused_link) {
		list_del(&event->unused_link);
		weft_shadow_destroy(event);
		if (event->in_instance)
			weft_instance_leave();
		if (event->file)
			trace_put_event_file(event->file);
		kfree(event);
	}
}
