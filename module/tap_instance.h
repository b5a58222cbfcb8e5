/* SPDX-License-Identifier: GPL-2.0 */
/* The route from a trace event to its taps that leads through ftrace. The caller holds taps_lock.
 */
#ifndef WEFT_TAP_INSTANCE_H
#define WEFT_TAP_INSTANCE_H

#include "compat/compat.h"
#include "tapped.h"

#if WEFT_HAS_EVENT_EXPORTS && WEFT_HAS_TRACE_GET_EVENT_FILE

/* The instance exists from the first call to join until the last call to leave. */
int weft_instance_join(void);
void weft_instance_leave(void);

int weft_instance_switch(const struct weft_tapped *event, bool on);

/* Drops the records there. A reader would misread those of an event whose id is reused. */
void weft_instance_empty(void);

/* Whether the event is still enabled there, and the instance as the module left it. */
bool weft_instance_takes(const struct weft_tapped *event);

/* For a kprobe's counter, with no lock: whether this firing has been recorded already. */
bool weft_instance_took(const struct weft_tapped *event);

#else

#define weft_instance_join() (-ENOSYS)
#define weft_instance_leave() ((void)0)
#define weft_instance_empty() ((void)0)
#define weft_instance_takes(event) false
#define weft_instance_took(event) false

static inline int weft_instance_switch(const struct weft_tapped *event, bool on)
{
	return -ENOSYS;
}

#endif

#endif
