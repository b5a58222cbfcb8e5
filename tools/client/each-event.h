/* SPDX-License-Identifier: MIT */
/* Reads the reply to "events" one event at a time, since all of it may not fit in memory. */
#ifndef WEFT_EACH_EVENT_H
#define WEFT_EACH_EVENT_H

#include "daemon/base/wire.h"

struct event_visitor {
	void (*visit)(const json_t *event, void *arg);
	void *arg;
};

/* As wire_receive(), but the reply that it returns lacks the events, which the visitor has had. */
json_t *events_receive(FILE *in, const struct event_visitor *visitor);

#endif
