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
 *
 * Perf gives a CPU counters only some time after it has begun to run, and takes them away before it
 * stops. So the module has perf make just one counter, which is never enabled, and itself puts a
 * copy on the event's list of each possible CPU. To pass on a record, perf needs no more than that.
 *
 * Perf builds one record at a time at each level of interrupt, and silently skips a tracepoint that
 * fires meanwhile. A second function on the tracepoint, the witness, counts those firings.
 */

#include <linux/cpu.h>
#include <linux/perf_event.h>
#include <linux/slab.h>
#include <linux/trace_events.h>

#include "compat/compat.h"
#include "contexts.h"
#include "tap_instance.h"
#include "tap_perf.h"

struct weft_perf_counters {
	struct perf_event *original; /* it keeps a probe planted, and perf's buffers allocated */
	struct perf_event __percpu *copies;
	struct hlist_head __percpu *lists; /* which the copies are on */
	bool guards; /* the event's perf_perm is the module's */

	/* As of the last call of weft_perf_guests_gone(). */
	unsigned int nr_gone; /* guests that have left, or that perf has refused */
	unsigned int nr_suspects; /* at most so many of those present are privileged */
	unsigned int nr_visits;
};

struct weft_shadow {
	struct trace_event_call call;
	struct weft_tapped *event;
};

static DEFINE_PER_CPU(struct hlist_head, carrier_lists);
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
static notrace void on_carried_sample(struct perf_event *counter, struct perf_sample_data *sample,
				      struct pt_regs *regs)
{
	const struct perf_raw_frag *raw = &sample->raw->frag;
	struct trace_entry *entry = raw->data;
	const struct weft_tapped *event = weft_tapped_find(~entry->type);

	entry->type = 0;
	if (!event)
		return;
	weft_taps_record(event, entry, raw->size, instruction_pointer(regs));
	/* The mark comes last: the writer may fire this tracepoint, whose witness would take it. */
	if (!WEFT_HAS_TASK_PERF_RECURSION)
		this_cpu_inc(*event->unwitnessed);
}

/*
 * It runs after the function that builds the record, and ignores the tracepoint's arguments.
 *
 * Where the task shows whether perf is busy, that is the answer. On the other kernels a tracepoint
 * runs all its functions on one CPU, so the witness can look there for the carrier's mark.
 */
static notrace void witness(void *data)
{
	const struct weft_tapped *event = container_of(data, struct weft_shadow, call)->event;

	if (WEFT_HAS_TASK_PERF_RECURSION) {
		if (unlikely(weft_perf_is_busy()) && weft_perf_is_busy_here())
			weft_taps_skip(event);
	} else if (likely(this_cpu_read(*event->unwitnessed))) {
		this_cpu_dec(*event->unwitnessed);
	} else {
		weft_taps_skip(event);
	}
}

static void copy_add(void *copy)
{
	struct perf_event *counter = copy;
	const struct weft_perf_counters *counters = counter->pmu_private;

	hlist_add_head_rcu(&counter->hlist_entry, per_cpu_ptr(counters->lists, counter->cpu));
}

static void copy_remove(void *copy)
{
	struct perf_event *counter = copy;

	hlist_del_rcu(&counter->hlist_entry);
}

/* Perf changes a CPU's list only on that CPU, and with interrupts off. */
static void copies_change(const struct weft_perf_counters *counters, smp_call_func_t change)
{
	int cpu;

	cpus_read_lock();
	for_each_possible_cpu(cpu) {
		if (cpu_online(cpu))
			smp_call_function_single(cpu, change, per_cpu_ptr(counters->copies, cpu),
						 true);
		else
			change(per_cpu_ptr(counters->copies, cpu));
	}
	cpus_read_unlock();
}

static struct perf_event *original_create(u16 id, struct weft_tapped *event)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
		.config = id,
		.sample_period = 1,
		/* Without the period, an event that carries a count would come that many times. */
		.sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_PERIOD,
		.disabled = 1,
	};
	struct perf_event *counter = ERR_PTR(-ENODEV);
	int cpu;

	/* A CPU that is going down takes no counter. */
	for_each_online_cpu(cpu) {
		if (counter == ERR_PTR(-ENODEV))
			counter = perf_event_create_kernel_counter(
				&attr, cpu, NULL, event ? on_own_sample : on_carried_sample, event);
	}
	return counter;
}

/* @event is NULL for the carrier. */
static struct weft_perf_counters *counters_create(u16 id, struct weft_tapped *event)
{
	struct weft_perf_counters *counters = kzalloc(sizeof(*counters), GFP_KERNEL);
	int cpu, err = -ENOMEM;

	if (!counters)
		return ERR_PTR(err);
	counters->copies = alloc_percpu(struct perf_event);
	if (!counters->copies)
		goto err_free;
	counters->original = original_create(id, event);
	err = PTR_ERR_OR_ZERO(counters->original);
	if (err)
		goto err_free;

	counters->lists = event ? counters->original->tp_event->perf_events : &carrier_lists;
	for_each_possible_cpu(cpu) {
		struct perf_event *copy = per_cpu_ptr(counters->copies, cpu);

		memcpy(copy, counters->original, sizeof(*copy));
		copy->state = PERF_EVENT_STATE_ACTIVE;
		copy->cpu = copy->oncpu = cpu;
		copy->pmu_private = counters;
	}
	copies_change(counters, copy_add);
	return counters;

err_free:
	free_percpu(counters->copies);
	kfree(counters);
	return ERR_PTR(err);
}

static void counters_destroy(struct weft_perf_counters *counters)
{
	copies_change(counters, copy_remove);
	weft_tapped_synchronize();
	/* A release takes the lock under which admit_guest() runs, so none is left in it. */
	if (counters->guards)
		WRITE_ONCE(counters->original->tp_event->perf_perm, NULL);
	perf_event_release_kernel(counters->original);
	free_percpu(counters->copies);
	kfree(counters);
}

