// SPDX-License-Identifier: MIT
#include "daemon/kernel/pump.h"

#include <sys/param.h>
#include <traceevent/kbuffer.h>

#include "daemon/base/clock.h"
#include "daemon/base/tracefs.h"
#include "lib/arch/arch.h"

/* Waiting in poll() would wake it for the events that its own waking causes. */
#define PERIOD_US 10000
#define ROUNDS_PER_COUNT 50
#define ROOM_WAIT_NS NS_PER_S

static void bell_ring(struct pump *pump)
{
	/*
	 * Pairs with the drain thread's acquire: it sees the head, or its wait finds this changed.
	 */
	__atomic_add_fetch(&pump->bell, 1, __ATOMIC_RELEASE);
	weft_futex_wake(&pump->bell);
}

static void head_publish(struct pump_cpu *cpu)
{
	store_release((uint64_t *)(void *)&cpu->control,
		      (uint64_t)cpu->nr_records << 32 | cpu->head_pos);
}

/* The kernel's own buffer takes the strain meanwhile, so nothing is lost that it has room for. */
static bool room_await(struct pump *pump, struct pump_cpu *cpu, uint32_t block_pos)
{
	const struct channel *channel = pump->kernel.buffer.channel;
	uint64_t deadline_ns = 0;

	while (channel->settings.mode != WEFT_MODE_OVERWRITE) {
		/* Pairs with the release of the tail: the drain has finished with what we reuse. */
		uint32_t tail_pos = load_acquire(&cpu->control.tail_pos);

		if (block_pos + (uint32_t)channel->settings.block_bytes - tail_pos <=
		    channel_ring_bytes(channel))
			break;
		if (!channel->drained || (cpu->stalled && cpu->stalled_tail_pos == tail_pos))
			return false;
		deadline_ns = deadline_ns ? deadline_ns : weft_now_ns() + ROOM_WAIT_NS;
		cpu->stalled = weft_now_ns() > deadline_ns;
		cpu->stalled_tail_pos = tail_pos;
		bell_ring(pump);
		weft_futex(&cpu->control.tail_pos, FUTEX_WAIT, tail_pos, 10 * NS_PER_MS);
	}
	return true;
}

struct weft_record *pump_write_begin(struct pump *pump, struct pump_cpu *cpu, uint32_t size_bytes)
{
	const struct channel *channel = pump->kernel.buffer.channel;
	uint32_t block_bytes = (uint32_t)channel->settings.block_bytes;
	uint32_t ring_bytes = channel_ring_bytes(channel);
	uint32_t next_pos = (cpu->head_pos | (block_bytes - 1)) + 1;
	struct weft_record *record = (void *)(cpu->data + (cpu->head_pos & (ring_bytes - 1)));

	if (unlikely(size_bytes >= next_pos - cpu->head_pos)) {
		if (size_bytes >= block_bytes || !room_await(pump, cpu, next_pos)) {
			add_relaxed(size_bytes >= block_bytes ?
					    &pump->state.lost[WEFT_LOSS_TOO_LARGE] :
					    &cpu->control.lost_full,
				    1);
			return NULL;
		}
		record->size_bytes = 0;
		cpu->head_pos = next_pos;
		head_publish(cpu);
		/*
		 * Pairs with a reader that may be overwritten: if it saw a new byte, it sees this
		 * head.
		 */
		full_barrier();
		if (!(channel_flags(channel) & WEFT_CHANNEL_NO_WAKE) &&
		    weft_ring_at_watermark(next_pos, READ_ONCE(cpu->control.tail_pos), ring_bytes,
					   block_bytes))
			bell_ring(pump);
		record = (void *)(cpu->data + (next_pos & (ring_bytes - 1)));
	}
	record->size_bytes = size_bytes;
	return record;
}

void pump_write_commit(struct pump_cpu *cpu, const struct weft_record *record)
{
	cpu->head_pos += record->size_bytes;
	cpu->nr_records++;
	head_publish(cpu);
}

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
	uint64_t until = buffer->channel->clock_source == WEFT_CLOCK_MONOTONIC ?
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
		/* Always for a moment, or the main thread might never get the lock. */
		took_us = (weft_now_ns() - start_ns) / NS_PER_US;
		usleep(took_us > PERIOD_US / 10 ? PERIOD_US / 20 : PERIOD_US);
	}
	return NULL;
}
