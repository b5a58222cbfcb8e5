/* SPDX-License-Identifier: MIT */
/* How a lasting daemon leaves whoever started it, and tells them that it is ready. */
#ifndef WEFTD_STARTUP_H
#define WEFTD_STARTUP_H

#include "daemon/base/util.h"

struct startup {
	bool detach;
	bool silent; /* once it is ready */
	bool signal_parent;
	const char *pid_path;

	pid_t parent;
	int ready_fd;
	char *written[2]; /* the pid files */
};

/* If it detaches, the first process stays in here, and exits when the second is ready or gone. */
int startup_begin(struct startup *startup, struct error *error);
int startup_finish(struct startup *startup, struct error *error);
void startup_undo(struct startup *startup);

#endif
