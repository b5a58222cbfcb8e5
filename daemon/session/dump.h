/* SPDX-License-Identifier: MIT */
/* Chooses what each channel of a session gets of the state of programs and of the machine. */
#ifndef WEFTD_SESSION_DUMP_H
#define WEFTD_SESSION_DUMP_H

#include "daemon/base/survey.h"
#include "daemon/session/session.h"

/* Both wait, and the caller has the session's turn. */

/* Gives a state dump to each channel whose rules want one, dated when they were last applied. */
void session_dump_state(struct session *session);

/* Does the same for the channels that have not had one. */
void session_dump_new_channels(struct session *session);

/* It waits. Finds the programs of all arenas. */
void programs_survey(struct survey *survey, enum survey_detail detail);

/* Whether the session's trackers let the process's events through. */
bool session_tracks(const struct session *session, const struct process_identity *identity);

#endif
