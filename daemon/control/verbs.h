/* SPDX-License-Identifier: MIT */
/* All the verbs of the control protocol. */
#ifndef WEFTD_CONTROL_VERBS_H
#define WEFTD_CONTROL_VERBS_H

#include "daemon/control/request.h"

/* The list ends with NULL. */
extern const struct verb *const verb_tables[];

/*
 * It waits. Returns the reply, which has the member "error" if the request failed. *@follower is
 * the connection's, and NULL at first. *@events is set to a list that goes with the reply, or NULL.
 */
json_t *request_run(json_t *message, const struct rights *client, struct follower **follower,
		    struct event_list **events);

#endif
