// SPDX-License-Identifier: GPL-2.0
/*
 * Holds up a kernel module that brings trace events, just before its init function, until the
 * daemons have tapped the events that their rules name.
 */

#include <linux/module.h>
#include <linux/wait.h>

#include "arrivals.h"
#include "taps.h"

/* Over the list, the numbers, and all of each follower. */
static DEFINE_SPINLOCK(followers_lock);
static LIST_HEAD(followers);
static DECLARE_WAIT_QUEUE_HEAD(held_modules);
static u64 latest_serial;
static u32 nr_failed;

static bool all_have_matched(u64 serial)
{
	const struct weft_follower *follower;
	bool all = true;

	spin_lock(&followers_lock);
	list_for_each_entry(follower, &followers, link)
		all &= !follower->served || follower->matched_serial >= serial;
	spin_unlock(&followers_lock);
	return all;
}

static int on_coming(struct notifier_block *block, unsigned long state, void *data)
{
	const struct module *module = data;
	struct weft_follower *follower;
	u64 serial;

	if (state != MODULE_STATE_COMING || !module->num_trace_events)
		return NOTIFY_DONE;
	spin_lock(&followers_lock);
	serial = ++latest_serial;
	spin_unlock(&followers_lock);

	if (!all_have_matched(serial)) {
		/* The daemons listen for news of modules, which the kernel sends only later. */
		kobject_uevent(&THIS_MODULE->mkobj.kobj, KOBJ_CHANGE);
		wait_event_killable_timeout(held_modules, all_have_matched(serial),
					    msecs_to_jiffies(WEFT_FOLLOW_WAIT_MS));
	}

	spin_lock(&followers_lock);
	list_for_each_entry(follower, &followers, link) {
		if (follower->matched_serial >= serial)
			continue;
		follower->late_serial = max(follower->late_serial, serial);
		follower->late_ns = follower->late_ns ?: ktime_get_ns();
	}
	spin_unlock(&followers_lock);
	return NOTIFY_DONE;
}

/* A module whose init function fails is freed, whoever holds it. */
static int on_going(struct notifier_block *block, unsigned long state, void *data)
{
	const struct module *module = data;

	if (state != MODULE_STATE_GOING || !module->num_trace_events ||
	    !weft_taps_leave_module(module))
		return NOTIFY_DONE;
	spin_lock(&followers_lock);
	nr_failed++;
	spin_unlock(&followers_lock);
	return NOTIFY_DONE;
}

/* The first runs when the kernel has added the module's events, the second before they go. */
static struct notifier_block coming_block = { .notifier_call = on_coming, .priority = INT_MIN };
static struct notifier_block going_block = { .notifier_call = on_going, .priority = INT_MAX };

int weft_follower_step(struct weft_follower *follower, struct weft_follow_request *request)
{
	if (request->step > WEFT_FOLLOW_STOP)
		return -EINVAL;
	spin_lock(&followers_lock);
	request->nr_failed = nr_failed;
	request->late_ns = follower->late_ns;
	follower->served = true;
	if (request->step == WEFT_FOLLOW_BEGIN) {
		follower->matching_serial = latest_serial;
		if (list_empty(&follower->link)) {
			follower->matched_serial = latest_serial;
			list_add(&follower->link, &followers);
		}
	} else if (request->step == WEFT_FOLLOW_END) {
		follower->matched_serial = follower->matching_serial;
		if (follower->late_serial <= follower->matched_serial)
			follower->late_ns = 0;
	} else {
		list_del_init(&follower->link);
		follower->late_ns = 0;
	}
	spin_unlock(&followers_lock);
	wake_up_all(&held_modules);
	return 0;
}

void weft_follower_orphan(struct weft_follower *follower)
{
	spin_lock(&followers_lock);
	follower->served = false;
	spin_unlock(&followers_lock);
	wake_up_all(&held_modules);
}

void weft_follower_destroy(struct weft_follower *follower)
{
	weft_follower_step(follower, &(struct weft_follow_request){ .step = WEFT_FOLLOW_STOP });
}

int weft_arrivals_init(void)
{
	int err = register_module_notifier(&going_block);

	if (err)
		return err;
	err = register_module_notifier(&coming_block);
	if (err)
		unregister_module_notifier(&going_block);
	return err;
}

void weft_arrivals_exit(void)
{
	unregister_module_notifier(&coming_block);
	unregister_module_notifier(&going_block);
}
