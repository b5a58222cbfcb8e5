/* SPDX-License-Identifier: MIT */
/*
 * The threads that run a buffer's consumer. Each buffer has its own, so a slow disk or a hostile
 * program holds up no other session and no other user.
 */
#ifndef WEFTD_DRAIN_THREADS_H
#define WEFTD_DRAIN_THREADS_H

#include "daemon/drain/buffer.h"

/* Starts the threads that are missing. If it fails, those that did start go on running. */
int drain_threads_start(struct buffer *buffer, struct error *error);

/* The caller does not hold the control lock. */
void drain_threads_stop(struct buffer *buffer);

#endif
