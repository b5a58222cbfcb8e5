/* SPDX-License-Identifier: MIT */
/* Finds the whole records in the copy of a ring, by their seals alone. */
#ifndef WEFT_RECOVER_RUNS_H
#define WEFT_RECOVER_RUNS_H

#include "tools/recover/catalog.h"

struct sealed_ring {
	uint8_t *data;
	uint32_t ring_bytes;
	uint32_t block_bytes;
	uint32_t index;
	bool spare;
	const struct weft_channel *layout;
	const struct catalog *catalog;
};

/* Whole records that lie side by side, and whose numbers count up. */
struct run {
	uint32_t begin; /* offsets in the ring, like the next two */
	uint32_t last;
	uint32_t end;
	uint32_t count;
	uint32_t number; /* of the last */
	uint32_t age; /* for the sequence: how far that number is behind the newest */
	uint64_t ticks; /* of the last */
};

static inline uint32_t run_first_number(const struct run *run)
{
	return run->number - run->count + 1;
}

/* No record is shorter than its header and its contexts. */
static inline uint32_t ring_least_record_bytes(const struct sealed_ring *ring)
{
	return sizeof(struct weft_record) + contexts_bytes(ring->layout->context_mask);
}

/* Returns the runs in the order of their offsets. The caller frees them. */
struct run *runs_find(const struct sealed_ring *ring, size_t *nr_runs);

#endif
