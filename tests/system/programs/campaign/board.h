/* SPDX-License-Identifier: MIT */
/* The memory through which the campaign steers its writers, and the tripwire in the daemon. */
#ifndef CAMPAIGN_BOARD_H
#define CAMPAIGN_BOARD_H

#include <stdint.h>

#define MAX_QUOTA 4096

/* With each event, a writer calls getpriority(CALL_BASE + its index, the event's number). */
#define CALL_BASE 1000

struct writer {
	/* The campaign's. */
	uint32_t makes_calls;
	uint32_t quota; /* emit up to here; a futex */
	uint32_t signal_number; /* if not 0, take this signal in the next burst... */
	uint32_t delay_ns; /* ...after this long */

	/* The writer's. */
	int32_t pid; /* once it runs */
	uint32_t nr_begun;
	uint32_t nr_finished;
	uint64_t begun_ns[MAX_QUOTA]; /* each event's, by CLOCK_MONOTONIC */
	uint64_t finished_ns[MAX_QUOTA];
};

enum trip {
	TRIP_BEFORE,
	TRIP_AFTER,
	TRIP_INSIDE, /* a write; any other call is not made */
	TRIP_INSIDE_PACKET, /* and count no other call */
	TRIP_BEFORE_RENAME, /* likewise */
};

/* The daemon is killed at a call that changes a file. */
struct tripwire {
	int32_t countdown; /* of such calls; 0 when it is not set */
	uint32_t trip;
	uint32_t nr_trips;
	int32_t victim; /* the pid of the latest */
};

#endif
