/* SPDX-License-Identifier: MIT */
/* Reading a ring without consuming it: a private copy of its records, with sound sizes. */
#ifndef WEFTD_DRAIN_RECORDS_H
#define WEFTD_DRAIN_RECORDS_H

#include "daemon/drain/ring.h"

/* The records lie side by side, from @first up to @end. A structure of zeroes holds no record. */
struct records {
	uint8_t *first;
	uint8_t *end;
	uint32_t count;
	uint32_t nr_missed; /* records that were overwritten or damaged, by the writers' count */
	uint32_t nr_damaged; /* the part of those that damage has hidden */
	uint32_t nr_bad_sizes; /* each hides its record, and the rest of its block */
	bool lapped; /* the ring no longer held all that followed the mark */
	uint8_t *memory;
	size_t capacity;
};

static inline struct weft_record *record_at(const uint8_t *at)
{
	return (void *)at;
}

#define records_for_each(record, records)                                                \
	for (record = record_at((records)->first); (uint8_t *)(record) < (records)->end; \
	     record = record_at((uint8_t *)(record) + (record)->size_bytes))

/*
 * Replaces @records with the ring's records after @mark, and moves @mark on. Writers need not stop.
 * If @until_ticks is not 0, later records are left for the next call. The caller must read that
 * time before this call.
 */
void records_copy(struct records *records, const struct ring *ring, struct ring_mark *mark,
		  uint64_t until_ticks);
void records_free(struct records *records);

#endif
