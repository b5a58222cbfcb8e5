/* SPDX-License-Identifier: MIT */
/*
 * The locked pid file and the socket, which make a daemon the only one for its user and instance.
 */
#ifndef WEFTD_CONTROL_LISTENER_H
#define WEFTD_CONTROL_LISTENER_H

#include "daemon/base/util.h"

/* Fails, with the code "running", if another daemon holds the pid file. */
int listener_claim(const char *rundir, struct error *error);

/* Makes the socket. Root's socket is open to @group too, if that group exists. */
int listener_open(const char *group, struct error *error);

/* Returns the socket, which a repair may replace, or -1 in a private daemon. */
int listener_fd(void);

/* Whether the pid file and the socket are both still in their places. */
bool listener_is_whole(void);

/* Makes them again. Fails, with the code "running", if another daemon has taken the pid file. */
int listener_restore(struct error *error);
void listener_close(void);

#endif
