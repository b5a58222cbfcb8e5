/* SPDX-License-Identifier: MIT */
/*
 * How far each ring of a buffer is drained and written, in a file that outlives the daemon. A
 * packet is written, then entered here, and only then does its tail move. So a new daemon that cuts
 * the streams back to the ledger finds all the rest still in the rings.
 */
#ifndef WEFTD_LEDGER_H
#define WEFTD_LEDGER_H

#include "daemon/drain/buffer.h"

/* Makes the buffer's ledger. For an inherited buffer it waits, and restores rings and streams. */
void ledger_open(struct buffer *buffer);
void ledger_remove(struct buffer *buffer);

/* Enters the ring's present state, in one step. The caller holds its lock. */
void ledger_commit(const struct buffer *buffer, const struct ring *ring);

/* Adds the counts of a buffer that is gone to @counts, and removes its ledger. */
void ledger_settle(uint64_t buffer_id, struct counts *counts);

#endif
