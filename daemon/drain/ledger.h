/* SPDX-License-Identifier: MIT */
/*
 * The ledger records how far each ring of a buffer is drained and written, in a file that outlives
 * the daemon. A packet is written, then entered in the ledger, and only then does the ring's tail
 * move. So when the next daemon cuts the streams back to the ledger, all later events are still in
 * the rings.
 */
#ifndef WEFTD_DRAIN_LEDGER_H
#define WEFTD_DRAIN_LEDGER_H

#include "daemon/drain/buffer.h"

/* Makes the buffer's ledger. For an inherited buffer it waits, and restores rings and streams. */
void ledger_open(struct buffer *buffer);
void ledger_remove(struct buffer *buffer);

/* Enters the ring's present state, in one step. The caller holds the ring's lock. */
void ledger_commit(const struct buffer *buffer, const struct ring *ring);

/* Returns how many rings the ledger of that buffer has, or 0 if there is no such ledger. */
unsigned int ledger_nr_rings(uint64_t buffer_id);

#endif
