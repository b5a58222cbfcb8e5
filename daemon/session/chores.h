/* SPDX-License-Identifier: MIT */
/* What the main thread does with no client asking: scheduled rotations, and triggers' actions. */
#ifndef WEFTD_CHORES_H
#define WEFTD_CHORES_H

#include <stdint.h>

#define NEVER UINT64_MAX

/* Becomes readable when chores_run() has work. */
int chores_poll_fd(void);

/* For any thread. */
void chores_wake(void);

/* Does what is due. Returns the milliseconds until more is, or -1, as poll() takes them. */
int chores_run(void);

#endif
