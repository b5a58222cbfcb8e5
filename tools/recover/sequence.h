/* SPDX-License-Identifier: MIT */
/*
 * Decides which of a ring's whole records it still holds, and in what order. Besides those, a ring
 * may have records of an earlier lap in old cache lines, and a record that was never committed.
 */
#ifndef WEFT_RECOVER_SEQUENCE_H
#define WEFT_RECOVER_SEQUENCE_H

#include "daemon/drain/ring.h"
#include "tools/recover/runs.h"

struct ring_heads {
	bool has_sealed;
	struct ring_mark sealed; /* every record up to here was committed */
	struct ring_mark unsealed; /* it may be old, or noise */
	bool is_live; /* @sealed was read before the ring was copied, and @unsealed afterwards */
};

struct sequence {
	struct run *runs; /* oldest first; numbers between two runs are those of damaged records */
	size_t nr_runs;
	uint32_t before; /* the number before the first that is either in a run, or damaged */
	uint32_t last; /* the highest number that is known to have been committed */
	bool lapped; /* records up to @before are gone */
	bool lacks_oldest; /* damage has taken some of those, and not only the writers */
};

void sequence_find(struct sequence *sequence, const struct sealed_ring *ring,
		   const struct ring_heads *heads);
void sequence_free(struct sequence *sequence);

/* Returns the oldest record, or NULL. */
const struct weft_record *sequence_first(const struct sequence *sequence,
					 const struct sealed_ring *ring);

/* Leaves out the records up to that number, as if the ring had begun after them. */
void sequence_begin_after(struct sequence *sequence, const struct sealed_ring *ring,
			  uint32_t number);

#endif