static struct trace_event_call *call_of(const struct weft_tapped *event)
{
	return event->counters->original->tp_event;
}

static unsigned int nr_guests_present(const struct weft_tapped *event)
{
	return READ_ONCE(call_of(event)->perf_refcount) - 1;
}

/* This is perfmon_capable() without a record in the audit log. */
static bool guest_is_privileged(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_PERFMON) ||
	       ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

/* To attach a BPF program takes a counter, and perf asks an event before it makes one. */
static int admit_guest(struct trace_event_call *call, struct perf_event *counter)
{
	bool is_privileged = guest_is_privileged();
	struct weft_tapped *event;
	int err = 0;

	rcu_read_lock_sched();
	event = weft_tapped_find(call->event.type);
	if (event && READ_ONCE(event->closed)) {
		err = -EBUSY;
	} else if (event) {
		atomic_add(is_privileged, &event->nr_new_suspects);
		/* Pairs with weft_perf_guests_gone(), which could otherwise miss the suspect. */
		smp_mb__before_atomic();
		atomic_inc(&event->nr_guests);
	}
	rcu_read_unlock_sched();
	return err;
}

int weft_perf_counters_create(struct weft_tapped *event)
{
	struct weft_perf_counters *counters = counters_create(event->id, event);

	if (IS_ERR(counters))
		return PTR_ERR(counters);
	event->counters = counters;
	counters->guards = !cmpxchg(&call_of(event)->perf_perm, NULL, admit_guest);
	counters->nr_suspects = nr_guests_present(event);
	atomic_set(&event->nr_guests, counters->nr_suspects);
	WRITE_ONCE(event->closed,
		   counters->guards && event->flags & WEFT_TAP_OWN && !nr_guests_present(event));
	return 0;
}

int weft_perf_counters_flags(const struct weft_tapped *event)
{
	return call_of(event)->flags;
}

bool weft_perf_counters_have_bpf(const struct weft_tapped *event)
{
	return bpf_prog_array_valid(call_of(event));
}

/*
 * Any user can ask for a counter, but only a privileged one can bring a BPF program. Perf does not
 * say which guest has left, so a departure counts if a privileged guest may have been there.
 */
unsigned int weft_perf_guests_gone(struct weft_tapped *event)
{
	struct weft_perf_counters *counters = event->counters;
	unsigned int nr_present, nr_gone;

	if (!counters)
		return 0;
	nr_present = nr_guests_present(event);
	nr_gone = atomic_read(&event->nr_guests) - nr_present;
	/* The exchange is a barrier, which pairs with the one in admit_guest(). */
	counters->nr_suspects += atomic_xchg(&event->nr_new_suspects, 0);
	if (nr_gone != counters->nr_gone && counters->nr_suspects)
		counters->nr_visits++;
	/* A guest that perf was still admitting at the last call was taken for gone. */
	if ((int)(nr_gone - counters->nr_gone) < 0)
		counters->nr_suspects = nr_present;
	if (nr_gone != counters->nr_gone)
		counters->nr_suspects = min(counters->nr_suspects, nr_present);
	counters->nr_gone = nr_gone;
	return counters->nr_visits;
}

void weft_perf_counters_destroy(struct weft_tapped *event)
{
	if (event->counters)
		counters_destroy(event->counters);
	event->counters = NULL;
	WRITE_ONCE(event->closed, false);
}

/*
 * The carrier is copied from a counter of a real tracepoint, one that every kernel with modules has
 * and seldom fires.
 */
static int carrier_create(void)
{
	struct trace_event_file *file = trace_get_event_file(NULL, "module", "module_free");
	struct weft_perf_counters *counters;

	if (IS_ERR(file))
		return PTR_ERR(file);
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
	int err = -ENOMEM;

	event->unwitnessed = alloc_percpu(unsigned int);
	if (shadow && event->unwitnessed)
		err = nr_shadows ? 0 : carrier_create();
	if (err) {
		free_percpu(event->unwitnessed);
		kfree(shadow);
		return err;
	}
	nr_shadows++;
	shadow->call.class = real->class;
	shadow->call.tp = real->tp;
	shadow->call.flags = real->flags;
	shadow->call.event.type = (u16)~event->id;
	shadow->call.perf_events = &carrier_lists;
	shadow->event = event;
	event->shadow = shadow;
	return 0;
}

/*
 * Both functions get the same data. When a tracepoint goes from two functions to one and the first
 * one's data changes, the kernel waits for a grace period.
 */
static int witness_switch(struct weft_tapped *event, bool on)
{
	struct trace_event_call *call = &event->shadow->call;

	if (WEFT_CHECKS_CALL_TYPES)
		return 0;
	if (on)
		return tracepoint_probe_register_prio(call->tp, witness, call,
						      TRACEPOINT_DEFAULT_PRIO - 1);
	return tracepoint_probe_unregister(call->tp, witness, call);
}

/* The witness comes first and goes last, so that the carrier leaves no mark which stays. */
int weft_shadow_switch(struct weft_tapped *event, bool on)
{
	int err = on ? witness_switch(event, true) : 0;

	if (err)
		return err;
	err = trace_event_reg(&event->shadow->call,
			      on ? TRACE_REG_PERF_REGISTER : TRACE_REG_PERF_UNREGISTER, NULL);
	if (err || !on)
		witness_switch(event, false);
	return err;
}

void weft_shadow_destroy(struct weft_tapped *event)
{
	if (!event->shadow)
		return;
	if (!--nr_shadows)
		counters_destroy(carrier);
	free_percpu(event->unwitnessed);
	kfree(event->shadow);
	event->shadow = NULL;
}
