/* SPDX-License-Identifier: MIT */
/* An event, and its fields. Names are looked up once for each type of event. */
#ifndef WEFT_READ_EVENT_H
#define WEFT_READ_EVENT_H

#include <uapi/span.h>

#include "tools/read/machine.h"

#define MAX_COUNTERS 16

/* The size of the kernel's names for threads. */
#define COMM_BYTES 16

/* Most events fit in this many bytes, which may be read whatever their size. */
#define SMALL_EVENT_BYTES FIELD_SLACK_BYTES

enum context_slot {
	CONTEXT_PID,
	CONTEXT_TID,
	CONTEXT_VPID,
	CONTEXT_VTID,
	CONTEXT_PROCNAME,
	CONTEXT_PID_NS,
	CONTEXT_IP,
	CONTEXT_STACK,
	CONTEXT_INTERRUPT,
	NR_CONTEXT_SLOTS
};

struct counter_context {
	const char *name; /* interned, as "page-faults" */
	bool of_cpu; /* and not of the thread */
	const struct member *member;
};

/* A member that is read often. Most are integers at fixed places, which then take one load. */
struct slot {
	const struct member *member; /* NULL if events of this type lack it */
	uint64_t mask, sign; /* the bits of such an integer, and its sign's; the mask is else 0 */
	uint32_t offset;
	bool is_comm; /* it is a text of COMM_BYTES at a fixed place */
};

struct event_type {
	const char *name; /* interned */
	const struct event_layout *layout;
	struct machine *machine;
	bool kernel;
	bool has_usual_ids; /* its contexts start with vpid, vtid and procname, which alone count */
	bool is_numbered, is_beginning; /* it is one of the two events of a WEFT_SPAN; the first */
	bool is_fixed; /* its events all have these sizes, which are small */
	bool is_small; /* they are fixed, and have at most SMALL_EVENT_BYTES */
	uint8_t context_bytes, size_bytes;
	enum meaning meaning;
	const char *subject; /* see meaning_find() */
	struct slot slots[MAX_SLOTS];
	struct slot contexts[NR_CONTEXT_SLOTS];
	struct slot identity; /* of its span */
	uint64_t count;

	/* These belong to the parts that they name, and are freed with the type by g_free(). */
	struct span_uses *span_uses;
	struct span_use *only_use; /* if a report needs nothing else of its events; not freed */
	void *printer, *exporter;

	bool has_more_counters; /* than these */
	unsigned int nr_counters;
	struct counter_context counters[MAX_COUNTERS];
};

/* The bytes of an event last only while it is being taken, unless it is kept. */
struct event {
	struct event_type *type;
	const uint8_t *context, *payload;
	int64_t time_ns;
	int cpu; /* or -1 */
	bool has_time;
	bool is_from_dump;
};

/* @member may be NULL. */
struct slot slot_of(const struct member *member);

struct event_type *event_type_new(const struct event_layout *layout, struct machine *machine);
void event_type_free(void *type);

/* Room for the copy of a small event. FIELD_SLACK_BYTES that can be read must follow it. */
struct event_room {
	uint8_t bytes[SMALL_EVENT_BYTES];
};

const uint8_t *event_bytes_copy(const struct event *event);

/*
 * Copies an event with its contexts and payload. The copy lasts until it is released, and its type
 * must last as long.
 */
ALWAYS_INLINE void event_keep(struct event *copy, struct event_room *room,
			      const struct event *event)
{
	copy->type = event->type;
	copy->context = likely(event->type->is_small) ?
				memcpy(room, event->context, sizeof(*room)) :
				event_bytes_copy(event);
	copy->payload = copy->context + (event->payload - event->context);
	copy->time_ns = event->time_ns;
	copy->cpu = event->cpu;
	copy->has_time = event->has_time;
	copy->is_from_dump = event->is_from_dump;
}

ALWAYS_INLINE void event_release(const struct event *event)
{
	if (unlikely(!event->type->is_small))
		g_free((void *)event->context);
}

static inline struct field_ref event_payload(const struct event *event)
{
	return (struct field_ref){ event->type->layout->payload, event->payload };
}

static inline struct field_ref event_contexts(const struct event *event)
{
	return (struct field_ref){ event->type->layout->context, event->context };
}

/* The contexts of this type of event alone, which Weft's events never have. */
static inline struct field_ref event_own_contexts(const struct event *event)
{
	const struct field_type *type = event->type->layout->own_context;

	return (struct field_ref){ type, type ? field_end(event_payload(event)) : NULL };
}

ALWAYS_INLINE struct field_ref event_slot(const struct event *event, int slot)
{
	return member_get(event->type->slots[slot].member, event->payload);
}

ALWAYS_INLINE struct field_ref event_context(const struct event *event, enum context_slot slot)
{
	return member_get(event->type->contexts[slot].member, event->context);
}

int64_t member_integer(const struct member *member, const uint8_t *structure, int64_t otherwise);

ALWAYS_INLINE int64_t slot_integer(const struct slot *slot, const uint8_t *structure,
				   int64_t otherwise)
{
	uint64_t word;

	if (!slot->mask)
		return slot->member ? member_integer(slot->member, structure, otherwise) :
				      otherwise;
	memcpy(&word, structure + slot->offset, sizeof(word));
	return (int64_t)(((le64toh(word) & slot->mask) ^ slot->sign) - slot->sign);
}

ALWAYS_INLINE int64_t event_context_integer(const struct event *event, enum context_slot slot,
					    int64_t otherwise)
{
	return slot_integer(&event->type->contexts[slot], event->context, otherwise);
}

/* Returns the identity of an event whose type has it as 64 bits at a fixed place. */
ALWAYS_INLINE uint64_t event_number(const struct event *event)
{
	uint64_t word;

	memcpy(&word, event->payload + event->type->identity.offset, sizeof(word));
	return le64toh(word);
}

/* Returns 0 if the event has no identity of a span. */
ALWAYS_INLINE uint64_t event_identity(const struct event *event)
{
	const struct slot *slot = &event->type->identity;

	if (likely(slot->mask == UINT64_MAX))
		return event_number(event);
	return slot->member ? (uint64_t)member_integer(slot->member, event->payload, 0) : 0;
}

/*
 * A number for the ids of the process that fired a user event. Its bits within MAX_PID are the
 * process's id, or 0 if the event does not say.
 */
ALWAYS_INLINE uint64_t event_process(const struct event *event)
{
	return event->type->layout->id_space ^
	       ((uint64_t)event_context_integer(event, CONTEXT_PID_NS, 0) << 32 |
		(uint32_t)event_context_integer(event, CONTEXT_VPID, 0));
}

/* A field that is absent, or of another kind, gives 0 or "". */
ALWAYS_INLINE int64_t event_integer(const struct event *event, int slot)
{
	return slot_integer(&event->type->slots[slot], event->payload, 0);
}

static inline const char *event_text(const struct event *event, int slot)
{
	const char *text = field_text(event_slot(event, slot));

	return text ? text : "";
}

/* Returns the event's field of that name, or else its context of that name. */
struct field_ref event_member(const struct event *event, const char *name);

/* Returns false if the counter could not be read when the event fired. */
bool event_counter(const struct event *event, unsigned int counter, uint64_t *value);

/*
 * Returns whether the event is part of a state dump. Such an event does not show where or when its
 * thread ran.
 */
static inline bool event_is_replayed(const struct event *event)
{
	return meaning_is_dump(event->type->meaning) || event->is_from_dump ||
	       event->type->meaning == MEANING_THREAD_FOUND;
}

#endif
