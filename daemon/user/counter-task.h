/* SPDX-License-Identifier: MIT */
/* Opening a counter on behalf of a thread, for that thread and no other. */
#ifndef WEFTD_USER_COUNTER_TASK_H
#define WEFTD_USER_COUNTER_TASK_H

#include <sys/socket.h>

#include <uapi/counter.h>

/*
 * @peer is the kernel's word. @own_tid is only a claim, by which a thread of that process knows
 * itself. Returns a descriptor, or a negative number.
 */
int task_counter_open(const struct ucred *peer, pid_t own_tid, const struct weft_counter *counter);

#endif
