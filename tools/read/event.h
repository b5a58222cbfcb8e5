/* SPDX-License-Identifier: MIT */
/* Turns the reader's messages into events. Names are looked up once for each type of event. */
#ifndef WEFT_READ_EVENT_H
#define WEFT_READ_EVENT_H

#include <glib.h>

#include "tools/read/meaning.h"
#include "tools/read/trace-reader.h"

#define MAX_CPUS 8192
#define MAX_COUNTERS 16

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
	int index;
};

/* The slots, contexts and cpu_place hold the index of a member, or -1 if it is absent. */
struct event_type {
	const char *name; /* interned */
	bool kernel;
	enum meaning meaning;
	const char *subject; /* see meaning_find() */
	int slots[MAX_SLOTS];
	int contexts[NR_CONTEXT_SLOTS];
	int cpu_place;
	unsigned int nr_counters;
	struct counter_context counters[MAX_COUNTERS];
	uint64_t count;
	struct span_uses *span_uses; /* belongs to spans.c; freed with the type */
};

/* A copy stays valid for as long as it holds a reference to the message. */
struct event {
	const bt_message *message;
	struct event_type *type;
	const bt_field *payload;
	const bt_field *context;
	bool has_time;
	int64_t time_ns;
	int cpu; /* or -1 */
};

struct events {
	/* Set by the caller. These return false to end the reading. */
	bool (*take)(const struct event *event, void *data);
	bool (*take_loss)(const struct trace_loss *loss, bool kernel, void *data);
	void *data;
	bool show_progress;

	/* What the metadata declares, which is known before the first event. */
	GHashTable *declared_names;
	bool declared_meanings[NR_MEANINGS];
	const char *host, *kernel_release, *kernel_version, *lockdown;

	/* What came before the trace, if it is snapshots or chunks. The least of each counts. */
	bool has_snapshot, has_chunk;
	uint64_t nr_earlier_events, nr_earlier_chunks;

	GHashTable *types; /* of those that occurred in the latest reading */
	unsigned int nr_kernel_streams; /* that have not ended yet */
	bool has_overlap; /* two traces cover one CPU of one user at the same time */
	uint64_t count;
	uint64_t nr_losses; /* how often take_loss() was called */
	int64_t first_ns, last_ns;
};

/* As trace_read(). It may be called again, and the counts and times then go on. */
int events_read(struct events *events, const char *folder, struct error *error);

/* Whether the trace has no event, no loss and no gap. */
static inline bool events_are_empty(const struct events *events)
{
	return !events->count && !events->nr_losses;
}

/* Sets @error for such a trace, and returns -1. */
int events_fail_empty(const char *folder, struct error *error);

static inline bool events_declare(const struct events *events, const char *name)
{
	return g_hash_table_contains(events->declared_names, name);
}

/* The names that are most like @name, as " Did you mean ...?", or "". The caller frees it. */
char *events_suggest(const struct events *events, const char *name);

static inline const bt_field *member_at(const bt_field *structure, int place)
{
	return place < 0 ? NULL :
			   bt_field_structure_borrow_member_field_by_index_const(structure, place);
}

static inline const bt_field *event_slot(const struct event *event, int slot)
{
	return member_at(event->payload, event->type->slots[slot]);
}

static inline const bt_field *event_context(const struct event *event, enum context_slot slot)
{
	return member_at(event->context, event->type->contexts[slot]);
}

static inline int64_t field_integer(const bt_field *field, int64_t otherwise)
{
	trace_integer(field, &otherwise);
	return otherwise;
}

/* A field that is absent, or of another kind, gives 0 or "". */
static inline int64_t event_integer(const struct event *event, int slot)
{
	return field_integer(event_slot(event, slot), 0);
}

const char *event_text(const struct event *event, int slot);

/* Returns the event's field of that name, or else its context of that name. */
const bt_field *event_member(const struct event *event, const char *name);

/* Returns false if the counter could not be read when the event fired. */
bool event_counter(const struct event *event, unsigned int counter, uint64_t *value);

/*
 * Returns whether the event is part of a state dump. Such an event does not show where or when its
 * thread ran.
 */
bool event_is_replayed(const struct event *event);

#endif
