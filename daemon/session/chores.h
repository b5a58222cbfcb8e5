/* SPDX-License-Identifier: MIT */
/*
 * What sessions do with no client asking: scheduled rotations, and following CPUs, kernel modules
 * and arenas as they come and go. The main thread finds what is due, and a worker does it in the
 * session's turn.
 */
#ifndef WEFTD_SESSION_CHORES_H
#define WEFTD_SESSION_CHORES_H

#include "daemon/session/session.h"

/*
 * Has workers do what is due. Returns the milliseconds until more is, or -1, as poll() takes them.
 */
int chores_start(void);

/* Reads the kernel's news of CPUs and modules, and makes chores of it. */
void chores_add_hotplug(void);

/* Whether the session has yet to follow a CPU or a kernel module that has come or gone. */
bool chores_lag_hotplug(const struct session *session);

/* It waits, for a few seconds at most, until the session has followed all such changes so far. */
void chores_await_hotplug(struct session *session);

#endif
