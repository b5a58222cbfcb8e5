/* SPDX-License-Identifier: MIT */
/*
 * The sieve is a thread of "weft record". It takes the packets of the daemon and of the observer
 * through pipes, times every span, and stores only the surroundings of the slow ones.
 * Documentation/internals/sieve.md explains it.
 */
#ifndef WEFT_SIEVE_SIEVE_H
#define WEFT_SIEVE_SIEVE_H

#include <jansson.h>

#include "daemon/base/util.h"

enum sieve_inlet {
	SIEVE_DAEMON,
	SIEVE_OBSERVER,
	NR_SIEVE_INLETS
};

struct sieve_config {
	const char *output; /* the recording's folder, which exists */
	int fds[NR_SIEVE_INLETS]; /* the pipes of daemon/ctf/pipe.h, which do not block; or -1 */
	uint64_t memory_bytes; /* for the latest packets */

	/* If this is 0, nothing is timed, and only sieve_snapshot() stores events. */
	uint64_t slower_than_ns;
	uint64_t keep_bytes;
	bool compress;

	/* The sieve's thread calls these. */
	void (*kept)(void); /* a slow span has ended, and is stored */
	void (*stuck)(const char *name, uint64_t open_ns); /* once, for a span that does not end */
};

int sieve_start(const struct sieve_config *config, struct error *error);

/* The daemon was killed, perhaps within a message. Call it before another one starts. */
void sieve_forget_daemon(void);

struct sieve_snapshot {
	const char *folder; /* which the daemon has written */
	int64_t begin_ns, end_ns; /* the dates of its window; the first moves on if it must */
	uint64_t nr_earlier; /* it grows by the observer's */
	uint64_t nr_events, nr_lost, written_bytes; /* that were added */
};

/* Adds the observer's trace to a snapshot. Returns a negative errno. */
int sieve_snapshot(struct sieve_snapshot *snapshot);

/* From now on, no writer is made to wait for the other. */
void sieve_halt(void);

/*
 * Call it once the writers have ended. Returns what KEPT_FILE holds, or NULL if nothing was timed.
 * Sets *@write_errno if anything could not be stored.
 */
json_t *sieve_stop(int *write_errno);

#endif
