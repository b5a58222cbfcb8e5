// SPDX-License-Identifier: MIT
#include "daemon/kernel/pump.h"

#include <sys/param.h>

/*
 * The pump sleeps for a fixed time. With poll(), each wake-up would record events that woke the
 * pump again.
 */
#define PERIOD_US 10000
#define ROUNDS_PER_COUNT 50

/* Returns how many feeds have a record from no later than @until, and lists them. */
static size_t feeds_list(struct pump *pump, uint64_t until)
{
	size_t count = 0;

	for (unsigned int kind = 0; kind < NR_FEEDS; kind++) {
		for_each_pump_cpu(cpu, pump) {
			struct feed *feed = &cpu->feeds[kind];

			if (feed->fd < 0)
				continue;
			if (kind == FEED_UPROBES)
				pump_uprobe_advance(pump, feed);
			else if (!feed->raw)
				pump_lane_advance(feed);
			if (feed->raw && feed->ticks <= until)
				pump->due[count++] = feed;
		}
	}
	return count;
}

static bool may_have_overflowed(const struct pump *pump, const struct feed *feed)
{
	return feed->nr_pages * (uint64_t)getpagesize() >
	       pump->lane_bytes[feed->kind == FEED_UPROBES ? LANE_CHANNEL : feed->kind] / 2;
}

static void lane_count(struct pump *pump, struct feed *feed)
{
	add_relaxed(&feed->cpu->control->lost_full,
		    pump_lane_count(pump, feed, &pump->was_emptied));
}

/*
 * A feed that was full has lost what came after the record that was just taken. The loss is counted
 * now, so that the trace has it in the right place. The CPU's other feeds then lose their records
 * of that time too, or a reader would take the stream for whole where it has them.
 */
static void feed_finish(struct pump *pump, struct feed *feed, uint64_t until)
{
	struct pump_cpu *cpu = feed->cpu;
	uint64_t before = cpu->control->lost_full;

	if (feed->kind == LANE_HELPERS || !may_have_overflowed(pump, feed))
		return;
	if (feed->kind == FEED_UPROBES)
		pump_uprobes_count(pump, cpu);
	else
		lane_count(pump, feed);
	if (cpu->control->lost_full != before)
		cpu->hole_end_ticks = feed->raw ? feed->ticks : until;
}

static void feeds_merge(struct pump *pump, uint64_t until)
{
	struct feed **end = pump->due + feeds_list(pump, until);

	for (;;) {
		struct feed *first = NULL;
		uint64_t second = until;

		for (struct feed **due = pump->due; due < end; due++) {
			struct feed *feed = *due;

			if (!feed->raw || feed->ticks > second)
				continue;
			second = first ? MAX(first->ticks, feed->ticks) : second;
			first = first && first->ticks <= feed->ticks ? first : feed;
		}
		if (!first)
			return;
		do {
			(first->kind == FEED_UPROBES ? pump_uprobe_take : pump_lane_take)(pump,
											  first);
		} while (first->raw && first->ticks < second);
		if (!first->raw || first->ticks > until)
			feed_finish(pump, first, until);
	}
}

/* Until the pump knows that helpers' records were dropped, it takes stale facts for true. */
static bool helpers_may_have_overflowed(const struct pump *pump)
{
	for_each_pump_cpu(cpu, pump) {
		if (may_have_overflowed(pump, &cpu->feeds[LANE_HELPERS]))
			return true;
	}
	return false;
}

static void losses_count(struct pump *pump)
{
	struct pump_progress *progress = pump->progress;
	bool helpers_are_missing = false;

	for_each_pump_cpu(cpu, pump) {
		if (!cpu->data)
			continue;
		if (pump_lane_count(pump, &cpu->feeds[LANE_HELPERS], &helpers_are_missing))
			helpers_are_missing = true;
		lane_count(pump, &cpu->feeds[LANE_CHANNEL]);
		if (cpu->feeds[LANE_HARDWARE].fd >= 0)
			lane_count(pump, &cpu->feeds[LANE_HARDWARE]);
	}
	if (pump->was_emptied)
		pump_gap(pump, GAP_KERNEL_EMPTIED, progress->counted_ns, "");
	pump->was_emptied = false;
	if (helpers_are_missing)
		pump_tasks_reload(pump);
	/* It is the pump that picks the hits of tracked threads, and it may have missed a thread.
	 */
	if (helpers_are_missing && progress->has_uprobes && progress->has_lists)
		pump_gap(pump, GAP_THREAD_MISSED, progress->counted_ns, PERF_SUBJECT);
	pump_uprobes_check(pump);
	progress->counted_ns = progress->settled_ns;
}

void pump_round(struct pump *pump, bool count_losses)
{
	struct buffer *buffer = &pump->kernel.buffer;
	uint64_t now_ns = clock_now_ns(), until = clock_ticks(buffer->config->clock_source);

	if (READ_ONCE(pump->is_held))
		return;
	/* Perf gives times, and only those before the latest clock pair can be turned into ticks.
	 */
	if (pump->progress->has_uprobes)
		clock_cursor_init(&(struct clock_cursor){ 0 }, buffer->config->clock_source);
	if (count_losses)
		pump_lane_watch(pump);
	feeds_merge(pump, until);
	/* Pairs with buffer_settled_ticks(). */
	store_release(&buffer->settled_ticks, until);
	WRITE_ONCE(pump->progress->settled_ticks, until);
	WRITE_ONCE(pump->progress->settled_ns, now_ns);
	if (count_losses || helpers_may_have_overflowed(pump))
		losses_count(pump);
}

void pump_catch_up(struct pump *pump)
{
	pthread_mutex_lock(&pump->lock);
	pump_round(pump, true);
	pthread_mutex_unlock(&pump->lock);
}

void *pump_run(void *arg)
{
	struct pump *pump = arg;

	for (unsigned int round = 0; !READ_ONCE(pump->stopping); round++) {
		uint64_t start_ns = weft_now_ns(), took_us;

		pthread_mutex_lock(&pump->lock);
		pump_round(pump, round % ROUNDS_PER_COUNT == 0);
		pthread_mutex_unlock(&pump->lock);
		/* The pump always sleeps a little, or a command might never get the lock. */
		took_us = (weft_now_ns() - start_ns) / NS_PER_US;
		usleep(took_us > PERIOD_US / 10 ? PERIOD_US / 20 : PERIOD_US);
	}
	return NULL;
}
