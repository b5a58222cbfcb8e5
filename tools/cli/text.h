/* SPDX-License-Identifier: MIT */
/*
 * Prints text from a trace or a binary so that it cannot control the terminal. Valid UTF-8 passes,
 * except for control characters and those that reorder a line. All else is escaped as in C.
 */
#ifndef WEFT_TEXT_H
#define WEFT_TEXT_H

#include <stdio.h>

#define TEXT_ESCAPE_BYTES 5

/* Returns the length in bytes of the first character, or 0 if its first byte needs an escape. */
size_t text_plain_bytes(const unsigned char *text);

/* Fills @escape for a byte that is not NUL, and returns it. */
const char *text_escape_byte(char escape[TEXT_ESCAPE_BYTES], unsigned char byte);

/* Prints @text with those escapes, and returns how many characters it wrote. */
size_t text_print(FILE *out, const char *text);

/* As text_print(), but leaves quotes and backslashes alone. It is for weft's own messages. */
void text_print_message(FILE *out, const char *text);

/* As text_print(), in a string that the caller frees. */
char *text_escape(const char *text);

#endif
