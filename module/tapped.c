// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the route by which a trace event's records reach its taps.
 *
 * A perf counter on the event would be the obvious one. But the kernel runs the event's BPF
 * programs first, and shows the record to no counter if one of them returns 0. So:
 *
 * - A tracepoint gets a shadow, which has no BPF programs (tap_perf.c).
 * - A kprobe, a uprobe or any other event that is made at run time cannot have one. It is enabled
 *   in an instance of tracefs, where BPF has no say (tap_instance.c). So is a tracepoint on a
 *   kernel without perf events.
 * - Counters remain for a uprobe that another tool holds through perf, and for what an old kernel
 *   gives by neither route.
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
 * On some kernels, only being enabled keeps such an event from being deleted. So it stays enabled
 * for as long as it is held, and no pointer to it is kept.
 *
 * A uprobe's event serves either ftrace or perf, and gives EINTR to the one that comes second.
 */
static int probe_hold(struct weft_tapped *event, bool is_uprobe)
{
	int err = is_uprobe && !WEFT_UPROBES_ARE_EXPORTED ? -ENOSYS : instance_join(event);

	if (!err)
		err = weft_instance_switch(event, true);
	return err == -ENOSYS || err == -EINTR ? weft_perf_counters_create(event) : err;
}

static int event_hold(struct weft_tapped *event)
{
	struct trace_event_file *file = trace_get_event_file(NULL, event->system, event->name);
	const struct trace_event_call *call;
	bool is_right, is_uprobe;

	if (file == ERR_PTR(-ENOSYS))
		return probe_hold(event, false);
	if (IS_ERR(file))
		return -ENOENT;
	call = file->event_call;
	is_right = call->event.type == event->id;
	if (is_right && is_tracepoint(call)) {
		event->file = file;
		return tracepoint_hold(event);
	}
	is_uprobe = call->flags & TRACE_EVENT_FL_UPROBE;
	trace_put_event_file(file);
	return is_right ? probe_hold(event, is_uprobe) : -ENOENT;
}

struct weft_tapped *weft_tapped_get(u16 id, const char *origin)
{
	struct weft_tapped *event = weft_tapped_find(id);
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
	event->id = id;
	event->nr_users = 1;
	hlist_add_head_rcu(&event->link, &weft_tapped_events[id % WEFT_TAPPED_BUCKETS]);
	err = event_hold(event);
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
