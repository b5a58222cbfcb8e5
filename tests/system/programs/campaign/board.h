/* SPDX-License-Identifier: MIT */
/* The memory through which the campaign steers its writers, and the tripwire in the daemon. */
#ifndef CAMPAIGN_BOARD_H
#define CAMPAIGN_BOARD_H

#include <stdint.h>

struct writer {
	/* The campaign's. */
	uint32_t quota; /* emit up to here; a futex */
	uint32_t signal_number; /* if not 0, take this signal in the next burst... */
	uint32_t delay_ns; /* ...after this long */

	/* The writer's. */
	uint32_t ready;
	uint32_t nr_begun;
	uint32_t nr_finished;
};

enum trip {
	TRIP_BEFORE,
	TRIP_AFTER,
	TRIP_INSIDE, /* a write; any other call is not made */
	TRIP_INSIDE_PACKET, /* and count no other call */
};

/* The daemon is killed at a call that changes a file. */
struct tripwire {
	int32_t countdown; /* of such calls; 0 when it is not set */
	uint32_t trip;
	uint32_t nr_trips;
	int32_t victim; /* the pid of the latest */
};

#endif
