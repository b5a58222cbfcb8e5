// SPDX-License-Identifier: MIT
/*
 * The shared library is never unloaded, so it is linked without the compiler's start files, which
 * only prepare for that. glibc's pthread_atfork() still wants their handle.
 */

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__dso_handle __attribute__((weak));
