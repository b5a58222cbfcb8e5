// SPDX-License-Identifier: MIT
#include "daemon/drain/holes.h"

#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/drain/ring.h"

/* Held to change or to copy any ring's holes. A ring's own lock may be kept busy by a slow sink. */
static pthread_mutex_t holes_lock = PTHREAD_MUTEX_INITIALIZER;

/* A block keeps room for the mark at its end. */
static bool would_fit(const struct ring *ring, uint32_t pos, uint32_t size_bytes)
{
	return (pos & (ring->block_bytes - 1)) + size_bytes + sizeof(struct weft_record) <=
	       ring->block_bytes;
}

/*
 * A full ring still takes the records that fit in its last block. So the hole begins where the
 * largest record of that block would no longer have fitted. If one still would, a larger one was
 * lost, and that can have been anywhere in the block.
 */
static void full_hole_measure(const struct ring *ring, struct hole *hole)
{
	uint32_t start_pos = hole->to_pos & -ring->block_bytes, pos, size_bytes, most_bytes = 0;
	uint64_t ticks;

	for (pos = start_pos;
	     (size_bytes = ring_record_size(ring, pos, hole->to_pos, &hole->last_ticks));
	     pos += size_bytes)
		most_bytes = MAX(most_bytes, size_bytes);
	pos = start_pos;
	if (!would_fit(ring, hole->to_pos, most_bytes)) {
		while (would_fit(ring, pos, most_bytes) &&
		       (size_bytes = ring_record_size(ring, pos, hole->to_pos, &ticks)))
			pos += size_bytes;
	}
	hole->from_pos = pos;
}

/* Whether the head is in the last block that the tail allows. */
static bool is_full(const struct ring *ring, uint32_t head_pos)
{
	return ring_oldest_pos(ring, head_pos) == (ring->tail_pos & -ring->block_bytes);
}

static void hole_add(struct ring *ring, struct hole *hole, bool found_full)
{
	struct holes *holes = &ring->holes;
	struct hole *last = &holes->latest[(holes->nr_noted - 1) % MAX_HOLES];
	uint64_t nr_waiting = holes->nr_noted - holes->nr_passed;
	bool joins = nr_waiting && last->to_pos == hole->to_pos;

	if (!joins && found_full && is_full(ring, hole->to_pos))
		full_hole_measure(ring, hole);
	/* A writer that has found the ring full may count that after the tail has moved. */
	else if (found_full && nr_waiting && last->last_ticks)
		joins = true;

	pthread_mutex_lock(&holes_lock);
	if (joins || nr_waiting == MAX_HOLES) {
		last->noted_ns = hole->noted_ns;
		last->nr_lost = hole->nr_lost;
		last->nr_full = hole->nr_full;
	} else {
		holes->latest[holes->nr_noted++ % MAX_HOLES] = *hole;
	}
	pthread_mutex_unlock(&holes_lock);
}

void holes_note(struct ring *ring, bool is_fed_late)
{
	struct holes *holes = &ring->holes;
	const struct hole *last = &holes->latest[(holes->nr_noted - 1) % MAX_HOLES];
	/* The last daemon may have reported some of the losses, or a clearing forgotten them. */
	int64_t nr_told = (int64_t)(ring->cleared_losses + ring->stream.done.discarded -
				    counts_lost(&ring->counts));
	bool has_data = READ_ONCE(ring->data);
	struct hole hole = { .from_pos = holes->has_seen ? holes->seen_pos : ring->tail_pos };
	struct counts writers = { 0 };

	if (!holes->nr_noted)
		holes->nr_lost = (uint64_t)MAX(nr_told, (int64_t)holes->nr_lost);
	holes->seen_pos = ring_head(ring).pos;
	holes->has_seen = true;
	ring_count_writers(ring, &writers);
	hole.nr_lost = counts_lost(&writers);
	hole.nr_full = writers.lost[LOSS_FULL];
	if (hole.nr_lost <= MAX(last->nr_lost, holes->nr_lost))
		return;
	/* The head must be no older than the count, or the hole could end before a loss. */
	read_barrier();
	hole.noted_ns = clock_now_ns();
	hole.to_pos = has_data ? ring_head(ring).pos : ring->tail_pos;
	hole_add(ring, &hole, has_data && !is_fed_late && hole.nr_full > last->nr_full);
}

const struct hole *holes_next(const struct ring *ring)
{
	const struct holes *holes = &ring->holes;

	return holes->nr_passed == holes->nr_noted ? NULL :
						     &holes->latest[holes->nr_passed % MAX_HOLES];
}

static bool is_ahead(uint32_t place, uint32_t pos, uint32_t head_pos)
{
	return place - pos - 1 < head_pos - pos;
}

uint32_t holes_limit(const struct ring *ring, uint32_t pos, uint32_t head_pos)
{
	const struct hole *hole = holes_next(ring);

	if (hole && is_ahead(hole->from_pos, pos, head_pos))
		return hole->from_pos;
	return hole && is_ahead(hole->to_pos, pos, head_pos) ? hole->to_pos : head_pos;
}

bool holes_reached(const struct ring *ring, uint32_t pos)
{
	const struct hole *hole = holes_next(ring);

	return hole && !(ring->data && is_ahead(hole->to_pos, pos, ring_head(ring).pos));
}

uint64_t holes_pass(struct ring *ring, uint32_t pos)
{
	uint64_t noted_ns = 0;

	for (; holes_reached(ring, pos); ring->holes.nr_passed++) {
		noted_ns = holes_next(ring)->noted_ns;
		ring->holes.nr_lost = holes_next(ring)->nr_lost;
	}
	return noted_ns;
}

unsigned int holes_copy(const struct ring *ring, struct hole copies[MAX_HOLES])
{
	const struct holes *holes = &ring->holes;
	unsigned int count;

	pthread_mutex_lock(&holes_lock);
	count = (unsigned int)MIN(holes->nr_noted, MAX_HOLES);
	for (unsigned int i = 0; i < count; i++)
		copies[i] = holes->latest[(holes->nr_noted - count + i) % MAX_HOLES];
	pthread_mutex_unlock(&holes_lock);
	return count;
}
