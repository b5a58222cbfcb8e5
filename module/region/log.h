/* SPDX-License-Identifier: GPL-2.0 */
/* The live recording's log. Its callers hold the write-back's lock, or the kernel has panicked. */
#ifndef WEFT_REGION_LOG_H
#define WEFT_REGION_LOG_H

#include "../uapi/region.h"

void weft_log_open(struct weft_region_log *log, u64 recording, u32 interval_ms);

/* These come before and after each write-back. Unless @is_safe, no lock of the kernel's is used. */
void weft_log_begin_beat(bool is_safe);
void weft_log_end_beat(void);

/* @message is NULL unless the cause is a panic. */
void weft_log_ending(enum weft_ending_cause cause, const char *message);

/* Stores the text that the caller has put in @console. */
void weft_log_console(struct weft_region_console *console);

#endif
