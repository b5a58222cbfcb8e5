/* SPDX-License-Identifier: MIT */
/*
 * The threads that empty a buffer's rings into its streams. Each buffer has its own, so a slow disk
 * or a hostile program holds up no other session and no other user.
 */
#ifndef WEFTD_DRAIN_H
#define WEFTD_DRAIN_H

#include "daemon/drain/records.h"

/* Starts the threads that are missing. If this fails, drain_stop() is still to be called. */
int drain_start(struct buffer *buffer, struct error *error);
void drain_stop(struct buffer *buffer);

/* Takes the lock of every ring, even from a thread that never runs out of work. */
void drain_hold(struct buffer *buffer);
void drain_release(struct buffer *buffer);

/* Pass over all that is in a ring, or all up to a mark. The caller holds its lock. */
void drain_skip(struct buffer *buffer, struct ring *ring);
void drain_skip_to(struct buffer *buffer, struct ring *ring, struct ring_mark mark);

/* Writes out, on the calling thread, every event and every loss up to now. */
void drain_flush(struct buffer *buffer);
void drain_flush_held(struct buffer *buffer);

/* Writes private records of sound sizes to a detached ring's stream. Their ticks are @source's. */
void drain_records(struct buffer *buffer, struct ring *ring, const struct records *records,
		   enum weft_clock_source source);

/* Gives the ring's stream the losses that it has yet to report, dated @ns. */
void drain_losses(struct buffer *buffer, struct ring *ring, uint64_t ns);

/* Writes records that the daemon has made, with nanoseconds for ticks. For the main thread. */
void drain_inject(struct buffer *buffer, const uint8_t *records, uint32_t size_bytes);

#endif
