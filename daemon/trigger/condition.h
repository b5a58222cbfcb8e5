/* SPDX-License-Identifier: MIT */
/*
 * A trigger's condition, and the consumer that tests it. The condition's channel overwrites, so it
 * never holds up a program and always has the newest events.
 */
#ifndef WEFTD_TRIGGER_CONDITION_H
#define WEFTD_TRIGGER_CONDITION_H

#include "daemon/drain/buffer.h"
#include "daemon/event/filter.h"

struct condition {
	struct consumer consumer;

	/* These members are fixed while the channel is open. */
	char *event; /* a glob for the event, or for the event that begins a span */
	char *end; /* NULL unless the condition is about a span */
	char *key; /* the field that pairs the two events; if NULL, their identity or thread does */
	struct filter *filter; /* applies to @event, not to @end */
	uint64_t limit_ns;

	/* These members are updated atomically. */
	uint64_t nr_fired;
	uint32_t doorbell; /* a futex, which changes after each firing or miss */
	uint64_t nr_unseen; /* events that were overwritten or lost before they were looked at */
	uint64_t nr_forgotten; /* open spans that were given up before they had fired */
	uint64_t awaited; /* the number of the latest firing, while its span has not ended; or 0 */
};

void condition_init(struct condition *condition);

/* Wakes whoever waits on the doorbell. */
void condition_ring(struct condition *condition);

#endif
