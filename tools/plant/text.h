/* SPDX-License-Identifier: MIT */
/*
 * Strings are fetched as a fixed number of words. The kernel's own type "string" gives nothing of a
 * long string, and in many kernels a few long ones overrun a buffer.
 */
#ifndef WEFT_PLANT_TEXT_H
#define WEFT_PLANT_TEXT_H

#include "tools/observe/task.h"

#define MAX_TEXT_BYTES 512

/* How many words each of a site's strings gets. The first word lies before the string. */
unsigned int text_nr_words(unsigned int nr_texts);

/* Turns the words that were fetched around @address into @text, which it returns. */
const char *text_decode(const struct task *task, uint64_t address, const char *words,
			unsigned int nr_words, char text[MAX_TEXT_BYTES]);

#endif
