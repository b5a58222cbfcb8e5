/* SPDX-License-Identifier: MIT */
/* Takes over the sessions of a daemon that was killed, with their rings and their traces. */
#ifndef WEFTD_RESUME_H
#define WEFTD_RESUME_H

#include "daemon/arena/arena.h"
#include "daemon/session/channel.h"

/* Before any arena is opened: reads what the predecessor left, if there was one in this boot. */
void resume_begin(const char *rundir);

/* Once the arenas are open. */
void resume_finish(void);

/* Between those two, what programs record stays as the predecessor published it. */
bool resume_is_under_way(void);

/* Keeps the slots that are to be inherited from being retired, or given to another channel. */
void resume_reserve(struct arena *arena);

/* What the predecessor noted of the channel's buffer in @arena (NULL for the kernel); or NULL. */
const json_t *resume_find(const struct channel *channel, const struct arena *arena);

#endif
