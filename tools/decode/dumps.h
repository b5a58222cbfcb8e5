/* SPDX-License-Identifier: MIT */
/* Each snapshot of a session has a state dump. This finds the events that an earlier one had. */
#ifndef WEFT_DECODE_DUMPS_H
#define WEFT_DECODE_DUMPS_H

#include "tools/decode/layout.h"

/* Returns a digest of the event's name, contexts and fields. */
uint64_t event_digest(const struct event_layout *layout, const uint8_t *bytes);

/* Returns the table that the dumps of one buffer share. */
GHashTable *dumps_new(void);

/* Takes each event of each @dump. One that a dump has twice counts twice. */
bool dump_is_repeat(GHashTable *dumps, const void *dump, const struct event_layout *layout,
		    const uint8_t *bytes);

#endif
