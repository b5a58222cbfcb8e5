/* SPDX-License-Identifier: MIT */
/* Hands a client a session's newest events, as one small trace after another in the run folder. */
#ifndef WEFTD_FOLLOW_H
#define WEFTD_FOLLOW_H

#include "daemon/session/session.h"

/* The session is about to go, and its followers get what is left. */
void followers_finish(const struct session *session);

/* The connection is about to go. */
void follower_forget(const struct rights *client);

#endif
