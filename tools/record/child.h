/* SPDX-License-Identifier: MIT */
/* Runs the command of "weft record", passes signals on to it, and waits for all its descendants. */
#ifndef WEFT_CHILD_H
#define WEFT_CHILD_H

#include "daemon/base/util.h"

/* The statuses with which a shell reports that it could not start a command. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct child {
	const char *name;
	pid_t pid;
	int gate_fd;
	int own_signal; /* if not 0, this signal calls on_own_signal() and is not forwarded */
	void (*on_own_signal)(void *arg);
	FILE **watched; /* a connection on which nothing is expected, or NULL */
	bool (*on_hang_up)(void *arg); /* returns whether it has replaced that connection */
	void (*on_end)(pid_t pid); /* is called for each child, before it is reaped */
	void *arg;
	int ending_fd; /* child_wait() returns once this is readable; or -1 */
	bool was_cut_short; /* it did, and the command or a descendant still runs */
};

/* Opens /dev/null on each of descriptors 0 to 2 that is closed. The command finds them closed. */
void child_plug_descriptors(void);

/*
 * Forks, and returns in the new process, whose only children will be the command and its orphans.
 * The old process forwards signals to the new one, and exits with its status.
 */
void child_become_keeper(void);

/* Makes a process that waits for child_release() before it runs @argv. */
int child_prepare(struct child *child, char **argv, struct error *error);

/* Lets the command run. Returns 0 if it started, or else EXIT_CANNOT_RUN or EXIT_NOT_FOUND. */
int child_release(struct child *child, struct error *error);
void child_abandon(struct child *child);

/*
 * Returns the command's status as a shell would, once its descendants have ended too. If it
 * is cut short while the command runs, it returns 0.
 */
int child_wait(struct child *child);

/* Sends SIGTERM to the command and its descendants, after child_wait() was cut short. */
void child_terminate(struct child *child);

/* Waits for them after that. */
void child_await_end(struct child *child);

#endif
