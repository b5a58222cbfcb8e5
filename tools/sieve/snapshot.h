/* SPDX-License-Identifier: MIT */
/* Adds the backlog to one of the daemon's snapshots. */
#ifndef WEFT_SIEVE_SNAPSHOT_H
#define WEFT_SIEVE_SNAPSHOT_H

#include "tools/sieve/backlog.h"
#include "tools/sieve/sieve.h"

/* Drops the oldest packets, until the backlog has @most_bytes at most. */
void snapshot_trim(uint64_t most_bytes);

/* See sieve_snapshot(). */
int snapshot_add(struct sieve_snapshot *snapshot, bool compress);

#endif
