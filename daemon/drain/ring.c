// SPDX-License-Identifier: MIT
#include "daemon/drain/ring.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/clock.h"

uint32_t ring_read(const struct ring *ring, uint8_t *to, uint32_t pos, uint32_t size_bytes)
{
	uint32_t offset = pos & (ring->ring_bytes - 1), head_pos, oldest_pos;
	uint32_t before_wrap = MIN(size_bytes, ring->ring_bytes - offset);

	memcpy(to, ring->data + offset, before_wrap);
	memcpy(to + before_wrap, ring->data, size_bytes - before_wrap);
	/*
	 * Pairs with a writer's barrier before a block's first record. If we copied a byte of that
	 * record, we now see the head that entered its block.
	 */
	read_barrier();
	head_pos = READ_ONCE(ring->control->head_pos);
	oldest_pos = ring_oldest_pos(ring, head_pos);
	return head_pos - pos <= head_pos - oldest_pos ? 0 : oldest_pos - pos;
}

uint32_t ring_record_size(const struct ring *ring, uint32_t pos, uint32_t end_pos, uint64_t *ticks)
{
	const struct weft_record *record = (void *)(ring->data + (pos & (ring->ring_bytes - 1)));
	uint32_t size_bytes;

	if (end_pos - pos < sizeof(*record))
		return 0;
	size_bytes = READ_ONCE(record->size_bytes);
	if (size_bytes < sizeof(*record) || size_bytes > end_pos - pos ||
	    size_bytes % WEFT_RECORD_ALIGN)
		return 0;
	*ticks = READ_ONCE(record->ticks);
	return size_bytes;
}

bool ring_needs_drain(const struct ring *ring)
{
	uint32_t head_pos = READ_ONCE(ring->control->head_pos);

	return READ_ONCE(ring->data) && weft_ring_at_watermark(head_pos, READ_ONCE(ring->tail_pos),
							       ring->ring_bytes, ring->block_bytes);
}

static uint64_t loss_read(const __u64 *count)
{
	return READ_ONCE(*count) & WEFT_LOSS_COUNT_MASK;
}

void ring_count_writers(const struct ring *ring, struct counts *counts)
{
	if (ring->control) {
		counts->lost[LOSS_FULL] += loss_read(&ring->control->lost_full);
		counts->lost[LOSS_SKIPPED] += loss_read(&ring->control->lost_skipped);
	}
	if (!ring->channel_state)
		return;
	counts->waited_ns += READ_ONCE(ring->channel_state->waited_ns);
	for (int cause = 0; cause < WEFT_NR_LOSSES; cause++)
		counts->lost[cause] += loss_read(&ring->channel_state->lost[cause]);
	counts->lost[LOSS_NO_BUFFERS] +=
		loss_read(&ring->channel_state->lost[WEFT_NO_BUFFERS_WORD]);
}

void ring_count(const struct ring *ring, struct counts *counts)
{
	counts_add(counts, &ring->counts);
	ring_count_writers(ring, counts);
}

uint32_t ring_count_buffered(const struct ring *ring, bool *is_upper_bound)
{
	uint32_t most = ring->ring_bytes / sizeof(struct weft_record), count;
	struct ring_mark tail, head;

	if (!READ_ONCE(ring->data))
		return 0;
	tail = (struct ring_mark){ READ_ONCE(ring->tail_pos), READ_ONCE(ring->nr_records) };
	/* Pairs with the acquire in the drain's ring_head(). An older head could be behind this
	 * tail. */
	read_barrier();
	head = ring_head(ring);
	count = head.nr_records - tail.nr_records;
	if (count > most || head.pos - tail.pos > head.pos - ring_oldest_pos(ring, head.pos))
		*is_upper_bound = true;
	return MIN(count, most);
}

static uint64_t ring_all_losses(const struct ring *ring)
{
	struct counts counts = { 0 };

	ring_count(ring, &counts);
	return counts_lost(&counts);
}

static uint64_t stream_total(const struct ring *ring, uint64_t nr_lost)
{
	int64_t total = (int64_t)(nr_lost - ring->cleared_losses);

	/* A reader would take a total that was scribbled lower for a loss of nearly 2^64 events. */
	return total > (int64_t)ring->stream.done.discarded ? (uint64_t)total :
							      ring->stream.done.discarded;
}

uint64_t ring_losses(const struct ring *ring)
{
	return stream_total(ring, ring_all_losses(ring));
}

uint64_t ring_losses_passed(const struct ring *ring)
{
	return stream_total(ring, counts_lost(&ring->counts) + ring->holes.nr_lost);
}

void ring_note_untold(struct ring *ring, bool failed)
{
	uint64_t nr_untold;

	if (!failed && !ring->nr_untold)
		return;
	nr_untold = ring_losses(ring) - ring->stream.done.discarded;
	if (!ring->nr_untold)
		WRITE_ONCE(ring->told_ns, ring->stream.done.last_ns);
	WRITE_ONCE(ring->nr_untold, failed ? nr_untold : MIN(nr_untold, ring->nr_untold));
}

void ring_restart_stream(struct ring *ring)
{
	ring->cleared_losses += ring->stream.done.discarded;
	stream_restart(&ring->stream);
}

void ring_clear_stream(struct ring *ring)
{
	stream_clear(&ring->stream);
	ring->clean_ns = clock_now_ns();
	ring->cleared_losses = ring_all_losses(ring);
	ring->holes.nr_passed = ring->holes.nr_noted;
	ring->holes.nr_lost = ring->cleared_losses - counts_lost(&ring->counts);
	WRITE_ONCE(ring->nr_untold, 0);
}
