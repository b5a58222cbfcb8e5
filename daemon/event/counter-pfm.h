/* SPDX-License-Identifier: MIT */
/* The CPU's own names for its events: from libpfm4, or in a board's build from the kernel. */
#ifndef WEFTD_EVENT_COUNTER_PFM_H
#define WEFTD_EVENT_COUNTER_PFM_H

#include <uapi/counter.h>

/* Returns NULL on success, or the reason why the name cannot be used. */
const char *pfm_name_resolve(const char *name, struct weft_counter *counter);

void pfm_names_for_each(void (*visit)(const char *name, void *arg), void *arg);

#endif
