/* SPDX-License-Identifier: MIT */
/* A channel's counters while it records: handing them to writers, and hearing of their trouble. */
#ifndef WEFTD_COUNTER_CHANNEL_H
#define WEFTD_COUNTER_CHANNEL_H

#include "daemon/session/session.h"

/* Before the slot is published. counters_withdraw() undoes it, and may come without it. */
int counters_publish(struct slot *slot, const struct contexts *contexts, struct error *error);
void counters_withdraw(const struct slot *slot);

/* For the descriptor of a channel in the module. */
int counters_install(int fd, const struct contexts *contexts, struct error *error);

/* Adds a note to the session for each counter that has values which could not be read. */
void counters_review(struct session *session);

#endif
