/* SPDX-License-Identifier: MIT */
/* The values of --call: finds their functions, and plants their entries. */
#ifndef WEFT_PLANT_CALLS_H
#define WEFT_PLANT_CALLS_H

#include "daemon/base/util.h"

/* Checks only the form of @text, which is [FILE:]FUNCTION[(KIND NAME, ...)]. */
int call_check(const char *text, struct error *error);

/* Adds the sites of all calls. It follows every other use of binaries_find(). */
int calls_add(const char *const *texts, size_t count, struct error *error);

#endif
