/* SPDX-License-Identifier: MIT */
/*
 * Starts, stops, clears and destroys a session. All of these wait, and the caller has the session's
 * turn.
 */
#ifndef WEFTD_SESSION_LIFECYCLE_H
#define WEFTD_SESSION_LIFECYCLE_H

#include "daemon/session/session.h"

/* Fails if the session is recording, or has nothing to record. */
int session_check_start(struct session *session, struct error *error);

/* Starts to record. The caller asks for the state dump, if it wants one. */
int session_start(struct session *session, struct error *error);

/* Does all that "weft start" asks for: the check, the start and the state dump. */
int session_start_and_dump(struct session *session, struct error *error);

/*
 * Fails if the session is not recording. Otherwise, when it returns, the sink has every event that
 * was committed, or it is counted as lost. Files are synced, or the sink has a write_errno.
 */
int session_stop(struct session *session, struct error *error);

int session_clear(struct session *session, struct error *error);

/* Dates the session's traces by the machine's present idea of the time. */
int session_redate(struct session *session, struct error *error);

/*
 * Stops the session for good, and waits for its snapshots. A probe that was under way at a stop can
 * no longer change the counts.
 */
void session_finish(struct session *session);

/* Finishes the session and removes it. The caller still has to end its turn. */
void session_destroy(struct session *session);

/* Destroys the sessions that are tied to a connection. It needs no turn. */
void sessions_destroy_tied(const void *tie);

/*
 * Destroys every session but those of triggers, all at once, so that a slow one delays no other. It
 * needs no turn, and it waits until every worker has ended.
 */
void sessions_destroy_all(void);

#endif
