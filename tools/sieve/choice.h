/* SPDX-License-Identifier: MIT */
/* Chooses the slow spans to keep, and has their surroundings stored before the backlog drops them.
 */
#ifndef WEFT_SIEVE_CHOICE_H
#define WEFT_SIEVE_CHOICE_H

#include "tools/sieve/sieve.h"

/* It also sets up timing.h. @tell_readers stores KEPT_FILE, and then calls pieces_sweep(). */
void choice_init(const struct sieve_config *config, void (*tell_readers)(void));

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
