/* SPDX-License-Identifier: MIT */
/* Pairs the backlog's events into spans, by the rules of tools/spans, and tallies them. */
#ifndef WEFT_SIEVE_TIMING_H
#define WEFT_SIEVE_TIMING_H

#include "tools/sieve/tally.h"

/* Takes the events that have come before the backlog's passed time, in order. */
void timing_advance(uint64_t slower_than_ns);

/* Returns the name of the oldest span whose events are to be held until it ends, or NULL. */
struct tally *timing_oldest(uint64_t *begin_ns);

/* That span has too many events to keep, and is no longer waited for. */
void timing_cut_oldest(void);

/* No event follows. */
void timing_finish(void);

#endif
