/* SPDX-License-Identifier: MIT */
/*
 * Hands a client a session's newest events, as one small trace after another in the run folder.
 * Each such trace is a piece. All of these wait.
 */
#ifndef WEFTD_SESSION_FOLLOW_H
#define WEFTD_SESSION_FOLLOW_H

#include "daemon/session/session.h"

/* Takes the session's turn itself, as the next two do. Returns NULL if it fails. */
struct follower *follower_start(struct session *session, const struct rights *client,
				struct error *error);

/*
 * Removes the piece that the last call gave. Sets *@path to the next, for the caller to free, or to
 * NULL if there is none now. *@ended tells that there will be no more.
 */
int follower_next(struct follower *follower, char **path, bool *ended, struct error *error);

/* @follower may be NULL. */
void follower_destroy(struct follower *follower);

/* Gives the followers of a session that is ending all that is left. The caller has its turn. */
void followers_finish(struct session *session);

#endif
