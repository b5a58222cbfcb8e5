/* SPDX-License-Identifier: MIT */
/* Translates the name of a counter into the numbers that the kernel knows it by. */
#ifndef WEFTD_EVENT_COUNTER_NAMES_H
#define WEFTD_EVENT_COUNTER_NAMES_H

#include <uapi/counter.h>

#include "daemon/base/util.h"

/*
 * Sets @counter to the perf counter called @name, which has no prefix. The counter has no flags
 * unless the name asks for some.
 */
int counter_name_resolve(const char *name, struct weft_counter *counter, struct error *error);

/* Visits the generic names. If @native is set, also visits the names of this machine's CPU. */
void counter_names_for_each(bool native, void (*visit)(const char *name, void *arg), void *arg);

#endif
