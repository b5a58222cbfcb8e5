/* SPDX-License-Identifier: MIT */
/* What sessions make of the arenas that the daemon cannot serve, or is about to drop. */
#ifndef WEFTD_SESSION_COVERAGE_H
#define WEFTD_SESSION_COVERAGE_H

#include "daemon/arena/arena.h"
#include "daemon/session/session.h"

/* Opens or closes a gap of missed.h in each session that has a user channel. */
void sessions_note_gap(const struct gap *gap);

/* Gives a session the gaps of missed.h that are open. Call it for each new user channel. */
void session_note_open_gaps(struct session *session);

/*
 * It waits, if the session has a user channel, until the daemon knows of all running programs.
 * Returns whether some are out of its reach.
 */
bool session_await_strays(struct session *session);

/* Whether some buffer in the arena holds events that only a snapshot would write. */
bool sessions_hold_events(const struct arena *arena);

/* Keeps what the channel must still know of an abandoned buffer, which is about to go. */
void channel_note_departure(struct channel *channel, const struct buffer *buffer);

#endif
