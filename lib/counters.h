/* SPDX-License-Identifier: MIT */
/* The values of a channel's counter contexts, for the thread that fires an event. */
#ifndef WEFT_COUNTERS_H
#define WEFT_COUNTERS_H

#include <stdint.h>

#include "lib/shared/sys.h"

/* Stores the first @count, and tells the daemon of any that it could not read. Keeps errno. */
HIDDEN void weft_counters_read(unsigned int slot, uint32_t generation, uint64_t *values,
			       unsigned int count);

#endif
