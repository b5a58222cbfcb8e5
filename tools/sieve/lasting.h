/* SPDX-License-Identifier: MIT */
/* Stores the events that any later one may need, such as maps of binaries, as soon as they come. */
#ifndef WEFT_SIEVE_LASTING_H
#define WEFT_SIEVE_LASTING_H

#include "tools/sieve/backlog.h"

/* From this time on they are kept only where other events are, since there were too many; or 0. */
extern uint64_t lasting_until_ns;

/* @packet is not among the stream's yet. Those of the rings take at most @most_bytes in all. */
void lasting_take(struct held_stream *stream, struct held_packet *packet, uint64_t most_bytes);

#endif
