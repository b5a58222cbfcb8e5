/* SPDX-License-Identifier: MIT */
/*
 * The events that every snapshot and chunk repeats. They have a channel to themselves, where no
 * flood can overwrite them, and each of its buffers keeps a copy of what it has drained.
 */
#ifndef WEFTD_RETAINED_H
#define WEFTD_RETAINED_H

#include "daemon/drain/records.h"

#define MAX_RETAINED_BYTES (16 * MIB)

/* The buffer's rings are where a predecessor left them, if there was one. */
void retained_open(struct buffer *buffer);
void retained_close(struct buffer *buffer);

/* Keeps what the ring holds past its tail. Returns the head up to which, as ring_head() does. */
uint64_t retained_take(struct buffer *buffer, const struct ring *ring);

/* Keeps records that the daemon has made, with nanoseconds for ticks. */
void retained_add(struct buffer *buffer, const struct records *records);

/* Forgets the binaries of programs that have ended. */
void retained_sweep(struct buffer *buffer);

/* Writes all that is kept to a detached ring's stream, none of it dated before @earliest_ns. */
void retained_replay(struct buffer *buffer, struct ring *ring, uint64_t earliest_ns);

/* How many events of running programs had to be forgotten. */
uint64_t retained_nr_forgotten(const struct buffer *buffer);

#endif
