/* SPDX-License-Identifier: MIT */
/* A buffer: the rings of one channel in one arena or in the kernel, and the streams they feed. */
#ifndef WEFTD_BUFFER_H
#define WEFTD_BUFFER_H

#include "daemon/session/channel.h"
#include "daemon/ctf/event-class.h"
#include "daemon/ctf/stream.h"

/* One thread encodes about as fast as one CPU can emit, and few programs emit flat out. */
#define CPUS_PER_THREAD 4

static inline unsigned int drain_threads_for(unsigned int nr_cpus)
{
	return (nr_cpus + CPUS_PER_THREAD - 1) / CPUS_PER_THREAD;
}

struct ring {
	const struct weft_ring_control *control;
	const uint8_t *data; /* NULL for a CPU that was offline */
	uint32_t ring_bytes;
	uint32_t block_bytes;
	unsigned int index;
	bool spare;
	bool detached; /* it has no tail to move: it only takes records that were copied or made */

	pthread_mutex_t lock; /* held to drain it, and over what follows */
	uint32_t tail_pos; /* ours: the one in the control words is only written */
	uint32_t nr_records; /* up to the tail, by the writers' count */
	struct counts counts; /* what the daemon itself has seen; updated atomically */
	uint64_t cleared_losses; /* of the running total, those from before the stream began */
	struct stream stream;
	struct ledger *ledger; /* or NULL */
};

/* The head in the low half, and the count of records up to it in the high half. */
static inline uint64_t ring_head(const struct ring *ring)
{
	const __u64 *head = (const void *)ring->control;

	/* Pairs with a writer's release, or we could copy the previous lap's bytes. */
	return load_acquire(head) & -(uint64_t)WEFT_RECORD_ALIGN;
}

struct buffer;

/* What differs between an arena and the kernel. */
struct buffer_ops {
	/*
	 * Lets writers in. The rings, their tails and the state are valid from then on. It clears
	 * @inherited if those rings have gone.
	 */
	int (*open)(struct buffer *buffer, struct error *error);
	/* Shuts writers out. */
	void (*shut)(struct buffer *buffer);
	/* Frees the buffer, open or not. */
	void (*free)(struct buffer *buffer);
	const struct description *(*describe)(void *buffer, uint32_t id);
	/* Tells writers that the ring's tail has moved. */
	void (*release)(struct buffer *buffer, struct ring *ring);
	/*
	 * Returns on a signal, at the time-out, or when one of the thread's rings may need
	 * draining.
	 */
	void (*sleep)(struct buffer *buffer, unsigned int thread, uint64_t timeout_ns);
	/* Optional. Brings all that has happened so far into the rings. Hold no ring's lock. */
	void (*sync)(struct buffer *buffer);
	/* What a successor needs to inherit the open buffer. NULL if it ends with the daemon. */
	json_t *(*bequeath)(struct buffer *buffer);
};

struct buffer {
	struct cds_list_head link; /* in its channel */
	const struct buffer_ops *ops;
	struct channel *channel;
	struct arena *arena; /* NULL for the kernel */
	uint64_t memory_bytes;
	const struct weft_channel_state *state;
	struct ring *rings;
	unsigned int nr_rings;
	unsigned int nr_threads; /* thread N drains rings N, N + nr_threads and so on */

	uint64_t id; /* it names its files in the state folder */
	const json_t *inherited; /* until it opens: what a predecessor noted of these rings */
	char *stem;

	bool open;
	bool finished;
	struct event_classes classes;
	struct ring own; /* no more than a stream, for events that the daemon makes itself */
	struct ring *diverted; /* takes those in its place, while a snapshot is written */
	uint64_t settled_ticks; /* where rings are fed late: they have all up to this; else 0 */
	struct drain *drain;
	pthread_mutex_t turnstile; /* a drain thread passes it before it takes a ring's lock */
	struct retained *retained; /* if its channel retains */
	void *inspection; /* its channel's inspector's */
};

/* No buffer has a higher id. */
extern uint64_t last_buffer_id;

/* Sets up the common part of a new buffer, and adds it to its channel. */
void buffer_init(struct buffer *buffer, const struct buffer_ops *ops, struct channel *channel);
void buffer_rings_init(struct buffer *buffer, unsigned int nr_cpus, unsigned int nr_spares);

/* Lets writers in. Their events are for @trace, in files whose names start with @stem. */
int buffer_open(struct buffer *buffer, struct trace *trace, const char *stem, struct error *error);

/* Shuts writers out for good, and writes out what is left. The counts are then final. */
void buffer_finish(struct buffer *buffer);

/* Finishes the buffer, and adds its counts to its channel's. */
void buffer_destroy(struct buffer *buffer);

/* Forgets all that the buffer has recorded or lost so far, in its rings and on disk. */
void buffer_clear(struct buffer *buffer);

/* Adds what was recorded and lost so far to @counts. */
void buffer_count(const struct buffer *buffer, struct counts *counts);

/* Readies a ring that writes the same stream as @ring does, but in @trace. */
void ring_init_like(struct ring *copy, const struct ring *ring, struct trace *trace);

/* Ends the ring's stream. The next one reports the losses that this one has not. */
void ring_restart_stream(struct ring *ring);

/* No event that reaches the rings after this call has ended can rightly have an earlier time. */
uint64_t buffer_settled_ticks(const struct buffer *buffer);

/* The running total of losses that the ring's stream reports. */
uint64_t ring_losses(const struct buffer *buffer, const struct ring *ring);

/* Whether one of the rings of a drain thread has filled enough to be worth a pass. */
bool buffer_needs_drain(const struct buffer *buffer, unsigned int thread);
bool ring_needs_drain(const struct ring *ring);

#endif
