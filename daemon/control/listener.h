/* SPDX-License-Identifier: MIT */
/* What makes a daemon the one of its user and instance: a locked pid file, and the socket. */
#ifndef WEFTD_LISTENER_H
#define WEFTD_LISTENER_H

#include "daemon/base/util.h"

/* Fails, with the code "running", if another daemon has the place. */
int listener_claim(const char *rundir, struct error *error);

/* Returns the socket. Root's is open to @group too, if there is such a group. */
int listener_open(const char *group, struct error *error);

/* False once the pid file is gone: no client would find this daemon, and another could start. */
bool listener_is_reachable(void);
void listener_close(void);

#endif
