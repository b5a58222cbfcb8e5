/* SPDX-License-Identifier: MIT */
/* Runs the sieve, for --slower-than, and for --flight with an observer. */
#ifndef WEFT_RECORD_SLOWER_H
#define WEFT_RECORD_SLOWER_H

#include "tools/record/record.h"

/* Starts the sieve if the options need it, and adds what it needs to the request "create". */
int slower_start(struct recording *recording, bool has_observer, json_t *create);

/* Returns a new descriptor of the pipe for the observer's packets, or 0 if they go to files. */
int slower_observer_fd(void);

/*
 * Returns a descriptor that becomes readable, and stays so, once a slow span and its surroundings
 * are stored. It may be called at any time after child_become_keeper(). Without --slower-than it
 * returns -1.
 */
int slower_kept_fd(void);

/* The daemon was killed. Call it before a successor starts. */
void slower_forget_daemon(void);

/* Adds the observer's events to a snapshot, and to the daemon's description of that. */
int slower_snapshot(json_t *snapshot, struct error *error);

/* The daemon and the observer are about to end, so neither may be made to wait for the other. */
void slower_halt(void);

/* Follows the end of both. Adds any failure to the session's @status, which may be NULL. */
void slower_finish(json_t *status);

/* Prints how many spans there were, and which were kept. */
void slower_print(void);

#endif
