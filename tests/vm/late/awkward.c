// SPDX-License-Identifier: GPL-2.0
/*
 * A module that fires events at awkward moments: in its init function, within another event, and as
 * a CPU comes and goes. It counts its marks, and can fail to load.
 */

#include <linux/cpuhotplug.h>
#include <linux/module.h>
#include <linux/workqueue.h>

#define CREATE_TRACE_POINTS
#include "awkward.h"

static int at_init;
module_param(at_init, int, 0);
static bool fail;
module_param(fail, bool, 0);
static int nr_marks;
module_param(nr_marks, int, 0644);
static bool ticking;
static int hotplug_state;

/* For kprobes. They are not static, so that the compiler keeps them whole. */
void awkward_mark(int n);
int awkward_recurse(int depth);

noinline void awkward_mark(int n)
{
	nr_marks++;
	trace_mark(n);
}

noinline int awkward_recurse(int depth)
{
	int below = depth > 1 ? awkward_recurse(depth - 1) : 0;

	OPTIMIZER_HIDE_VAR(below);
	return below + 1;
}

int awkward_fire_inner(int n)
{
	nr_marks++;
	trace_mark(n);
	return n;
}

static void tick(struct work_struct *work)
{
	awkward_mark(0);
	if (READ_ONCE(ticking))
		schedule_delayed_work(to_delayed_work(work), 1);
}
static DECLARE_DELAYED_WORK(tick_work, tick);

static void ticks_switch(bool on)
{
	WRITE_ONCE(ticking, on);
	if (on)
		schedule_delayed_work(&tick_work, 0);
	else
		cancel_delayed_work_sync(&tick_work);
}

/* It takes "mark N", "nest N", "recurse N", "tick 1" and "tick 0". */
static int obey(const char *text, const struct kernel_param *parameter)
{
	char verb[8];
	int n;

	if (sscanf(text, "%7s %d", verb, &n) != 2)
		return -EINVAL;
	if (!strcmp(verb, "tick"))
		ticks_switch(n);
	if (!strcmp(verb, "recurse"))
		return awkward_recurse(n) == n ? 0 : -EIO;
	for (; n > 0; n--) {
		if (!strcmp(verb, "mark"))
			awkward_mark(n);
		if (!strcmp(verb, "nest"))
			trace_outer(n);
	}
	return 0;
}

static const struct kernel_param_ops order_ops = { .set = obey };
module_param_cb(order, &order_ops, NULL, 0200);

static int on_cpu_change(unsigned int cpu)
{
	awkward_mark(cpu);
	return 0;
}

static int __init awkward_init(void)
{
	while (at_init > 0)
		awkward_mark(at_init--);
	if (fail)
		return -EIO;
	hotplug_state = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "awkward:online",
						  on_cpu_change, on_cpu_change);
	return min(hotplug_state, 0);
}
module_init(awkward_init);

static void __exit awkward_exit(void)
{
	ticks_switch(false);
	cpuhp_remove_state_nocalls(hotplug_state);
}
module_exit(awkward_exit);

MODULE_DESCRIPTION("Events at awkward moments, for Weft's tests");
MODULE_LICENSE("GPL");
