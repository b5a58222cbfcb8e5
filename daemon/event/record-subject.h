/* SPDX-License-Identifier: MIT */
/* A record in a ring, as the filter engine sees it. */
#ifndef WEFTD_EVENT_RECORD_SUBJECT_H
#define WEFTD_EVENT_RECORD_SUBJECT_H

#include "daemon/event/description.h"
#include "lib/shared/filter.h"

/* The sizes that are needed to find an event's fields in its records. */
struct record_shape {
	uint32_t scalars_bytes;
	uint32_t nr_parts;
};

struct record_shape record_shape_of(const struct description *event);

/* Locates a field for the filter engine, in an event that is given as a struct description. */
weft_locate_fn description_locate;

struct record_subject {
	struct weft_subject subject;
	const uint8_t *contexts;
	uint32_t context_mask; /* the caller sets this and @cpu */
	uint32_t cpu;
	struct weft_part parts[WEFT_MAX_FIELDS];
};

/* Returns false if the record, of @size_bytes, does not agree with its shape. */
bool record_subject_find(struct record_subject *found, const struct weft_record *record,
			 size_t size_bytes, struct record_shape shape);

#endif
