/* SPDX-License-Identifier: MIT */
/* The handshake by which the first programs of a new arena wait until the daemon has found it. */
#ifndef WEFTD_ARENA_ADOPTION_H
#define WEFTD_ARENA_ADOPTION_H

#include "daemon/arena/arena.h"

/* Tells the first programs of new users whether to wait for root's daemon. */
void arenas_announce(bool recording);

/*
 * Lets the arena's programs stop waiting for root's daemon. Call it once the sessions are
 * published. Returns false if a program had already given up.
 */
bool arenas_admit(struct arena *arena);

#endif
