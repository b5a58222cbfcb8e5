/* SPDX-License-Identifier: MIT */
/* Counter contexts. The daemon accepts a name only after it has opened and read that counter. */
#ifndef WEFTD_EVENT_COUNTER_H
#define WEFTD_EVENT_COUNTER_H

#include <jansson.h>

#include "daemon/event/context.h"
#include "daemon/base/util.h"

/* Adds the counter @name, for which context_is_counter() holds. */
int counters_add(struct contexts *contexts, const char *name, enum domain domain,
		 struct error *error);

/* Fails unless the CPU can run all the hardware counters of @contexts at once. */
int counters_prove(const struct contexts *contexts, enum domain domain, struct error *error);

/* Appends the names that counters_add() would accept. */
void counters_list(enum domain domain, json_t *names);

#endif
