/* SPDX-License-Identifier: MIT */
/* Rotation moves what a session has written into an archive, as a trace that stands alone. */
#ifndef WEFTD_SESSION_ROTATION_H
#define WEFTD_SESSION_ROTATION_H

#include "daemon/session/session.h"

/* Fails unless the session is of a kind that can rotate. */
int rotation_check(const struct session *session, struct error *error);

/* Returns when the session's schedule next asks for a rotation, or NEVER. */
uint64_t rotation_due_ns(const struct session *session);

/* The rest of these wait, and the caller has the session's turn. */

/* Returns the archive's path, which the caller frees, or NULL. */
char *rotation_run(struct session *session, struct error *error);

/* Rotates if the schedule asks for that now. A failure becomes a note. */
void rotation_run_if_due(struct session *session);

/* Archives the last chunk of a finished session that has rotated before. */
void rotation_finish(struct session *session);

/*
 * If the last daemon was killed during a rotation, these finish it: the first before the session's
 * buffers are opened, and the second afterwards.
 */
void rotation_resume_files(struct session *session);
void rotation_resume_chunk(struct session *session);

#endif
