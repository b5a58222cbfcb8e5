/* SPDX-License-Identifier: MIT */
/* Chooses the slow spans to keep, and has their surroundings stored before the backlog drops them.
 */
#ifndef WEFT_SIEVE_CHOICE_H
#define WEFT_SIEVE_CHOICE_H

#include "tools/sieve/backlog.h"
#include "tools/sieve/sieve.h"
#include "tools/sieve/tally.h"

void choice_init(const struct sieve_config *config);

/* Takes a slow span, before it is tallied. If it @is_open, it has no end in the recording. */
void choice_offer(struct tally *tally, struct interval time, bool is_open);

/* A span that was cut has turned out not to be slow. */
void choice_withdraw(const struct tally *tally, uint64_t begin_ns);

/*
 * Stores what is due, drops old packets, and gives up the pieces that nothing wants. Returns
 * whether the pieces have changed. If @is_last, no event follows.
 */
bool choice_advance(bool is_last);

/* Whether a slow span has ended and is stored. */
bool choice_has_kept(void);

/* Returns the "slowest" of KEPT_FILE. */
json_t *choice_describe(void);

#endif
