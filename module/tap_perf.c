// SPDX-License-Identifier: GPL-2.0
/*
 * Taps by way of perf.
 *
 * TRACE_EVENT() gives each tracepoint a function that builds its record for perf. That takes a
 * struct trace_event_call, runs the BPF programs which that lists, and passes the record to the
 * counters which that lists. A shadow is a private struct trace_event_call, with which the same
 * function is attached to the tracepoint a second time. It lists no program, and one counter on
 * each CPU. The real event, with its programs and counters, is left as it is.
 *
 * Those counters are the carrier, which all shadows share.
 */

#include <linux/cpuhotplug.h>
#include <linux/perf_event.h>
#include <linux/slab.h>
#include <linux/trace_events.h>
#include <linux/workqueue.h>

#include "compat/compat.h"
#include "tap_instance.h"
#include "tap_perf.h"

/* A counter on each CPU that is online. */
struct weft_perf_counters {
	struct list_head link;
	u16 id;
	struct weft_tapped *event; /* NULL for the carrier */
	struct trace_event_call *call; /* of that id */
	bool closed;
	struct perf_event *by_cpu[];
};

struct weft_shadow {
	struct trace_event_call call;
};

/* Over the list, and the counters in it. Never taken by a hotplug callback. */
static DEFINE_MUTEX(counters_lock);
static LIST_HEAD(all_counters);
static struct cpumask new_cpus;
static int hotplug_state;

static DEFINE_PER_CPU(struct hlist_head, carrier_heads);
static struct trace_event_call carrier_call = { .perf_events = &carrier_heads };
static struct weft_perf_counters *carrier;
static unsigned int nr_shadows;

static void on_own_sample(struct perf_event *counter, struct perf_sample_data *sample,
			  struct pt_regs *regs)
{
	const struct weft_tapped *event = counter->overflow_handler_context;

	if (sample->raw && !(READ_ONCE(event->in_instance) && weft_instance_took(event)))
		weft_taps_record(event, sample->raw->frag.data, sample->raw->frag.size,
				 instruction_pointer(regs));
}

/*
 * Perf goes on to show a wake-up to the woken task's own counters, which it picks by the type in
 * the record. They must not see it twice. So a shadow's type is the complement of the event's id,
 * far from any id in use, and the carrier erases even that.
 */
static void on_carried_sample(struct perf_event *counter, struct perf_sample_data *sample,
			      struct pt_regs *regs)
{
	struct trace_entry *entry = sample->raw->frag.data;
	const struct weft_tapped *event = weft_tapped_find(~entry->type);

	entry->type = 0;
	if (event)
		weft_taps_record(event, entry, sample->raw->frag.size, instruction_pointer(regs));
}

static int counter_create(struct weft_perf_counters *counters, int cpu)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
		.config = counters->id,
		.sample_period = 1,
		/* Without the period, an event that carries a count would come that many times. */
		.sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_PERIOD,
		.pinned = 1,
		.disabled = 1,
	};
	struct perf_event *counter = perf_event_create_kernel_counter(
		&attr, cpu, NULL, counters->event ? on_own_sample : on_carried_sample,
		counters->event);

	/* A CPU that is going down gets its counter when it is back. */
	if (IS_ERR(counter))
		return PTR_ERR(counter) == -ENODEV ? 0 : PTR_ERR(counter);
	counters->by_cpu[cpu] = counter;
	counters->call = counter->tp_event;
	/* As perf enables a counter, it adds it to the list of its tp_event. */
	if (!counters->event)
		counter->tp_event = &carrier_call;
	perf_event_enable(counter);
	return 0;
}

static void counter_release(const struct weft_perf_counters *counters, struct perf_event *counter)
{
	if (!counter)
		return;
	perf_event_disable(counter);
	counter->tp_event = counters->call;
	perf_event_release_kernel(counter);
}

static void counters_destroy(struct weft_perf_counters *counters)
{
	int cpu;

	mutex_lock(&counters_lock);
	list_del(&counters->link);
	mutex_unlock(&counters_lock);
	/* A release takes the lock under which admit_only_own() runs, so none is left in it. */
	if (counters->closed)
		WRITE_ONCE(counters->call->perf_perm, NULL);
	for_each_possible_cpu(cpu)
		counter_release(counters, counters->by_cpu[cpu]);
	kfree(counters);
}

static struct weft_perf_counters *counters_create(u16 id, struct weft_tapped *event)
{
	struct weft_perf_counters *counters;
	int cpu, err = 0;

	counters = kzalloc(struct_size(counters, by_cpu, nr_cpu_ids), GFP_KERNEL);
	if (!counters)
		return ERR_PTR(-ENOMEM);
	counters->id = id;
	counters->event = event;
	mutex_lock(&counters_lock);
	list_add(&counters->link, &all_counters);
	for_each_online_cpu(cpu)
		err = err ?: counter_create(counters, cpu);
	if (!err && !counters->call)
		err = -ENODEV;
	mutex_unlock(&counters_lock);
	if (err) {
		counters_destroy(counters);
		return ERR_PTR(err);
	}
	return counters;
}

