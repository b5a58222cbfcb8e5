/* SPDX-License-Identifier: GPL-2.0 */
/* The write-back of the live recording as a whole. */
#ifndef WEFT_REGION_WRITE_BACK_H
#define WEFT_REGION_WRITE_BACK_H

#include "progress.h"

/* These are called with the region's lock. */
void weft_write_back_open(struct weft_region_log *log, u64 recording, u32 interval_ms);
void weft_write_back_close(void);
void weft_write_back_add(struct weft_progress *progress);
void weft_write_back_remove(struct weft_progress *progress);

/* Does a bounded part of a write-back, in a timer. Returns whether more of it remains. */
bool weft_write_back_step(void);

/* Writes back all that is committed, and then stores the ending, unless @cause is 0. It may sleep.
 */
void weft_write_back_all(enum weft_ending_cause cause);

/*
 * The same for a kernel that is about to stop, in any context. Either pointer may be NULL. After a
 * panic has been stored, it stores only @console.
 */
void weft_write_back_last(enum weft_ending_cause cause, const char *message,
			  struct weft_region_console *console);

/* timers.c */
u32 weft_timers_interval_ms(void);
int weft_timers_start(void);
void weft_timers_stop(void);

/* ending.c */
void weft_endings_watch(void);
void weft_endings_unwatch(void);

#endif
