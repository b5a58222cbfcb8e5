/* SPDX-License-Identifier: MIT */
/*
 * Tells whether anything that the targets have started is still alive. /proc does not show that for
 * an orphan, such as a program that has called daemon(). A perf event that counts nothing does: new
 * threads and processes inherit it, and it hangs up when the last of them has ended.
 */
#ifndef WEFT_RECORD_OFFSPRING_H
#define WEFT_RECORD_OFFSPRING_H

#include <stdbool.h>

/* Marks the targets' threads, as far as the kernel allows that. */
void offspring_mark(void);

bool offspring_remains(void);

#endif
