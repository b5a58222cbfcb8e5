/* SPDX-License-Identifier: MIT */
/*
 * A library's constructor may call into a binary whose own constructors have yet to run, and fire
 * its probes. So the library registers the events of all binaries as it starts.
 */
#ifndef WEFT_EARLY_H
#define WEFT_EARLY_H

#include "lib/shared/sys.h"

/* Only a constructor may call this: at any other time, a binary may be half relocated. */
HIDDEN COLD void weft_early_register(void);

#endif
