/* SPDX-License-Identifier: MIT */
/*
 * On x86, glibc has two versions of the functions of condition variables, whose objects differ in
 * layout. A call must reach the same version that made its object.
 */
#ifndef WEFT_COND_VERSIONS_H
#define WEFT_COND_VERSIONS_H

#include <features.h>

/* clang-format off */
#if defined(__GLIBC__) && defined(__x86_64__) && defined(__LP64__)
#define OLD_VERSION GLIBC_2.2.5
#elif defined(__GLIBC__) && defined(__i386__)
#define OLD_VERSION GLIBC_2.0
#endif

#define NEW_VERSION GLIBC_2.3.2
/* clang-format on */

#endif
