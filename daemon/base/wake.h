/* SPDX-License-Identifier: MIT */
/* Wakes the main thread, which then looks at what has become due. */
#ifndef WEFTD_BASE_WAKE_H
#define WEFTD_BASE_WAKE_H

/* Call it before any thread is started. */
void wake_init(void);

/* wake_main_thread() makes this descriptor readable, until it is reset. */
int wake_fd(void);
void wake_fd_reset(void);

/* Any thread may call this. */
void wake_main_thread(void);

#endif
