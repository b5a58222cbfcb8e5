/* SPDX-License-Identifier: MIT */
/* A program's list of its own binaries, kept so that a probe can dump it without the loader. */
#ifndef WEFT_BINARIES_H
#define WEFT_BINARIES_H

#include "lib/shared/sys.h"

/* For constructors: dumps the list at first, and later what has been loaded and unloaded. */
HIDDEN void weft_binaries_update(void);

/* For probes: dumps it if this process is a child that has not. Both may change errno. */
HIDDEN void weft_binaries_dump_once(void);

/* For the slow path of probes: vouches for the list once a channel takes events again after a loss.
 */
HIDDEN void weft_binaries_note_write(unsigned int slot, bool was_recorded);

#endif
