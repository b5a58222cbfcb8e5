/* SPDX-License-Identifier: MIT */
/*
 * Serves the connections of a socket that every user may reach. Each user has a queue, and a thread
 * for as long as that queue is not empty, so what one user does delays only that user.
 */
#ifndef WEFTD_USER_USER_QUEUE_H
#define WEFTD_USER_USER_QUEUE_H

/*
 * Takes over the connection @fd. Once it is readable, its user's thread passes it to @serve, and
 * then closes it. A connection that stays silent, or finds the queue full, is only closed.
 */
void user_queue_add(int fd, void (*serve)(int fd));

#endif
