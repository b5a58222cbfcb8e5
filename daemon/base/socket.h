/* SPDX-License-Identifier: MIT */
/* Closing the socket of an untrusted peer, on a thread that all users share. */
#ifndef WEFTD_BASE_SOCKET_H
#define WEFTD_BASE_SOCKET_H

/* Blocks the signal that socket_close_promptly() uses. Call it before any thread is started. */
void socket_close_init(void);

/*
 * A peer can leave descriptors in the socket's queue, among them TCP sockets with SO_LINGER, and a
 * plain close() would then wait for as long as the peer likes.
 */
void socket_close_promptly(int fd);

#endif
