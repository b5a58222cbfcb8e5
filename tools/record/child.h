/* SPDX-License-Identifier: MIT */
/* Runs the command of "weft record", passes signals on to it, and waits for all its descendants. */
#ifndef WEFT_CHILD_H
#define WEFT_CHILD_H

#include "daemon/base/util.h"

/* The shell's statuses. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct child {
	const char *name;
	pid_t pid;
	int gate_fd;
	int own_signal; /* if not 0, this one is not passed on, and leads to the call below */
	void (*on_own_signal)(void);
};

/* Opens whichever of descriptors 0 to 2 are closed, for us and not for the command. */
void child_plug_descriptors(void);

/*
 * Goes on in a new process, which has no children but the ones that it makes. The old one passes
 * signals on to it, and exits with its status.
 */
void child_become_keeper(void);

/* Makes a process that waits for child_release() before it runs @argv. */
int child_prepare(struct child *child, char **argv, struct error *error);

/* Returns 0 once the command runs, or else EXIT_CANNOT_RUN or EXIT_NOT_FOUND. */
int child_release(struct child *child, struct error *error);
void child_abandon(struct child *child);

/* Returns the command's status as a shell would, once its descendants have ended too. */
int child_wait(struct child *child);

#endif
