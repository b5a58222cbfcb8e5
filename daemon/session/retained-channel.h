/* SPDX-License-Identifier: MIT */
/* A session's channel of retained events: when it is made, and what its rules take from others. */
#ifndef WEFTD_RETENTION_H
#define WEFTD_RETENTION_H

#include "daemon/session/session.h"

/* NULL if the session has none. */
struct channel *retention_find(const struct session *session);

/* Makes it if need be. */
struct channel *retention_get(struct session *session, struct error *error);

/* Before a session's channels are opened: makes it if the session needs the map of binaries. */
void retention_prepare(struct session *session);

/* Adds to @rule, of another channel, an exclusion for each retained name. */
void retention_exclude(const struct channel *retaining, struct rule *rule);

#endif
