/* SPDX-License-Identifier: MIT */
/* Encodes the fields of events. Their names are worked out once for each type of event. */
#ifndef WEFT_EXPORT_FIELDS_H
#define WEFT_EXPORT_FIELDS_H

#include "tools/export/perfetto.h"
#include "tools/read/maps.h"

/* The part that an event has in the kernel's state dump. */
enum dump_part {
	DUMP_NONE,
	DUMP_START,
	DUMP_ITEM,
	DUMP_END
};

/* What all events of one type have in common. */
struct shape {
	uint32_t name; /* interned */
	uint32_t call; /* the interned name of the system call, or 0 */
	enum dump_part dump_part;
	struct proto label; /* the name, as a generic ftrace event has it */
	struct shape_member {
		uint32_t name; /* interned */
		struct proto label;
	} members[]; /* in the order of a member_walk */
};

struct fields {
	struct perfetto *perfetto;
	const struct maps *maps;
	GHashTable *labels;
	struct proto encoded;
	GString *text;

	struct memo text_ids; /* of recent addresses, by address and symbol */
	size_t last_text_id;
};

static inline bool meaning_is_call(enum meaning meaning)
{
	return meaning == MEANING_SYSCALL_ENTRY || meaning == MEANING_SYSCALL_EXIT;
}

void fields_init(struct fields *fields, struct perfetto *perfetto, const struct maps *maps);

struct shape *shape_new(struct fields *fields, const struct event *event);

static inline const struct shape *fields_shape(struct fields *fields, const struct event *event)
{
	if (unlikely(!event->type->exporter))
		event->type->exporter = shape_new(fields, event);
	return event->type->exporter;
}

/*
 * These return an event's fields as the annotations of a slice, and as the body of a generic ftrace
 * event. The result lasts until the next call of either.
 */
const struct proto *fields_annotate(struct fields *fields, const struct event *event);
const struct proto *fields_generic(struct fields *fields, const struct event *event);

/* Adds an annotation to those that fields_annotate() has just made. */
void fields_add_number(struct fields *fields, const char *name, int64_t number);

#endif
