// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>

#include "counters.h"
#include "kernel_ring.h"

struct weft_cpu_counters {
	struct perf_event *events[WEFT_MAX_COUNTERS]; /* NULL where this CPU lacks one */
};

static unsigned int count_of(const struct weft_rings *rings)
{
	return hweight32(rings->context_mask & WEFT_COUNTER_GROUPS);
}

#ifdef CONFIG_PERF_EVENTS

static void release_all(struct weft_cpu_counters __percpu *counters)
{
	int cpu, i;

	for_each_possible_cpu(cpu) {
		for (i = 0; i < WEFT_MAX_COUNTERS; i++) {
			struct perf_event *event = per_cpu_ptr(counters, cpu)->events[i];

			if (event)
				perf_event_release_kernel(event);
		}
	}
	free_percpu(counters);
}

/* Pinned, so it never takes turns: it counts all the time, or is in error for good. */
static int create_one(struct weft_cpu_counters __percpu *counters, unsigned int index,
		      const struct weft_counter *counter)
{
	struct perf_event_attr attr = {
		.type = counter->type,
		.size = sizeof(attr),
		.config = counter->config,
		.config1 = counter->config1,
		.pinned = 1,
		.exclude_user = !!(counter->flags & WEFT_COUNTER_NO_USER),
		.exclude_kernel = !!(counter->flags & WEFT_COUNTER_NO_KERNEL),
		.exclude_hv = !!(counter->flags & WEFT_COUNTER_NO_KERNEL),
	};
	int cpu, result = -ENOENT;

	if (counter->source != WEFT_COUNTER_PERF || counter->type == PERF_TYPE_TRACEPOINT ||
	    counter->type == PERF_TYPE_BREAKPOINT)
		return -EINVAL;
	for_each_online_cpu(cpu) {
		struct perf_event *event =
			perf_event_create_kernel_counter(&attr, cpu, NULL, NULL, NULL);

		/* The CPU is of another kind, or has just gone offline. */
		if (event == ERR_PTR(-ENOENT) || event == ERR_PTR(-ENODEV))
			continue;
		if (IS_ERR(event))
			return PTR_ERR(event);
		per_cpu_ptr(counters, cpu)->events[index] = event;
		/* Only a PMU that tasks can use too is read with no lock and on any of its CPUs. */
		if (event->pmu->task_ctx_nr == perf_invalid_context)
			return -EINVAL;
		if (READ_ONCE(event->state) == PERF_EVENT_STATE_ERROR)
			return -EBUSY;
		result = 0;
	}
	return result;
}

int weft_counters_create(struct weft_rings *rings, const struct weft_counter_set *set)
{
	struct weft_cpu_counters __percpu *counters;
	unsigned int i;
	int err = 0;

	if (rings->counters)
		return -EEXIST;
	if (set->nr_counters != count_of(rings))
		return -EINVAL;
	counters = alloc_percpu(struct weft_cpu_counters);
	if (!counters)
		return -ENOMEM;
	for (i = 0; i < set->nr_counters && !err; i++)
		err = create_one(counters, i, &set->counters[i]);
	if (err) {
		release_all(counters);
		return err;
	}
	/* Pairs with weft_counters_write(), which could otherwise see an event half made. */
	smp_store_release(&rings->counters, counters);
	return 0;
}

void weft_counters_destroy(struct weft_rings *rings)
{
	if (rings->counters)
		release_all(rings->counters);
}

/* As perf_event_read_local(), which is not exported. */
static u64 read_local(struct perf_event *event)
{
	int state = READ_ONCE(event->state);

	if (state < PERF_EVENT_STATE_INACTIVE)
		return WEFT_COUNTER_UNREAD;
	/* A probe may fire while perf moves counters about. A stopped one's count is whole. */
	if (state == PERF_EVENT_STATE_ACTIVE && !(READ_ONCE(event->hw.state) & PERF_HES_STOPPED))
		event->pmu->read(event);
	return local64_read(&event->count);
}

#else

int weft_counters_create(struct weft_rings *rings, const struct weft_counter_set *set)
{
	return -ENOSYS;
}

void weft_counters_destroy(struct weft_rings *rings)
{
}

#define read_local(event) WEFT_COUNTER_UNREAD

#endif

static void tell(const struct weft_rings *rings, u64 trouble_bit)
{
	atomic64_t *word = (atomic64_t *)&rings->state->lost[WEFT_COUNTER_TROUBLE_WORD];

	if (!(atomic64_read(word) & trouble_bit))
		atomic64_or(trouble_bit, word);
}

void *weft_counters_write(const struct weft_rings *rings, u64 *to)
{
	struct weft_cpu_counters __percpu *counters = smp_load_acquire(&rings->counters);
	unsigned int count = count_of(rings), i;

	for (i = 0; i < count; i++) {
		struct perf_event *event = counters ? this_cpu_ptr(counters)->events[i] : NULL;

		to[i] = event ? read_local(event) : WEFT_COUNTER_UNREAD;
		if (unlikely(to[i] == WEFT_COUNTER_UNREAD))
			tell(rings,
			     WEFT_COUNTER_TROUBLE_BIT(
				     event ? WEFT_COUNTER_INTERRUPTED : WEFT_COUNTER_UNOPENED, i));
	}
	return to + count;
}
