/* SPDX-License-Identifier: MIT */
/*
 * A buffer: the rings of one channel in one arena or in the kernel, and the streams they feed. Its
 * source (struct buffer_ops) fills the rings, and its consumer (struct consumer) reads them.
 */
#ifndef WEFTD_DRAIN_BUFFER_H
#define WEFTD_DRAIN_BUFFER_H

#include "daemon/base/clock.h"
#include "daemon/ctf/event-class.h"
#include "daemon/drain/records.h"
#include "daemon/event/channel-config.h"

/* One thread encodes about as fast as one CPU can emit, and few programs emit flat out. */
#define CPUS_PER_THREAD 4

static inline unsigned int drain_threads_for(unsigned int nr_cpus)
{
	return (nr_cpus + CPUS_PER_THREAD - 1) / CPUS_PER_THREAD;
}

struct buffer;

/* What differs between the sources of events: an arena, the module, tracefs, a crash's remains. */
struct buffer_ops {
	/*
	 * Lets writers in. The rings, their tails and the state are valid from then on. It clears
	 * the buffer's @inherited if those rings have gone. It may wait only in the kernel's case.
	 */
	int (*open)(struct buffer *buffer, struct error *error);
	/* Shuts writers out. */
	void (*shut)(struct buffer *buffer);
	/* Frees the buffer, open or not. */
	void (*free)(struct buffer *buffer);
	const struct description *(*describe)(void *buffer, uint32_t id);
	/* Tells writers that the ring's tail has moved. */
	void (*release)(struct buffer *buffer, struct ring *ring);
	/* Returns on a signal, at the time-out, or when a ring of the thread may need draining. */
	void (*sleep)(struct buffer *buffer, unsigned int thread, uint64_t timeout_ns);

	/* The rest may be NULL. */

	/* Brings all that has happened so far into the rings. The caller holds no lock. */
	void (*sync)(struct buffer *buffer);
	/* Notes events that the source may be missing. Unlike @sync, it may wait for other tools.
	 */
	void (*review)(struct buffer *buffer);
	/* Returns what the next daemon needs to take over the open buffer. */
	json_t *(*save)(struct buffer *buffer);
	/*
	 * These leave word for a recovery. The first tells how far the ring is written, and whether
	 * the recording @starts there; the caller holds the ring's lock. The second tells the
	 * session's gaps; the caller holds the control lock.
	 */
	void (*note_ring)(const struct buffer *buffer, const struct ring *ring, bool starts);
	void (*note_gaps)(struct buffer *buffer);
	/*
	 * It waits. Writes the state of the machine to the detached ring @to, dated @ns, as far as
	 * the rules ask for it. Returns whether they ask for any. If @to is NULL, the state becomes
	 * a note in the persistent region, and always has the threads.
	 */
	bool (*dump_state)(struct buffer *buffer, struct ring *to, uint64_t ns);
};

/* One pass of one of a buffer's threads. */
struct round {
	unsigned int thread;
	bool timer_expired; /* even rings that are nearly empty are due */
	uint8_t *memory; /* from packet_memory() */
};

/* What becomes of a buffer's records. Each operation may be NULL. */
struct consumer {
	/* These two are called with the control lock held, the others without. */
	void (*open)(struct buffer *buffer);
	void (*close)(struct buffer *buffer);
	/* Does one thread's work. Returns the longest that the thread may then sleep. */
	uint64_t (*serve)(struct buffer *buffer, const struct round *round);
	/*
	 * Sees a ring's new records before they are drained or skipped. Returns the head up to
	 * which it has seen them. The caller holds the ring's lock.
	 */
	struct ring_mark (*observe)(struct buffer *buffer, const struct ring *ring);
	/* Sees records that the daemon has made, with nanoseconds for ticks. */
	void (*observe_own)(struct buffer *buffer, const struct records *records);
	/* Takes all that is in the rings, whose locks the caller holds. */
	void (*flush)(struct buffer *buffer);
	/* Writes the events that every snapshot and chunk repeats, dated no earlier than @ns. */
	void (*repeat)(struct buffer *buffer, struct ring *to, uint64_t ns);
};

