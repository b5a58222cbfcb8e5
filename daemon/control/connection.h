/* SPDX-License-Identifier: MIT */
/*
 * One client's connection. A worker reads its requests, runs them and sends the replies, so neither
 * a client that stalls nor a command that waits holds up another client.
 */
#ifndef WEFTD_CONTROL_CONNECTION_H
#define WEFTD_CONTROL_CONNECTION_H

#include <stdbool.h>

/* @needs_clients says whether the daemon would end if none were left. */
void connections_init(bool (*needs_clients)(void));

/* Takes over @fd. If there are too many connections, the oldest of some user is closed. */
void connection_add(int fd);

/*
 * Closes a connection to free its descriptor, which takes a moment. Returns false if there is none.
 */
bool connection_evict(void);

/* Whether the worker of any connection is still running. */
bool connections_remain(void);

/* Makes each connection end once its present command has. */
void connections_end(void);

#endif
