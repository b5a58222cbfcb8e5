/* SPDX-License-Identifier: MIT */
/*
 * A trigger's condition, and the reading of its channel. That channel overwrites, so it never holds
 * up a program and always has the newest events.
 */
#ifndef WEFTD_WATCH_H
#define WEFTD_WATCH_H

#include "daemon/session/channel.h"

struct watch {
	struct inspector inspector;

	/* Fixed while the channel is open. */
	char *event; /* a glob: the event, or the one that begins a span */
	char *end; /* NULL unless it is a span */
	char *key; /* the field that pairs them; NULL for the thread */
	struct filter *filter; /* of the beginning */
	uint64_t limit_ns;

	/* Updated atomically. */
	uint64_t nr_fired;
	uint64_t nr_unseen; /* events that were overwritten or lost before they were looked at */
	uint64_t awaited; /* the number of the latest firing, while its span has not ended; or 0 */
};

void watch_init(struct watch *watch);

#endif
