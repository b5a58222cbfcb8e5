/* SPDX-License-Identifier: MIT */
/* Explains the values of counters that writers have marked as unread. */
#ifndef WEFTD_DRAIN_COUNTER_TROUBLES_H
#define WEFTD_DRAIN_COUNTER_TROUBLES_H

#include "daemon/drain/buffer.h"

/* Adds a note to the open buffer's session for each kind of trouble that its writers have had. */
void counter_troubles_note(const struct buffer *buffer);

#endif
