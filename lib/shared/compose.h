/* SPDX-License-Identifier: MIT */
/* Describes an event that takes its fields from an LTTng event class (uapi/event.h). */
#ifndef WEFT_COMPOSE_H
#define WEFT_COMPOSE_H

#include <string.h>

#include <uapi/event.h>

static inline const char *desc_name(const struct weft_desc *desc)
{
	return (const char *)(desc + 1);
}

static inline const char *desc_past_name(const struct weft_desc *desc)
{
	return strchr(desc_name(desc), '\0') + 1;
}

/* The names in @class_event and @class must end with a NUL, and @event needs room for both. */
static inline void desc_compose(struct weft_desc *event, const struct weft_desc *class_event,
				const struct weft_desc *class)
{
	const char *fields = desc_past_name(class);
	char *end = stpcpy((char *)(event + 1), desc_name(class_event)) + 1;

	end = mempcpy(end, fields, (size_t)((const char *)class + class->size_bytes - fields));
	*event = (struct weft_desc){
		.magic = WEFT_DESC_EVENT,
		.size_bytes = (__u32)(end - (char *)event),
		.nr_items = class->nr_items,
		.level = class_event->level,
	};
}

#endif
