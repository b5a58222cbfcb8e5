/* SPDX-License-Identifier: MIT */
/*
 * A slow span may wait for a thread that fell asleep long before, in time that is left out. So a
 * stretch begins as a recording does: with each thread that the observer knows to be asleep.
 */
#ifndef WEFT_SIEVE_SLEEPERS_H
#define WEFT_SIEVE_SLEEPERS_H

#include "tools/sieve/backlog.h"

/* Notes what the stream's oldest packet says of its threads, before that is dropped. */
void sleepers_note(const struct held_stream *stream);

/* Puts weft_thread:found and weft_stack:waiting at @ns into streams of their own, until the next.
 */
void sleepers_lend(uint64_t ns);
void sleepers_take_back(void);

#endif
