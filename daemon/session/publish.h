/* SPDX-License-Identifier: MIT */
/* Makes programs and the kernel record what the sessions ask for. */
#ifndef WEFTD_SESSION_PUBLISH_H
#define WEFTD_SESSION_PUBLISH_H

#include "daemon/arena/arena.h"
#include "daemon/session/channel.h"

/* While a new daemon rebuilds the sessions, programs keep the rules that the last one published. */
extern bool sessions_are_being_rebuilt;

/*
 * It waits, and needs the turn. Puts the session's rules into effect, as far as that is possible.
 */
int session_apply(struct session *session, struct error *error);

/* Keeps the daemon's mark in place, and extends the sessions to the arenas that are new. */
void sessions_update_arenas(void);

/* Tells running programs that a session would like to have their state again. */
void sessions_ask_for_state(void);

/* Gives an arena's programs the rules of all sessions, and ends their wait for those. */
void sessions_publish(struct arena *arena);

/* Extends every session to a new arena, even a session that is busy. */
void sessions_adopt(struct arena *arena);

/* Marks every buffer in the arena as abandoned. Each session finishes its own, as a chore. */
void sessions_forget(struct arena *arena);

/* Notes a gap for a program of @uid that has gone without an arena for @age_ns. */
void sessions_note_unattached(uid_t uid, uint64_t age_ns);

#endif
