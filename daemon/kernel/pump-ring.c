// SPDX-License-Identifier: MIT
/* Writes records into the rings that the daemon keeps in place of the module's. */
#include "daemon/kernel/pump.h"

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
	store_release((uint64_t *)(void *)cpu->control,
		      (uint64_t)cpu->nr_records << 32 | cpu->head_pos);
}

/*
 * Waits for room in the ring. The kernel's own buffer holds new events meanwhile, so they are lost
 * only if that buffer fills too.
 */
static bool room_await(struct pump *pump, struct pump_cpu *cpu, uint32_t block_pos)
{
	const struct channel_config *config = pump->kernel.buffer.config;
	uint64_t deadline_ns = 0;

	while (config->settings.mode != WEFT_MODE_OVERWRITE) {
		/* Pairs with the release of the tail: the drain has finished with what we reuse. */
		uint32_t tail_pos = load_acquire(&cpu->control->tail_pos);

		if (block_pos + (uint32_t)config->settings.block_bytes - tail_pos <=
		    channel_ring_bytes(config))
			break;
		if (!config->drained || (cpu->stalled && cpu->stalled_tail_pos == tail_pos))
			return false;
		deadline_ns = deadline_ns ? deadline_ns : weft_now_ns() + ROOM_WAIT_NS;
		cpu->stalled = weft_now_ns() > deadline_ns;
		cpu->stalled_tail_pos = tail_pos;
		bell_ring(pump);
		weft_futex(&cpu->control->tail_pos, FUTEX_WAIT, tail_pos, 10 * NS_PER_MS);
	}
	return true;
}

struct weft_record *pump_write_begin(struct pump *pump, struct pump_cpu *cpu, uint32_t size_bytes)
{
	const struct channel_config *config = pump->kernel.buffer.config;
	uint32_t block_bytes = (uint32_t)config->settings.block_bytes;
	uint32_t ring_bytes = channel_ring_bytes(config);
	uint32_t next_pos = (cpu->head_pos | (block_bytes - 1)) + 1;
	struct weft_record *record = (void *)(cpu->data + (cpu->head_pos & (ring_bytes - 1)));

	if (unlikely(size_bytes >= next_pos - cpu->head_pos)) {
		if (size_bytes >= block_bytes || !room_await(pump, cpu, next_pos)) {
			add_relaxed(size_bytes >= block_bytes ?
					    &pump->progress->state.lost[WEFT_LOSS_TOO_LARGE] :
					    &cpu->control->lost_full,
				    1);
			return NULL;
		}
		record->size_bytes = 0;
		cpu->head_pos = next_pos;
		head_publish(cpu);
		/*
		 * Pairs with the barrier in ring_read(): a reader that saw a new byte also sees
		 * this head.
		 */
		full_barrier();
		if (!(channel_flags(config) & WEFT_CHANNEL_NO_WAKE) &&
		    weft_ring_at_watermark(next_pos, READ_ONCE(cpu->control->tail_pos), ring_bytes,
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
