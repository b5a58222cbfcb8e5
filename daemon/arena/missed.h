/* SPDX-License-Identifier: MIT */
/*
 * The open gaps for programs whose arenas the daemon does not serve. They hold for every session.
 * Whoever notes such gaps looks again from time to time, in rounds, and notes those that remain.
 */
#ifndef WEFTD_ARENA_MISSED_H
#define WEFTD_ARENA_MISSED_H

#include "daemon/base/gaps.h"

/* The hook is told of each gap as it opens, and again once it has an end. */
extern void (*missed_hook)(const struct gap *gap);

/* @finder is any address that stands for the caller. */
void missed_note(const void *finder, enum gap_cause cause, uid_t uid, uint64_t begin_ns,
		 const char *subject);

/* Ends a round: closes the finder's gaps that it has not noted since the last call. */
void missed_settle(const void *finder);

/* Closes all of the finder's gaps. */
void missed_end(const void *finder);

/* Returns the open gap at @index, or NULL after the last one. */
const struct gap *missed_gap(size_t index);

#endif
