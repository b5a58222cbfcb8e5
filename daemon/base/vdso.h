/* SPDX-License-Identifier: MIT */
#ifndef WEFTD_BASE_VDSO_H
#define WEFTD_BASE_VDSO_H

#include <stdbool.h>

/* Whether clock_gettime() works without a system call. Returns false if that is unknown. */
bool vdso_reads_clock(void);

#endif
