/* SPDX-License-Identifier: MIT */
/*
 * A copy of a ring, which is written as a stream of another trace. Snapshots, followers and
 * recovery read rings this way. A copy moves no tail, and needs nothing of writers.
 */
#ifndef WEFTD_DRAIN_COPY_H
#define WEFTD_DRAIN_COPY_H

#include "daemon/drain/buffer.h"

struct ring_copy {
	const struct ring *source;
	struct ring_mark mark; /* how far the source has been copied */
	struct records records; /* of the latest copy, until they are written */
	struct records *backlog; /* of earlier copies that are not written either, oldest first */
	size_t nr_backlog;
	struct counts writers; /* the counts of the source's writers, at the latest copy */
	struct counts reported; /* the part of those that @ring has taken over */
	struct ring ring; /* detached; it has the stream, whose trace the caller sets */
	struct ring
		unplaced; /* its stream has only the losses that have no place among the records */
};

/* Starts at the source's tail. The caller holds the source's lock. */
void ring_copy_init(struct ring_copy *copy, const struct ring *source);
void ring_copy_free(struct ring_copy *copy);

/* Makes the copy report only the losses from now on. */
void ring_copy_skip_losses(struct ring_copy *copy);

/*
 * Copies the records after the mark, as records_copy() does, and notes the writers' losses. The
 * records that were missed count as lost, unless the caller lowers their number.
 */
void ring_copy_take(struct ring_copy *copy, uint64_t until_ticks);

/* Only notes the writers' losses. */
void ring_copy_take_losses(struct ring_copy *copy);

/* Whether the copy has records or losses that are still to be written. */
bool ring_copy_has_news(const struct ring_copy *copy);

/* Returns the losses of the copy's present stream, whether they are written yet or not. */
uint64_t ring_copy_losses(const struct ring_copy *copy);

void ring_copy_write_records(struct buffer *buffer, struct ring_copy *copy);

/* Ends the copy's streams. The next ones report the losses that these have not. */
void ring_copy_restart(struct ring_copy *copy);

/* Writes the losses that the stream has yet to report, dated @ns. */
void ring_copy_write_losses(struct buffer *buffer, struct ring_copy *copy, uint64_t ns);

#endif
