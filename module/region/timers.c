// SPDX-License-Identifier: GPL-2.0
/*
 * The timers of the write-back. They run in hard interrupts, which no thread can hold up.
 *
 * The first CPU does the work. The second only looks, now and then, whether it still does, and
 * stands in for as long as it does not. So an idle board wakes little more than once an interval,
 * and the last CPUs, which are the ones that people isolate, are left alone.
 */

#include <linux/cpu.h>
#include <linux/hrtimer.h>
#include <linux/moduleparam.h>
#include <linux/smp.h>

#include "../compat/compat.h"
#include "write_back.h"

/* The time with interrupts on between two steps of one write-back. */
#define PAUSE_NS (50 * NSEC_PER_USEC)

/* How many intervals pass between two looks of the stand-in. */
#define LOOK_INTERVALS 4

static unsigned int write_back_ms = 100;
module_param(write_back_ms, uint, 0444);
MODULE_PARM_DESC(write_back_ms,
		 "Time between write-backs of the region, 1 to 60000 (default: 100)");

static struct hrtimer worker, stand_in;
static int hotplug_state;

static unsigned long nr_worker_runs;
static unsigned long nr_runs_seen; /* by the stand-in */

u32 weft_timers_interval_ms(void)
{
	return clamp(write_back_ms, 1U, 60000U);
}

static u64 interval_ns(void)
{
	return (u64)weft_timers_interval_ms() * NSEC_PER_MSEC;
}

/* Expiries are multiples of the period, so that they fall together with each other and the tick. */
static enum hrtimer_restart run_again(struct hrtimer *timer, u64 period_ns, bool soon)
{
	u64 now_ns = ktime_get_ns();

	hrtimer_set_expires(timer, soon ? now_ns + PAUSE_NS :
					  (div64_u64(now_ns, period_ns) + 1) * period_ns);
	return HRTIMER_RESTART;
}

static enum hrtimer_restart work(struct hrtimer *timer)
{
	WRITE_ONCE(nr_worker_runs, nr_worker_runs + 1);
	return run_again(timer, interval_ns(), weft_write_back_step());
}

static enum hrtimer_restart look(struct hrtimer *timer)
{
	unsigned long nr_runs = READ_ONCE(nr_worker_runs);

	if (nr_runs == nr_runs_seen)
		return run_again(timer, interval_ns(), weft_write_back_step());
	nr_runs_seen = nr_runs;
	return run_again(timer, LOOK_INTERVALS * interval_ns(), false);
}

static void start_here(void *timer)
{
	hrtimer_start(timer, ns_to_ktime(interval_ns()), HRTIMER_MODE_REL_PINNED_HARD);
}

/* Puts the timers on the first two CPUs other than @leaving. No CPU comes or goes meanwhile. */
static int place_timers(unsigned int leaving)
{
	struct hrtimer *timers[] = { &worker, &stand_in };
	unsigned int cpu, nr = 0;

	hrtimer_cancel(&worker);
	hrtimer_cancel(&stand_in);
	for_each_online_cpu(cpu) {
		if (cpu != leaving && nr < ARRAY_SIZE(timers))
			smp_call_function_single(cpu, start_here, timers[nr++], true);
	}
	return 0;
}

static int cpu_has_come(unsigned int cpu)
{
	return place_timers(nr_cpu_ids);
}

int weft_timers_start(void)
{
	hrtimer_setup(&worker, work, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hrtimer_setup(&stand_in, look, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	cpus_read_lock();
	hotplug_state = cpuhp_setup_state_nocalls_cpuslocked(
		CPUHP_AP_ONLINE_DYN, "weft/region:online", cpu_has_come, place_timers);
	if (hotplug_state >= 0)
		place_timers(nr_cpu_ids);
	cpus_read_unlock();
	return min(hotplug_state, 0);
}

void weft_timers_stop(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
	hrtimer_cancel(&worker);
	hrtimer_cancel(&stand_in);
}
