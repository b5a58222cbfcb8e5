/* SPDX-License-Identifier: MIT */
/* Wakes the main thread, which then looks at what has become due. */
#ifndef WEFTD_BASE_WAKE_H
#define WEFTD_BASE_WAKE_H

/* Returns a descriptor that wake_main_thread() makes readable. The main thread calls it first. */
int wake_fd_open(void);
void wake_fd_reset(void);

/* Any thread may call this. */
void wake_main_thread(void);

#endif
