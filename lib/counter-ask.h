/* SPDX-License-Identifier: MIT */
/* Asking root's daemon for a counter that the kernel denies this thread. */
#ifndef WEFT_COUNTER_ASK_H
#define WEFT_COUNTER_ASK_H

#include <uapi/counter.h>

#include "lib/shared/sys.h"

/* Returns a descriptor or -1, within a second. Safe in a probe, but for errno. */
HIDDEN COLD int weft_counter_ask(const struct weft_counter *counter);

#endif
