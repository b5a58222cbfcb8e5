/* SPDX-License-Identifier: MIT */
/* The CPU's own names for its events, from libpfm4. A board's build does not know these names. */
#ifndef WEFTD_EVENT_COUNTER_PFM_H
#define WEFTD_EVENT_COUNTER_PFM_H

#include <uapi/counter.h>

#ifdef WEFT_BOARD

static inline const char *pfm_name_resolve(const char *name, struct weft_counter *counter)
{
	return "this build has no libpfm4, which knows the CPU's own names";
}

static inline void pfm_names_for_each(void (*visit)(const char *name, void *arg), void *arg)
{
}

#else

/* Returns NULL on success, or the reason why the name cannot be used. */
const char *pfm_name_resolve(const char *name, struct weft_counter *counter);

void pfm_names_for_each(void (*visit)(const char *name, void *arg), void *arg);

#endif

#endif
