/* SPDX-License-Identifier: MIT */
/* What babeltrace2 reads from traces. An event that no writer emitted so fails the round. */
#ifndef CAMPAIGN_FINDINGS_H
#define CAMPAIGN_FINDINGS_H

#include "round.h"

/* These count as users, where traces and gaps are concerned. */
#define KERNEL NR_USERS
#define ANY_USER (NR_USERS + 1)

struct gap {
	int user;
	int64_t begin_ns;
	int64_t end_ns;
};

struct findings {
	bool is_recording; /* its arena is its own, and is never ruined */
	bool seen[NR_WRITERS][MAX_QUOTA];
	bool seen_calls[NR_WRITERS][MAX_QUOTA];
	int user; /* of the trace in hand */
	uint32_t next[NR_WRITERS]; /* within the trace in hand */

	/* These two are of the writers' events alone. */
	uint64_t recorded[KERNEL + 1];
	uint64_t discarded[ANY_USER + 1];
	/* These two also count the map of binaries. */
	uint64_t nr_events;
	uint64_t nr_discarded;

	struct gap gaps[4096];
	size_t nr_gaps; /* with each copy of one */
	int64_t offset_ns;
};

/* Adds one chunk, snapshot or plain trace. */
void findings_read(struct findings *found, const char *folder);

/* Adds all that the relay has stored. */
void findings_read_relayed(struct findings *found);

/* Whether a stored gap covers event @n of that writer, or else its system call. */
bool findings_cover(const struct findings *found, int index, uint32_t n, bool call);

#endif
