/* SPDX-License-Identifier: MIT */
/* Counter contexts: a name is accepted only once its counter has been opened and read here. */
#ifndef WEFTD_COUNTER_H
#define WEFTD_COUNTER_H

#include <jansson.h>

#include "daemon/event/context.h"
#include "daemon/base/util.h"

/* Adds the counter @name, for which context_is_counter() holds. */
int counters_add(struct contexts *contexts, const char *name, enum domain domain,
		 struct error *error);

/* Fails unless the CPU can count all of them at once. */
int counters_prove(const struct contexts *contexts, enum domain domain, struct error *error);

/* Appends the names that counters_add() would accept. */
void counters_list(enum domain domain, json_t *names);

#endif
