/* SPDX-License-Identifier: MIT */
/*
 * Text from a trace or a binary stays text on a terminal. Valid UTF-8 passes, less the characters
 * that control a terminal or reorder a line. Those, and all other bytes, are escaped as in C.
 */
#ifndef WEFT_TEXT_H
#define WEFT_TEXT_H

#include <stdio.h>

/* Returns how many characters it wrote. */
size_t text_print(FILE *out, const char *text);

/* For a message of our own, whose quotes and backslashes stay as they are. */
void text_print_message(FILE *out, const char *text);

/* As text_print(), in a string that the caller frees. */
char *text_escape(const char *text);

#endif
