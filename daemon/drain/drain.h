/* SPDX-License-Identifier: MIT */
/*
 * Draining: the consumer that empties a buffer's rings into its sink, and the operations on all
 * of a buffer's rings. A ring's lock may be held while the sink is slow, so a thread that holds the
 * control lock must never ask for one.
 */
#ifndef WEFTD_DRAIN_DRAIN_H
#define WEFTD_DRAIN_DRAIN_H

#include "daemon/drain/buffer.h"

/* This consumer leaves the records in the rings, for snapshots and followers to copy. */
extern const struct consumer idle_consumer;

extern const struct consumer drain_consumer;

/* These are its operations, for consumers that do the same and more. */
uint64_t drain_serve(struct buffer *buffer, const struct round *round);
void drain_all(struct buffer *buffer);

/* Whether one of the rings of a drain thread has filled enough to be worth a pass. */
bool buffer_needs_drain(const struct buffer *buffer, unsigned int thread);

/* Passes over all that is in a ring. The caller holds the ring's lock. */
void drain_skip(struct buffer *buffer, struct ring *ring);

/* Writes records that the daemon has made, with nanoseconds for ticks, to a detached ring. */
void drain_inject(struct buffer *buffer, struct ring *to, const void *records, uint32_t size_bytes);

/* The rest of these wait. */

/* Has the source bring all that has happened so far into the rings. */
void drain_sync(struct buffer *buffer);

/* Has the source note events that it may be missing. */
void drain_review(struct buffer *buffer);

/* Takes the lock of every ring, even from a thread that never runs out of work. */
void drain_hold(struct buffer *buffer);
void drain_release(struct buffer *buffer);

/* Has the consumer take, on the calling thread, every event and every loss up to now. */
void drain_flush(struct buffer *buffer);
void drain_flush_held(struct buffer *buffer);

/*
 * As drain_flush(), but it also checks the files of all the buffer's streams, and leaves no packet
 * in an open segment. The caller has the session's turn.
 */
void drain_complete(struct buffer *buffer);

#endif
