/* SPDX-License-Identifier: MIT */
/*
 * A ring as the daemon reads it, with the stream that it feeds. Every figure of losses, in a
 * status, a trace, a snapshot or a recovery, comes from ring_count().
 */
#ifndef WEFTD_DRAIN_RING_H
#define WEFTD_DRAIN_RING_H

#include "daemon/ctf/stream.h"
#include "daemon/drain/counts.h"
#include "daemon/drain/holes.h"

struct ring {
	/*
	 * NULL if the ring is detached: it has no writers, and takes records that we copied or
	 * made.
	 */
	const struct weft_ring_control *control;
	/* Only in a buffer's first ring, which also answers for the losses that belong to none. */
	const struct weft_channel_state *channel_state;
	const uint8_t *data; /* NULL for a CPU that was offline */
	uint32_t ring_bytes;
	uint32_t block_bytes;
	unsigned int index;
	bool spare;
	bool is_modules; /* so its control words can be believed */

	pthread_mutex_t lock; /* held to drain the ring, and guards what follows */
	uint32_t tail_pos; /* we only write the tail in the control words, and never read it */
	uint32_t nr_records; /* up to the tail, by the writers' count */
	uint64_t
		whole_ns; /* the stream has or counts every earlier event; 0 if that is not known */
	struct counts counts; /* what the daemon itself has seen; updated atomically */
	uint64_t cleared_losses; /* the part of all losses that came before the stream began */
	uint64_t clean_ns; /* the stream has reported every earlier loss; 0 if that is not known */
	struct holes holes;
	/* These two are read and written atomically. */
	uint64_t nr_untold; /* losses that the stream has failed to report */
	uint64_t told_ns; /* they all came after this time */
	bool was_refused; /* the sink did not take its latest packet of events */
	bool repeating; /* the events that it is writing were counted as recorded before */
	struct stream stream;
	struct ledger *ledger; /* or NULL */
};

/* How far a reader has come in a ring. */
struct ring_mark {
	uint32_t pos;
	uint32_t nr_records;
};

/* Returns how far the writers have come. */
static inline struct ring_mark ring_head(const struct ring *ring)
{
	const __u64 *words = (const void *)ring->control;
	/* Pairs with a writer's release, or we could copy the previous lap's bytes. */
	uint64_t head = load_acquire(words) & -(uint64_t)WEFT_RECORD_ALIGN;

	return (struct ring_mark){ (uint32_t)head, (uint32_t)(head >> 32) };
}

/* Returns how many records the module's early channel overwrote before this ring got the rest. */
static inline uint32_t ring_nr_earlier(const struct ring *ring)
{
	return ring->is_modules ? READ_ONCE(ring->control->nr_earlier) : 0;
}

static inline struct ring_mark ring_tail(const struct ring *ring)
{
	return (struct ring_mark){ ring->tail_pos, ring->nr_records };
}

/* Returns the first position that writers leave alone while the head is in its present block. */
static inline uint32_t ring_oldest_pos(const struct ring *ring, uint32_t head_pos)
{
	return (head_pos & -ring->block_bytes) + ring->block_bytes - ring->ring_bytes;
}

/*
 * Copies bytes that writers may be overwriting. Returns 0 if the copy is good. Otherwise it returns
 * how far past @pos the good bytes begin, which may be more than @size_bytes.
 */
uint32_t ring_read(const struct ring *ring, uint8_t *to, uint32_t pos, uint32_t size_bytes);

/* Returns the size of the record at @pos, or 0 unless a sound one ends by @end_pos in its block. */
uint32_t ring_record_size(const struct ring *ring, uint32_t pos, uint32_t end_pos, uint64_t *ticks);

/* Whether the ring has filled enough to be worth a pass. */
bool ring_needs_drain(const struct ring *ring);

/* Adds to @counts what the ring's writers have counted. */
void ring_count_writers(const struct ring *ring, struct counts *counts);

/*
 * Adds to @counts all that the ring has recorded and lost: its writers' counts, and the daemon's.
 */
void ring_count(const struct ring *ring, struct counts *counts);

/*
 * Returns how many records wait in the ring. It takes no lock. If writers have overwritten some of
 * them, it sets *@is_upper_bound.
 */
uint32_t ring_count_buffered(const struct ring *ring, bool *is_upper_bound);

/* Returns the running total of losses that the ring's stream is to report. */
uint64_t ring_losses(const struct ring *ring);

/* Returns that total without the writers' losses that lie further on in the ring. */
uint64_t ring_losses_passed(const struct ring *ring);

/* Sets @nr_untold. It grows only if the stream has just @failed to take a packet. */
void ring_note_untold(struct ring *ring, bool failed);

/* Ends the ring's stream. The next stream reports the losses that this one has not. */
void ring_restart_stream(struct ring *ring);

/* Removes the ring's stream. The next stream reports only the losses from now on. */
void ring_clear_stream(struct ring *ring);

#endif
