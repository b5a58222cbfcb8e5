/* SPDX-License-Identifier: MIT */
/* Reads the messages of one pipe into the backlog. */
#ifndef WEFT_SIEVE_INLET_H
#define WEFT_SIEVE_INLET_H

#include "daemon/ctf/pipe.h"
#include "tools/sieve/backlog.h"
#include "tools/sieve/sieve.h"

struct inlet {
	int fd; /* or -1 */
	uint64_t passed_ns; /* as PIPE_PASSED last gave it */

	/* The message that is coming. */
	struct pipe_head head;
	char name[512];
	struct held_packet *body; /* whatever its kind, it starts at the header */
	size_t done_bytes;
};

/* Reads at most the rest of one message. Returns false if the pipe had nothing. */
bool inlet_read(struct inlet *inlet, const struct sieve_config *config);

/* Forgets a message that has begun, and what the writer has promised. */
void inlet_reset(struct inlet *inlet);

#endif
