/* SPDX-License-Identifier: MIT */
/* Makes traces from the rings in an arena, which may be a damaged copy from another machine. */
#ifndef WEFTD_DRAIN_SALVAGE_H
#define WEFTD_DRAIN_SALVAGE_H

#include "daemon/base/output.h"
#include "daemon/base/wire.h"

struct salvage {
	char *folder; /* if NULL, a name is made from the date */
	bool only_unwritten;
	json_t *gaps; /* NULL, or an array to which salvage_finish() adds the gaps that it stores */

	unsigned int nr_arenas;
	unsigned int nr_channels;
	uint64_t nr_events;
	uint64_t nr_lost;
	struct salvaged_trace *traces;
};

/*
 * Each session gets a folder of its own. If @owner is another user, the events are filed under that
 * user, whatever the arena says.
 */
int salvage_arena(struct salvage *salvage, int fd, uid_t owner, struct error *error);

/* Syncs the traces and frees them. Returns a negative errno. */
int salvage_finish(struct salvage *salvage);

#endif
