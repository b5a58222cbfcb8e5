/* SPDX-License-Identifier: MIT */
#ifndef WEFT_REGISTER_H
#define WEFT_REGISTER_H

#include <weft/probe.h>

#include "lib/shared/sys.h"

/* As weft_register(), in a program that is attached. May change errno. */
HIDDEN void weft_event_register(struct weft_event *event, const struct weft_desc *desc,
				const struct weft_desc *const *enums);

#endif
