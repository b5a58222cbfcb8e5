/* SPDX-License-Identifier: MIT */
/*
 * The locked pid file and the socket, which make a daemon the only one for its user and instance.
 */
#ifndef WEFTD_CONTROL_LISTENER_H
#define WEFTD_CONTROL_LISTENER_H

#include "daemon/base/util.h"

/* Fails, with the code "running", if another daemon holds the pid file. */
int listener_claim(const char *rundir, struct error *error);

/* Returns the socket. Root's socket is open to @group too, if that group exists. */
int listener_open(const char *group, struct error *error);

/*
 * Returns false once the pid file is gone. No client would then find this daemon, and another
 * daemon could start.
 */
bool listener_is_reachable(void);
void listener_close(void);

#endif
