/* SPDX-License-Identifier: MIT */
#ifndef WEFT_PREPARE_H
#define WEFT_PREPARE_H

#include "lib/shared/sys.h"

/* The first call does as weft_prepare_thread(), if a real-time channel is there. */
HIDDEN void weft_prepare_at_start(void);

#endif
