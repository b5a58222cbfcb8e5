/* SPDX-License-Identifier: MIT */
/* Writes Perfetto's packets: tracks, and the slices and counters on them. */
#ifndef WEFT_EXPORT_PERFETTO_H
#define WEFT_EXPORT_PERFETTO_H

#include <stdbool.h>
#include <stdio.h>

#include "tools/export/proto.h"

/* Each table is a field of Perfetto's InternedData. */
enum intern_table {
	INTERN_CATEGORY = 1,
	INTERN_EVENT_NAME,
	INTERN_FIELD_NAME,
	NR_NAME_TABLES,
	INTERN_FUNCTION_NAME = 5,
	INTERN_MAPPING_PATH = 17,
	INTERN_FIELD_TEXT = 29
};

/* The value of each is its interned id. */
enum category {
	CATEGORY_SPAN = 1,
	CATEGORY_EVENT,
	CATEGORY_SYSCALL,
	CATEGORY_WAKEUP,
	CATEGORY_LOSS,
	CATEGORY_GAP,
	NR_CATEGORIES
};

enum slice_edge {
	SLICE_BEGIN = 1,
	SLICE_END,
	SLICE_INSTANT,
};

/* An end of an arrow. The two ends have the same id. */
struct flow_end {
	uint64_t id;
	bool is_head;
};

struct slice {
	uint32_t track;
	enum slice_edge edge;
	int64_t time_ns;
	bool is_ahead; /* the slices that are written next are earlier */
	uint32_t name; /* interned; 0 at the end */
	enum category category;
	const struct proto *fields; /* from fields_annotate(), or NULL */
	const struct flow_end *flows;
	unsigned int nr_flows;
};

struct perfetto {
	FILE *out;
	int write_errno; /* of the first write that failed, or 0 */
	struct proto buffer;
	int64_t clock_ns; /* a packet's time is stored as its distance from this */
	uint32_t last_track;
	uint64_t last_flow;
	GHashTable *names[NR_NAME_TABLES];
};

void perfetto_init(struct perfetto *perfetto, FILE *out);
void perfetto_flush(struct perfetto *perfetto);

/* Returns the id of a name, which is written the first time. */
uint32_t perfetto_name(struct perfetto *perfetto, enum intern_table table, const char *name);

/* Writes a text under an id of the caller's, and does not remember it. */
void perfetto_intern(struct perfetto *perfetto, enum intern_table table, uint64_t id,
		     const char *text);

static inline uint32_t perfetto_new_track(struct perfetto *perfetto)
{
	return ++perfetto->last_track;
}

/* The low 32 bits of the id are 0, and the caller may set them. */
static inline uint64_t perfetto_new_flow(struct perfetto *perfetto)
{
	return ++perfetto->last_flow << 32;
}

/* Makes a track, and returns its id. A @parent of 0 is none. */
uint32_t perfetto_named_track(struct perfetto *perfetto, uint32_t parent, const char *name,
			      bool counter);

/* Says whose track @track is. It may be said again with another name, and after its slices. */
void perfetto_thread(struct perfetto *perfetto, uint32_t track, int64_t pid, int64_t tid,
		     const char *name);
void perfetto_process(struct perfetto *perfetto, int64_t pid, const char *name);
void perfetto_system(struct perfetto *perfetto, const char *release, const char *version);

void perfetto_slice(struct perfetto *perfetto, const struct slice *slice);
void perfetto_counter(struct perfetto *perfetto, uint32_t track, int64_t time_ns, uint64_t value);

/* Writes a packet whose one message, in @field, is already encoded. */
void perfetto_message(struct perfetto *perfetto, unsigned int field, const struct proto *message);
void perfetto_timed_message(struct perfetto *perfetto, int64_t time_ns, unsigned int field,
			    const struct proto *message);

#endif
