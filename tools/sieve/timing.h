/* SPDX-License-Identifier: MIT */
/* Pairs the backlog's events into spans, by the rules of tools/spans, and tallies them. */
#ifndef WEFT_SIEVE_TIMING_H
#define WEFT_SIEVE_TIMING_H

#include "tools/sieve/backlog.h"
#include "tools/sieve/tally.h"

struct timing_hooks {
	/* Takes a slow span, before it is tallied. If it @is_open, it has no end in the recording.
	 */
	void (*offer)(struct tally *tally, struct interval time, bool is_open);
	/* A span that was cut has turned out not to be slow. */
	void (*withdraw)(const struct tally *tally, uint64_t begin_ns);
};

void timing_init(uint64_t slower_than_ns, struct timing_hooks hooks);

/* Takes the events that have come before the backlog's passed time, in order. */
void timing_advance(void);

/* Returns the name of the oldest span whose events are to be held until it ends, or NULL. */
struct tally *timing_oldest(uint64_t *begin_ns);

/* That span has too many events to keep, and is no longer waited for. */
void timing_cut_oldest(void);

/* No event follows. */
void timing_finish(void);

#endif
