/* SPDX-License-Identifier: MIT */
/* How a lasting daemon detaches from the process that started it, and reports that it is ready. */
#ifndef WEFTD_STARTUP_H
#define WEFTD_STARTUP_H

#include "daemon/base/util.h"

struct startup {
	const char *foreign_folder;
	bool while_needed; /* its first client is on standard input */
	bool detach;
	bool silent; /* the daemon prints nothing once it is ready */
	bool signal_parent;
	const char *pid_path;

	pid_t parent;
	int ready_fd;
	char *written[2]; /* the pid files */
};

/*
 * If the daemon detaches, the parent process never returns from this call. It exits when the child
 * is ready or has ended.
 */
int startup_begin(struct startup *startup, struct error *error);
int startup_finish(struct startup *startup, struct error *error);
void startup_undo(struct startup *startup);

#endif
