/* SPDX-License-Identifier: MIT */
/* Each user has a current session for each home folder. A request with no name is about it. */
#ifndef WEFTD_SESSION_CURRENT_H
#define WEFTD_SESSION_CURRENT_H

#include "daemon/session/session.h"

/* @home may be NULL. */
struct session *current_get(uid_t uid, const char *home);
void current_set(uid_t uid, const char *home, struct session *session);

/* Makes @successor, which may be NULL, current wherever @session is. */
void current_replace(const struct session *session, struct session *successor);

/* Lists who has chosen the session, for the next daemon to restore. */
json_t *current_choices(const struct session *session);
void current_restore(struct session *session, const json_t *list);

#endif