struct buffer {
	struct cds_list_head link; /* in its channel */
	unsigned int nr_users; /* its channel, and each snapshot or follower that reads it */
	const struct buffer_ops *ops;
	struct channel_config *config;
	const struct consumer *consumer;
	void *consumer_data;
	struct arena *arena; /* NULL unless programs write to it */
	uint64_t memory_bytes; /* updated atomically */
	uint64_t seed; /* if its rings lie in the persistent region; otherwise 0 */

	const struct weft_channel_state *state;
	struct ring *rings;
	unsigned int nr_rings;
	unsigned int nr_threads; /* thread N serves rings N, N + nr_threads and so on */
	struct ring own; /* detached: it takes the events that the daemon makes itself */

	uint64_t id; /* it names the buffer's files in the state folder */
	struct state_file *ledger_file; /* or NULL */
	const json_t *inherited; /* until it opens: what the last daemon saved of these rings */
	char *stem; /* of the names of its streams */
	uint64_t chunk; /* how many chunks were archived before the one that it writes */
	bool open;
	bool finished;
	bool continues; /* it has the rings that a killed daemon left */
	bool belated; /* its arena, still with no program, was published while the session resumed
		       */
	bool abandoned; /* its arena is no longer served, so it is to be finished */
	struct event_classes classes;
	uint64_t settled_ticks; /* if the rings are fed late, they have all up to here; else 0 */
	struct drain_threads *threads;
	pthread_mutex_t turnstile; /* a drain thread passes it before it takes a ring's lock */
};

/* Ring @index of the buffer. The one after the last is the buffer's own. */
static inline struct ring *buffer_ring(struct buffer *buffer, unsigned int index)
{
	return index < buffer->nr_rings ? &buffer->rings[index] : &buffer->own;
}

static inline struct sink *buffer_sink(const struct buffer *buffer)
{
	return buffer->classes.trace->sink;
}

/* No event that reaches the rings after this call has ended can rightly have an earlier time. */
static inline uint64_t buffer_settled_ticks(const struct buffer *buffer)
{
	/* Pairs with the release in pump_round(), or we could miss records from before then. */
	uint64_t ticks = load_acquire(&buffer->settled_ticks);

	return ticks ? ticks : clock_ticks(buffer->config->clock_source);
}

/* No buffer has a higher id. */
extern uint64_t last_buffer_id;

/* For sources. */

void buffer_init(struct buffer *buffer, const struct buffer_ops *ops,
		 struct channel_config *config);
void buffer_rings_init(struct buffer *buffer, unsigned int nr_cpus, unsigned int nr_spares);

/* Where ring @index starts within the data of a channel in an arena. */
uint64_t layout_ring_offset(const struct weft_channel *layout, unsigned int index);

/* Makes the rings of a channel in an arena. Their data and control words are still to be set. */
void buffer_rings_lay_out(struct buffer *buffer, const struct weft_channel *layout);

/* For the buffer's users, who hold the control lock. */

/*
 * Lets writers in. Their events are for @trace, in streams whose names start with @stem. It waits
 * only if the buffer is the kernel's, or is inherited.
 */
int buffer_open(struct buffer *buffer, struct trace *trace, const char *stem, struct error *error);

/* It waits. Shuts writers out for good, and writes what is left. The counts are then final. */
void buffer_finish(struct buffer *buffer);

/* The last user frees the buffer, which must by then be finished if it was ever open. */
struct buffer *buffer_get(struct buffer *buffer);
void buffer_put(struct buffer *buffer);

/*
 * It waits. Forgets all that the buffer has recorded or lost so far, in its rings and in its sink,
 * and adds the counts of that to @cleared.
 */
void buffer_clear(struct buffer *buffer, struct counts *cleared);

/* Adds what was recorded and lost so far to @counts. Any thread may call it. */
void buffer_count(const struct buffer *buffer, struct counts *counts);

#endif
