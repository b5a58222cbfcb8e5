// SPDX-License-Identifier: GPL-2.0
/*
 * Few ports have a tracepoint for page faults, but all of them report each fault to perf. A
 * software counter on each CPU turns those reports into records.
 *
 * A CPU that goes offline ends its counter for good. Perf takes the lock of CPU hotplug to make a
 * software counter, so a CPU cannot get a new one while it comes online. It gets one at the next
 * review, and the daemon stores a gap.
 */

#include <linux/cpuhotplug.h>
#include <linux/perf_event.h>

#include "compat/compat.h"
#include "tap_faults.h"

static DEFINE_PER_CPU(struct perf_event *, fault_counters);
static int hotplug_state; /* 0 while the route is stopped */
static atomic_t nr_arrivals;

static void on_fault(struct perf_event *counter, struct perf_sample_data *sample,
		     struct pt_regs *regs)
{
	struct weft_fault_record record = { .address = weft_sample_address(sample),
					    .ip = instruction_pointer(regs) };

	weft_taps_record(counter->overflow_handler_context, &record, sizeof(record), record.ip);
}

static int on_cpu_online(unsigned int cpu)
{
	atomic_inc(&nr_arrivals);
	return 0;
}

static void counter_release(int cpu)
{
	if (per_cpu(fault_counters, cpu))
		perf_event_release_kernel(per_cpu(fault_counters, cpu));
	per_cpu(fault_counters, cpu) = NULL;
}

static int counters_complete(struct weft_tapped *event)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period = 1,
		.pinned = 1,
		.exclude_kernel = 1,
	};
	int cpu;

	for_each_online_cpu(cpu) {
		struct perf_event *counter = per_cpu(fault_counters, cpu);

		/* Its state would not tell: perf stops a live counter while it adds another. */
		if (counter && READ_ONCE(counter->attach_state) & PERF_ATTACH_CONTEXT)
			continue;
		counter_release(cpu);
		counter = perf_event_create_kernel_counter(&attr, cpu, NULL, on_fault, event);
		if (!IS_ERR(counter))
			per_cpu(fault_counters, cpu) = counter;
		else if (counter != ERR_PTR(-ENODEV))
			return PTR_ERR(counter);
	}
	return 0;
}

int weft_faults_start(struct weft_tapped *event)
{
	int err = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "weft/faults:online",
					    on_cpu_online, NULL);

	if (err < 0)
		return err;
	hotplug_state = err;
	err = counters_complete(event);
	if (err)
		weft_faults_stop();
	return err;
}

void weft_faults_stop(void)
{
	int cpu;

	if (hotplug_state)
		cpuhp_remove_state_nocalls(hotplug_state);
	hotplug_state = 0;
	for_each_possible_cpu(cpu)
		counter_release(cpu);
}

unsigned int weft_faults_renew(struct weft_tapped *event)
{
	/* Read first, so that a CPU which this call passes over is news to the next call. */
	unsigned int count = atomic_read(&nr_arrivals);

	return counters_complete(event) ? atomic_inc_return(&nr_arrivals) : count;
}
