/* SPDX-License-Identifier: MIT */
/* The handshake by which the first programs of a new arena wait until the daemon has found it. */
#ifndef WEFTD_ARENA_ADOPTION_H
#define WEFTD_ARENA_ADOPTION_H

#include "daemon/arena/arena.h"

/* Makes the daemon's mark, for which those programs look, or puts it back, or removes it. */
void adoption_announce(bool recording);

/* Tells waiting programs that the daemon is at work, so that they go on waiting. */
void adoption_progress(void);

/*
 * Lets the arena's programs stop waiting. Call it once the sessions are published. Returns whether
 * a program had gone on already, with no tallies.
 */
bool adoption_finish(struct arena *arena);

/*
 * Whether a killed daemon had begun to publish in the arena, and so may have taken the tallies of
 * programs that had given up waiting. Call it before this daemon publishes there.
 */
bool adoption_was_cut_short(const struct arena *arena);

/* Calls @visit once for each notice of a program that got no arena, with the notice's age. */
typedef void adoption_unattached_fn(uid_t uid, uint64_t age_ns);
void adoption_take_unattached(adoption_unattached_fn *visit);

#endif
