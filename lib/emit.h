/* SPDX-License-Identifier: MIT */
/* What an enabled probe calls, through the pointer in its struct weft_event. */
#ifndef WEFT_EMIT_H
#define WEFT_EMIT_H

#include <weft/probe.h>

#include "lib/shared/sys.h"

typedef void weft_emit_fn(const struct weft_event *event, void *scalars, struct weft_part *parts,
			  const void *ip);

weft_emit_fn weft_emit_scalars; /* for an event with no parts */
weft_emit_fn weft_emit_parts;

/*
 * For an event that the registry does not describe. Its @id is a mask of the slots that did not
 * want it, and its two sizes are each side's generation of the rules at that time.
 */
COLD weft_emit_fn weft_emit_unregistered;

/* Does what a thread's first event in a process must do first. Keeps errno. */
HIDDEN void weft_thread_introduce(void);

#endif
