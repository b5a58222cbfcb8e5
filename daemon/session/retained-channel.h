/* SPDX-License-Identifier: MIT */
/* A session's channel of retained events: when it is made, and what its rules take from others. */
#ifndef WEFTD_SESSION_RETAINED_CHANNEL_H
#define WEFTD_SESSION_RETAINED_CHANNEL_H

#include "daemon/session/channel.h"

/* Returns NULL if the session has no such channel. */
struct channel *retained_channel_find(const struct session *session);

/* Returns the channel, and makes it if the session has none. */
struct channel *retained_channel_get(struct session *session, struct error *error);

/* Makes the channel if the session needs the map of binaries. Call it before any is opened. */
void retained_channel_prepare(struct session *session);

/* Adds to @rule, of another channel, an exclusion for each retained name. */
void retained_channel_exclude(const struct channel *retaining, struct rule *rule);

#endif
