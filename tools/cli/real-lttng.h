/* SPDX-License-Identifier: MIT */
/* Finds programs whose events go to the real LTTng, and so never reach Weft. */
#ifndef WEFT_REAL_LTTNG_H
#define WEFT_REAL_LTTNG_H

#include "daemon/base/wire.h"

#define REAL_LTTNG_CURE "Rebuild with PREFIX/lib/weft/lttng/lib/pkgconfig first on PKG_CONFIG_PATH."

/* Looks at the file of @command, or if that is NULL at running programs. Returns their names. */
json_t *real_lttng_find(const char *command);

/* Says so, and returns true, if there are any. */
bool real_lttng_warn(const char *command);

#endif
