// SPDX-License-Identifier: MIT
#include "daemon/kernel/pump.h"

#include <sys/param.h>
#include <traceevent/kbuffer.h>

#include "daemon/base/clock.h"
#include "daemon/base/tracefs.h"
#include "lib/arch/arch.h"

/*
 * The pump sleeps for a fixed time. With poll(), each wake-up would record events that woke the
 * pump again.
 */
#define PERIOD_US 10000
#define ROUNDS_PER_COUNT 50

static void cpu_advance(struct pump_cpu *cpu)
{
	cpu->raw = cpu->raw ? kbuffer_next_event(cpu->reader, &cpu->ticks) : NULL;
	while (!cpu->raw && cpu->fd >= 0 && read(cpu->fd, cpu->page, (size_t)getpagesize()) > 0 &&
	       !kbuffer_load_subbuffer(cpu->reader, cpu->page))
		cpu->raw = kbuffer_read_event(cpu->reader, &cpu->ticks);
}

static bool is_stack(const struct pump *pump, const char *raw)
{
	uint16_t id;

	memcpy(&id, raw, sizeof(id));
	return pump->routes[id].helper == HELPER_STACK + 1;
}

/* An event's call stack is the record after it, unless an interrupt came between them. */
static void stack_take(struct pump *pump, struct pump_cpu *cpu, struct raw_event *event)
{
	uint64_t mask = UINT64_MAX >> (64 - 8 * pump->long_bytes);
	const struct kernel_format *format = pump->helpers[HELPER_STACK];
	const char *at, *end;
	int32_t count;

	event->raw = memcpy(pump->scratch, event->raw, event->size_bytes);
	cpu_advance(cpu);
	if (!cpu->raw || !is_stack(pump, cpu->raw))
		return;
	memcpy(&count, cpu->raw + format->tap.plan.start, sizeof(count));
	at = cpu->raw + kernel_format_offset(format, "caller");
	end = cpu->raw + kbuffer_event_size(cpu->reader);
	for (; at + pump->long_bytes <= end &&
	       event->nr_frames < (uint64_t)MIN(count, PUMP_MAX_FRAMES);
	     at += pump->long_bytes)
		event->frames[event->nr_frames++] = (uint64_t)pump_long(pump, at) & mask;
	cpu_advance(cpu);
}

static void cpu_take(struct pump *pump, struct pump_cpu *cpu)
{
	bool stacks = pump->kernel.context_mask & 1U << WEFT_CONTEXT_CALLSTACK;
	struct raw_event event;

	event.cpu = cpu;
	event.raw = cpu->raw;
	event.size_bytes = (uint32_t)MIN(kbuffer_event_size(cpu->reader), getpagesize());
	event.ticks = cpu->ticks;
	event.nr_frames = 0;
	if (stacks)
		stack_take(pump, cpu, &event);
	pump_convert(pump, &event);
	if (!stacks)
		cpu_advance(cpu);
}

static void losses_count(struct pump *pump, unsigned int number)
{
	static const char keys[][18] = { "\noverrun:", "\ncommit overrun:", "\ndropped events:" };
	AUTO_FREE char *stats = kernel_file_read(pump->folder_fd, "per_cpu/cpu%u/stats", number);
	struct pump_cpu *cpu = &pump->cpus[number];
	uint64_t total = 0;

	for (size_t i = 0; stats && i < ARRAY_SIZE(keys); i++) {
		const char *line = strstr(stats, keys[i]);

		total += line ? strtoull(line + strlen(keys[i]), NULL, 10) : 0;
	}
	if (total > cpu->kernel_losses)
		add_relaxed(&cpu->control.lost_full, total - cpu->kernel_losses);
	cpu->kernel_losses = stats ? total : cpu->kernel_losses;
}

void pump_round(struct pump *pump, bool count_losses)
{
	struct buffer *buffer = &pump->kernel.buffer;
	struct pump_cpu *end = pump->cpus + buffer->nr_rings;
	uint64_t until = buffer->config->clock_source == WEFT_CLOCK_MONOTONIC ?
				 clock_now_ns() :
				 weft_arch_ticks(true);

	for (struct pump_cpu *cpu = pump->cpus; cpu < end; cpu++) {
		if (!cpu->raw)
			cpu_advance(cpu);
	}
	for (;;) {
		struct pump_cpu *first = NULL;
		uint64_t second = until;

		for (struct pump_cpu *cpu = pump->cpus; cpu < end; cpu++) {
			if (!cpu->raw || cpu->ticks > second)
				continue;
			second = first ? MAX(first->ticks, cpu->ticks) : second;
			first = first && first->ticks <= cpu->ticks ? first : cpu;
		}
		if (!first)
			break;
		while (first->raw && first->ticks <= second)
			cpu_take(pump, first);
	}
	/* Pairs with buffer_settled_ticks(). */
	store_release(&pump->kernel.buffer.settled_ticks, until);
	for (unsigned int i = 0; count_losses && i < buffer->nr_rings; i++) {
		if (pump->cpus[i].fd >= 0)
			losses_count(pump, i);
	}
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
