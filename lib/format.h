/* SPDX-License-Identifier: MIT */
/* printf's formatting, for probes: libc's may allocate, take locks and load conversion modules. */
#ifndef WEFT_FORMAT_H
#define WEFT_FORMAT_H

#include <stdarg.h>
#include <stddef.h>

#include "lib/shared/sys.h"

/*
 * Returns the length of the whole text, of which at most @size_bytes are stored, with no NUL.
 * "%n" stores nothing. From a conversion that it does not know, such as one with "$", the rest of
 * the format is copied as it is.
 */
HIDDEN size_t weft_format(char *buffer, size_t size_bytes, const char *format, va_list args);

#endif
