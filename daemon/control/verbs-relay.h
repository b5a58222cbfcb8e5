/* SPDX-License-Identifier: MIT */
/* What the requests about a session do differently for one that goes to a relay. */
#ifndef WEFTD_RELAY_VERBS_H
#define WEFTD_RELAY_VERBS_H

#include "daemon/control/request.h"

/* Gives a new session the relay that "create" names, if any. Only a load does not wait for it. */
int relay_request_apply(struct request *request, struct session *session);

/* The reverse: puts the session's relay, if it has one, in the members of "create". */
void relay_request_save(json_t *create, const struct session *session);

/* Connects a session that a killed daemon has left. */
void relay_resume(struct session *session);

/* Fails if the session has a relay: it cannot be @done, such as "cleared". */
int relay_refuse(const struct session *session, const char *done, struct error *error);
int relay_refuse_redate(struct request *request);

#endif
