/* SPDX-License-Identifier: MIT */
/* Makes traces from the rings in an arena, which may be a damaged copy from another machine. */
#ifndef WEFT_SALVAGE_H
#define WEFT_SALVAGE_H

#include "daemon/base/output.h"

struct salvage {
	char *folder; /* chosen by the date if it is NULL */
	bool only_unwritten;

	unsigned int nr_arenas;
	unsigned int nr_channels;
	uint64_t nr_events;
	uint64_t nr_lost;
	struct salvaged_trace *traces;
};

/*
 * Each session gets a folder of its own. The arena of an @owner who is another user is filed as
 * theirs, whatever it says.
 */
int salvage_arena(struct salvage *salvage, int fd, uid_t owner, struct error *error);
void salvage_finish(struct salvage *salvage);

#endif
