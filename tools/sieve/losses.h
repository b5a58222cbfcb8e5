/* SPDX-License-Identifier: MIT */
/*
 * The events that were lost before they came to the sieve, in kept time or not. Each stream's are
 * reported by a stream of empty packets, NAME_lost, so no piece depends on the ones before it.
 */
#ifndef WEFT_SIEVE_LOSSES_H
#define WEFT_SIEVE_LOSSES_H

#include "tools/sieve/backlog.h"

void losses_add(struct held_stream *stream, struct interval interval, uint64_t count);

/* Whether an event of one of the trace's spans may have been lost in that time. */
bool losses_touch(const struct held_trace *trace, struct interval interval);

/* Rewrites the streams whose losses have changed. */
void losses_store(void);

/* Writes the stream's losses of that time, and returns their number. */
uint64_t losses_write(const struct held_stream *stream, struct interval interval);

#endif