int weft_perf_counters_create(struct weft_tapped *event)
{
	struct weft_perf_counters *counters = counters_create(event->id, event);

	if (!IS_ERR(counters))
		event->counters = counters;
	return PTR_ERR_OR_ZERO(counters);
}

int weft_perf_counters_flags(const struct weft_tapped *event)
{
	return event->counters->call->flags;
}

static int admit_only_own(struct trace_event_call *call, struct perf_event *counter)
{
	return counter->overflow_handler == on_own_sample ? 0 : -EBUSY;
}

/* To attach a BPF program takes a counter, and perf asks an event before it makes one. */
bool weft_perf_counters_close(struct weft_tapped *event)
{
	struct weft_perf_counters *counters = event->counters;
	int cpu, nr_own = 0;

	mutex_lock(&counters_lock);
	for_each_possible_cpu(cpu)
		nr_own += !!counters->by_cpu[cpu];
	counters->closed = READ_ONCE(counters->call->perf_refcount) == nr_own &&
			   !cmpxchg(&counters->call->perf_perm, NULL, admit_only_own);
	mutex_unlock(&counters_lock);
	return counters->closed;
}

bool weft_perf_counters_have_bpf(const struct weft_tapped *event)
{
	return bpf_prog_array_valid(event->counters->call);
}

void weft_perf_counters_destroy(struct weft_tapped *event)
{
	if (event->counters)
		counters_destroy(event->counters);
}

/*
 * The carrier starts out as counters of a real tracepoint, one that every kernel with modules has
 * and seldom fires. While they exist, perf also keeps the buffers in which records are built.
 */
static int carrier_create(void)
{
	struct trace_event_file *file = trace_get_event_file(NULL, "module", "module_free");
	struct weft_perf_counters *counters;

	if (IS_ERR(file))
		return PTR_ERR(file);
	carrier_call.class = file->event_call->class;
	carrier_call.flags = file->event_call->flags;
	counters = counters_create(file->event_call->event.type, NULL);
	trace_put_event_file(file);
	if (!IS_ERR(counters))
		carrier = counters;
	return PTR_ERR_OR_ZERO(counters);
}

int weft_shadow_create(struct weft_tapped *event)
{
	const struct trace_event_call *real = event->file->event_call;
	struct weft_shadow *shadow = kzalloc(sizeof(*shadow), GFP_KERNEL);
	int err;

	if (!shadow)
		return -ENOMEM;
	err = nr_shadows ? 0 : carrier_create();
	if (err) {
		kfree(shadow);
		return err;
	}
	nr_shadows++;
	shadow->call.class = real->class;
	shadow->call.tp = real->tp;
	shadow->call.flags = real->flags;
	shadow->call.event.type = (u16)~event->id;
	shadow->call.perf_events = &carrier_heads;
	event->shadow = shadow;
	return 0;
}

int weft_shadow_switch(struct weft_tapped *event, bool on)
{
	return trace_event_reg(&event->shadow->call,
			       on ? TRACE_REG_PERF_REGISTER : TRACE_REG_PERF_UNREGISTER, NULL);
}

void weft_shadow_destroy(struct weft_tapped *event)
{
	if (event->shadow && !--nr_shadows)
		counters_destroy(carrier);
	kfree(event->shadow);
}

/* A CPU that goes down drops its counters for good. */
static void counter_renew(struct weft_perf_counters *counters, int cpu)
{
	struct perf_event *old = counters->by_cpu[cpu];

	/* The old one is released last, so that it is never its event's last. */
	if (old)
		perf_event_disable(old);
	if (counter_create(counters, cpu))
		pr_warn_ratelimited("weft: taps do not record on CPU %d\n", cpu);
	else if (old != counters->by_cpu[cpu])
		counter_release(counters, old);
}

static void renew_counters(struct work_struct *work)
{
	struct weft_perf_counters *counters;
	int cpu;

	mutex_lock(&counters_lock);
	for_each_possible_cpu(cpu) {
		if (!cpumask_test_and_clear_cpu(cpu, &new_cpus))
			continue;
		list_for_each_entry(counters, &all_counters, link)
			counter_renew(counters, cpu);
	}
	mutex_unlock(&counters_lock);
}
static DECLARE_WORK(renew_work, renew_counters);

/* Making a counter may take the hotplug lock, which is held here. */
static int on_cpu_online(unsigned int cpu)
{
	cpumask_set_cpu(cpu, &new_cpus);
	schedule_work(&renew_work);
	return 0;
}

int weft_tap_perf_init(void)
{
	hotplug_state = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "weft/taps:online",
						  on_cpu_online, NULL);
	return min(hotplug_state, 0);
}

/* No channel is left, and so no counter. */
void weft_tap_perf_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
	cancel_work_sync(&renew_work);
}
