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
 * - Page faults come from perf's software counter where the port has no tracepoint (tap_faults.c).
 */

#include <linux/module.h>
#include <linux/slab.h>
#include <linux/trace_events.h>

#include "compat/compat.h"
#include "tap_faults.h"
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

/* Any other event stays planted for as long as it is held. */
static bool is_planted_for_listeners(const struct weft_tapped *event)
{
	return event->file || event->flags & WEFT_TAP_FAULTS;
}

static int instance_join(struct weft_tapped *event)
{
	int err = event->in_instance ? 0 : weft_instance_join();

	WRITE_ONCE(event->in_instance, !err);
	return err;
}

static int instance_enable(struct weft_tapped *event)
{
	return instance_join(event) ?: weft_instance_switch(event, true);
}

/*
 * On PREEMPT_RT the end of an interrupt wakes threads at the level of the interrupted task, where
 * perf may be busy. The instance then takes a kprobe that perf would skip.
 */
static int probe_plant(struct weft_tapped *event)
{
	int err = weft_perf_counters_create(event);

	if (err || (event->closed && !IS_ENABLED(CONFIG_PREEMPT_RT)))
		return err;
	/* If this fails the counters still record, and weft_tapped_review() tells of BPF. */
	if (!(weft_perf_counters_flags(event) & TRACE_EVENT_FL_UPROBE))
		instance_enable(event);
	return 0;
}

static int event_plant(struct weft_tapped *event)
{
	int err;

	if (event->flags & WEFT_TAP_FAULTS)
		return weft_faults_start(event);
	if (event->is_tracepoint)
		return event->shadow ? weft_shadow_switch(event, true) : instance_enable(event);
	err = event->flags & WEFT_TAP_PROBE ? probe_plant(event) : -ENOSYS;
	/* Perf makes counters for an event probe too, and never serves them. */
	if (err == -ENOSYS)
		err = instance_enable(event);
	return err == -ENOSYS ? weft_perf_counters_create(event) : err;
}

static void event_unplant(struct weft_tapped *event)
{
	if (event->flags & WEFT_TAP_FAULTS)
		weft_faults_stop();
	if (event->shadow)
		weft_shadow_switch(event, false);
	if (event->in_instance)
		weft_instance_switch(event, false);
	weft_perf_counters_destroy(event);
}

/*
 * On some kernels, only being in use keeps an event that was made at run time from being deleted.
 * There it has no file, and stays planted for as long as it is held.
 */
static int event_hold(struct weft_tapped *event)
{
	struct trace_event_file *file = trace_get_event_file(NULL, event->system, event->name);
	int err;

	if (IS_ERR(file))
		return file == ERR_PTR(-ENOSYS) ? event_plant(event) : -ENOENT;
	if (file->event_call->event.type != event->id) {
		trace_put_event_file(file);
		return -ENOENT;
	}
	event->is_tracepoint = is_tracepoint(file->event_call);
	if (!event->is_tracepoint && !WEFT_HAS_DYNAMIC_EVENT_REFS) {
		trace_put_event_file(file);
		return event_plant(event);
	}
	event->file = file;
	err = event->is_tracepoint ? weft_shadow_create(event) : 0;
	return err == -ENOSYS ? 0 : err;
}

/* No handler is running, and none can find the event. */
static void event_release(struct weft_tapped *event)
{
	weft_shadow_destroy(event);
	if (event->in_instance)
		weft_instance_leave();
	if (event->file)
		trace_put_event_file(event->file);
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
	event->flags = request->flags;
	event->nr_users = 1;
	hlist_add_head_rcu(&event->link, &weft_tapped_events[event->id % WEFT_TAPPED_BUCKETS]);
	err = event->flags & WEFT_TAP_FAULTS ? 0 : event_hold(event);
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
	list_add(&event->unused_link, &unused_events);
	if (event->gone)
		return;
	if (!is_planted_for_listeners(event))
		event_unplant(event);
	hlist_del_rcu(&event->link);
}

int weft_tapped_listen(struct weft_tapped *event)
{
	int err = is_planted_for_listeners(event) && !event->nr_listeners ? event_plant(event) : 0;

	event->nr_listeners += !err;
	return err;
}

void weft_tapped_unlisten(struct weft_tapped *event)
{
	if (!--event->nr_listeners && is_planted_for_listeners(event) && !event->gone)
		event_unplant(event);
}

unsigned int weft_tapped_visits(struct weft_tapped *event)
{
	return event->flags & WEFT_TAP_FAULTS ? weft_faults_renew(event) :
						weft_perf_guests_gone(event);
}

/* A tool that has come and gone since the last look may have brought a BPF program. */
u32 weft_tapped_review(struct weft_tapped *event, unsigned int *nr_visits)
{
	unsigned int before = *nr_visits;

	if (event->shadow ||
	    (event->closed && weft_perf_counters_flags(event) & TRACE_EVENT_FL_UPROBE))
		return 0;
	*nr_visits = weft_tapped_visits(event);
	if (event->flags & WEFT_TAP_FAULTS)
		return WEFT_REVIEW_AGAIN | (*nr_visits != before ? WEFT_REVIEW_NEW_CPU : 0);
	if (event->counters && !weft_perf_counters_have_bpf(event) && *nr_visits == before)
		return WEFT_REVIEW_AGAIN;
	if (event->in_instance && weft_instance_takes(event))
		return WEFT_REVIEW_AGAIN;
	return WEFT_REVIEW_AGAIN | WEFT_REVIEW_HIDDEN;
}

bool weft_tapped_leave_module(const struct module *module)
{
	struct weft_tapped *event, *next;
	struct hlist_node *after;
	unsigned int i;
	LIST_HEAD(leaving);

	for (i = 0; i < WEFT_TAPPED_BUCKETS; i++) {
		hlist_for_each_entry_safe(event, after, &weft_tapped_events[i], link)
		{
			if (!event->is_tracepoint ||
			    !within_module((unsigned long)event->file->event_call, module))
				continue;
			if (event->nr_listeners)
				event_unplant(event);
			event->gone = true;
			hlist_del_rcu(&event->link);
			list_add(&event->unused_link, &leaving);
		}
	}
	if (list_empty(&leaving))
		return false;
	weft_tapped_synchronize();
	weft_instance_empty();
	list_for_each_entry_safe(event, next, &leaving, unused_link)
		event_release(event);
	return true;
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
	weft_instance_empty();
	list_for_each_entry_safe(event, next, &unused_events, unused_link) {
		list_del(&event->unused_link);
		if (!event->gone)
			event_release(event);
		kfree(event);
	}
}
