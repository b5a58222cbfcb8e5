/* SPDX-License-Identifier: MIT */
/* Runs the observer beside the daemon's session, if the options ask for what only it can record. */
#ifndef WEFT_RECORD_OBSERVING_H
#define WEFT_RECORD_OBSERVING_H

#include "tools/record/record.h"

bool observing_is_wanted(void);

/* Fails at once if the observer is wanted and cannot work here. */
int observing_check(struct recording *recording);

/*
 * Follows recording_start(). @command is the program that the only process is about to run, or
 * NULL for processes that are running. After a failure, nothing of the observer is left.
 */
int observing_start(struct recording *recording, const pid_t *pids, size_t nr_pids,
		    const char *command);

/* Ends the observer's trace at this moment. It comes just before the session is stopped. */
void observing_halt(void);

/* Lets go of the processes, and adds the observer's counts to the session's @status, if any. */
void observing_finish(json_t *status);

/* Prints what the observer has to add to the summary. */
void observing_print(void);

/* Whether stacks were recorded, but the rights gave none of the kernel, and none of a sleep. */
bool observing_lacked_kernel(void);

#endif
