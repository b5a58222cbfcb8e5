/* SPDX-License-Identifier: MIT */
/* Takes over the sessions of a daemon that was killed, with their rings and their traces. */
#ifndef WEFTD_CONTROL_RESUME_H
#define WEFTD_CONTROL_RESUME_H

#include "daemon/arena/arena.h"
#include "daemon/base/wire.h"

/* Reads what the last daemon left, if it ran in this boot. Call it before any arena is opened. */
void resume_begin(const char *state_path);

/* Keeps the slots that are to be inherited from being retired, or given to another channel. */
void resume_reserve(struct arena *arena);

/*
 * Call it once the arenas are open. It rebuilds the sessions, and has a worker mend the files of
 * each. It waits for those only briefly, so a folder that does not answer holds up only its
 * session. A saved session is dropped if @is_wanted, which may be NULL, refuses it.
 */
void resume_finish(bool (*is_wanted)(const json_t *saved));

#endif
