/* SPDX-License-Identifier: MIT */
/*
 * What the sieve needs to know of each kind of event: where it ends, and what it does to spans.
 * This reads only the text that daemon/ctf/metadata.c writes, and needs none of tools/decode, which
 * a board lacks.
 */
#ifndef WEFT_SIEVE_SHAPES_H
#define WEFT_SIEVE_SHAPES_H

#include "daemon/base/util.h"

/* The fields that are read. One that an event lacks is 0. */
enum slot {
	SLOT_NONE,
	SLOT_PID,
	SLOT_TID,
	SLOT_PID_NS,
	SLOT_IDENTITY,
	SLOT_UNWOUND,
	NR_SLOTS
};

enum role {
	ROLE_NONE,
	ROLE_BEGINS,
	ROLE_ENDS,
	ROLE_LEAVES
};

/* What an event of the observer's says of its thread. MARK_OFF is also for weft_thread:found. */
enum thread_mark {
	MARK_NONE,
	MARK_OFF,
	MARK_ON,
	MARK_EXIT,
	MARK_STACK
};

struct shape {
	struct stride *strides; /* over the contexts and the fields; NULL for an unused id */
	unsigned int nr_strides;
	bool is_lasting; /* events of any later time may need it, as they do a map of binaries */
	enum role role;
	enum thread_mark mark;
	struct tally *tally; /* of the span that it begins or ends */
};

/* The events of one class of streams, by id. */
struct shapes {
	struct shape context;
	struct shape *events;
	uint32_t nr_ids;
	bool has_lasting;
};

struct event_name {
	uint32_t class_id, id;
};

struct declarations {
	struct shapes *classes;
	uint32_t nr_classes;
	bool is_kernel;

	/* These are for the observer's trace. */
	bool is_observed, has_switches, has_stacks;
	struct event_name found, waiting;
};

/* What is added to the trace's times to make them dates. */
int64_t metadata_offset_ns(const char *metadata);

/* Replaces all that @declarations had. */
void declarations_parse(struct declarations *declarations, const char *metadata, bool is_observed);

/* Returns the end of the event whose contexts are at @at, or NULL if that is beyond @end. */
const uint8_t *shape_walk(const struct shape *shape, const uint8_t *at, const uint8_t *end,
			  uint64_t values[NR_SLOTS]);

#endif
