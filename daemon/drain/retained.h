/* SPDX-License-Identifier: MIT */
/*
 * The consumer of a session's retained events, which every snapshot and chunk repeats. These events
 * have a channel to themselves, where no flood can overwrite them. Each buffer of that channel is
 * drained like any other, and keeps a copy of its events.
 */
#ifndef WEFTD_DRAIN_RETAINED_H
#define WEFTD_DRAIN_RETAINED_H

#include "daemon/drain/buffer.h"

#define MAX_RETAINED_BYTES (16 * MIB)

extern const struct consumer retaining_consumer;

/* These two functions take only an open buffer that has the retaining consumer. */

/* It waits. Forgets the binaries of programs that have ended. */
void retained_sweep(struct buffer *buffer);

/* Whether events of running programs had to be forgotten. */
bool retained_has_forgotten(const struct buffer *buffer);

#endif
