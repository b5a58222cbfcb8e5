/* SPDX-License-Identifier: MIT */
/* The pattern matcher of rules and filters. */
#ifndef WEFT_GLOB_H
#define WEFT_GLOB_H

#include <stdbool.h>
#include <stddef.h>

#include "lib/shared/sys.h"

/* In @glob, "*" matches any text, and a backslash makes the next character an ordinary one. */
HIDDEN bool weft_glob_matches(const char *glob, size_t glob_bytes, const char *text,
			      size_t text_bytes);

#endif
