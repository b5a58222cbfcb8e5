/* SPDX-License-Identifier: MIT */
/* A recording's log: how it ended, and its clock. */
#ifndef WEFT_RECOVER_LOG_H
#define WEFT_RECOVER_LOG_H

#include "tools/recover/recording.h"

/* Sets the recording's @log and @ended. */
void log_read(struct recording *recording);

/*
 * Makes the daemon's clock convert the ticks of @source. Returns false if the log does not tell
 * how. The time of a tick before *@first_ticks is an estimate.
 */
bool log_set_clock(const struct log *log, enum weft_clock_source source, uint64_t *first_ticks);

/* Adds the event of the panic to the kernel's trace, after all others. */
void log_write_panic(struct recording *recording);

#endif
