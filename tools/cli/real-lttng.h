/* SPDX-License-Identifier: MIT */
/* Finds programs whose events go to the real LTTng, and so never reach Weft. */
#ifndef WEFT_REAL_LTTNG_H
#define WEFT_REAL_LTTNG_H

#include "daemon/base/wire.h"

#define REAL_LTTNG_CURE "Rebuild with PREFIX/lib/weft/lttng/lib/pkgconfig first on PKG_CONFIG_PATH."

/*
 * Returns the names of the programs that use the real LTTng. It examines the file of @command, or
 * the running programs if @command is NULL.
 */
json_t *real_lttng_find(const char *command);

/* Prints a warning and returns true if real_lttng_find() finds a program. */
bool real_lttng_warn(const char *command);

#endif
