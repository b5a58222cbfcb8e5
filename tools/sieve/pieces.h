/* SPDX-License-Identifier: MIT */
/*
 * A piece is all the events of some time, on the disk. It has a file of its own for each stream,
 * so it can be removed at once. No two pieces overlap.
 */
#ifndef WEFT_SIEVE_PIECES_H
#define WEFT_SIEVE_PIECES_H

#include <jansson.h>

#include "tools/sieve/backlog.h"

/*
 * Stores what the backlog has of that time, and no piece does. A new piece has about @piece_bytes
 * at most. Returns whether there is any.
 */
bool pieces_cover(struct interval interval, uint64_t piece_bytes);

/* Whether they have all of that time. */
bool pieces_have(struct interval interval);

/* About how many bytes they hold of that time. */
uint64_t pieces_bytes(struct interval interval);

/* About how many bytes of that time are stored or held. */
uint64_t interval_bytes(struct interval interval);

/* These move one end of the interval inwards, until it has about @most_bytes at most. */
uint64_t interval_fit_from(struct interval interval, uint64_t most_bytes);
uint64_t interval_fit_to(struct interval interval, uint64_t most_bytes);

/* Returns the size of the pieces that overlap any of the intervals. */
uint64_t pieces_weigh(const struct interval *wanted, size_t count);

/*
 * Gives up the pieces that overlap none of the intervals, and returns whether there were any.
 * pieces_sweep() removes their files, once no reader is told of them.
 */
bool pieces_select(const struct interval *wanted, size_t count);
void pieces_sweep(void);

/* Returns the "stretches" of KEPT_FILE. */
json_t *pieces_describe(void);

void pieces_compress(void);

#endif
