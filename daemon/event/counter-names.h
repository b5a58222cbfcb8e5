/* SPDX-License-Identifier: MIT */
/* From what users call a counter to what the kernel does. */
#ifndef WEFTD_COUNTER_NAMES_H
#define WEFTD_COUNTER_NAMES_H

#include <uapi/counter.h>

#include "daemon/base/util.h"

/* @name has no prefix. Sets @counter to a perf counter with no flags, unless the name has them. */
int counter_name_resolve(const char *name, struct weft_counter *counter, struct error *error);

/* Visits the names that any machine may have, and if @native, those of this machine's CPU too. */
void counter_names_for_each(bool native, void (*visit)(const char *name, void *arg), void *arg);

#endif
