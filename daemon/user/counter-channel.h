/* SPDX-License-Identifier: MIT */
/* Hands a user channel's counters to the programs of one arena. */
#ifndef WEFTD_USER_COUNTER_CHANNEL_H
#define WEFTD_USER_COUNTER_CHANNEL_H

#include "daemon/arena/slot.h"
#include "daemon/event/context.h"

/* Call it before the slot is published. */
int counters_publish(struct slot *slot, const struct contexts *contexts, struct error *error);

/* Undoes counters_publish(), if that was called. */
void counters_withdraw(const struct slot *slot);

#endif
