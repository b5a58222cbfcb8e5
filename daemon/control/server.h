/* SPDX-License-Identifier: MIT */
/*
 * The main thread's loop. It accepts clients, adopts new arenas and finds the chores that are due.
 * It leaves everything that may wait to workers.
 */
#ifndef WEFTD_CONTROL_SERVER_H
#define WEFTD_CONTROL_SERVER_H

#include "daemon/base/util.h"

struct server_config {
	int signal_fd; /* the loop ends when it becomes readable */
	int client_fd; /* or -1; if there is one, the loop ends once the daemon is not needed */
	int guest_fd; /* where a daemon with no socket file listens, or -1 */
};

/* The caller holds the control lock. Commands may still be running when this returns. */
void server_run(const struct server_config *config);

#endif
