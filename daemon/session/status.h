/* SPDX-License-Identifier: MIT */
/* A session's state and counts, as JSON. */
#ifndef WEFTD_SESSION_STATUS_H
#define WEFTD_SESSION_STATUS_H

#include "daemon/base/wire.h"
#include "daemon/session/session.h"

json_t *session_status(struct session *session);

/* These are parts of a status. A rule's status is its JSON, and what it matches. */
json_t *rule_json(const struct rule *rule);
json_t *rule_status(const struct channel *channel, const struct rule *rule);
json_t *contexts_json(const struct contexts *contexts);
json_t *trackers_json(struct session *session);

#endif
