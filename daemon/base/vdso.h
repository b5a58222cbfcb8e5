/* SPDX-License-Identifier: MIT */
#ifndef WEFTD_VDSO_H
#define WEFTD_VDSO_H

#include <stdbool.h>

/* Whether clock_gettime() does without a system call. False too if that cannot be found out. */
bool vdso_reads_clock(void);

#endif
