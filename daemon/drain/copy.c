// SPDX-License-Identifier: MIT
#include "daemon/drain/copy.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/compat.h"
#include "daemon/drain/packets.h"

COLD void ring_copy_init(struct ring_copy *copy, const struct ring *source)
{
	const struct stream *stream = &source->stream;

	*copy = (struct ring_copy){
		.source = source,
		.ring = { .block_bytes = source->block_bytes,
			  .index = source->index,
			  .spare = source->spare },
	};
	stream_init(&copy->ring.stream, NULL, must(strdup(stream->name)), stream->class_id,
		    stream->instance_id);
	copy->ring.stream.cpu = stream->cpu;
	stream_init(&copy->unplaced.stream, NULL, format_text("%s_lost", stream->name),
		    stream->class_id, CTF_FIRST_UNPLACED_ID + stream->instance_id);
	copy->unplaced.stream.cpu = stream->cpu;
	if (!source->control)
		return;
	copy->mark = ring_tail(source);
	copy->ring.cleared_losses = source->cleared_losses;
}

COLD void ring_copy_free(struct ring_copy *copy)
{
	stream_close(&copy->ring.stream);
	stream_close(&copy->unplaced.stream);
	records_free(&copy->records);
	while (copy->nr_backlog)
		records_free(&copy->backlog[--copy->nr_backlog]);
	free(copy->backlog);
}

void ring_copy_take_losses(struct ring_copy *copy)
{
	copy->writers = (struct counts){ 0 };
	ring_count_writers(copy->source, &copy->writers);
}

void ring_copy_skip_losses(struct ring_copy *copy)
{
	ring_copy_take_losses(copy);
	copy->reported = copy->writers;
	copy->ring.cleared_losses = 0;
	copy->ring.clean_ns = copy->unplaced.clean_ns = clock_now_ns();
}

static bool is_unwritten(const struct records *records)
{
	return records->first != records->end || records->nr_missed;
}

void ring_copy_take(struct ring_copy *copy, uint64_t until_ticks)
{
	if (is_unwritten(&copy->records)) {
		copy->backlog = must(
			reallocarray(copy->backlog, copy->nr_backlog + 1, sizeof(*copy->backlog)));
		copy->backlog[copy->nr_backlog++] = copy->records;
		copy->records = (struct records){ 0 };
	}
	records_copy(&copy->records, copy->source, &copy->mark, until_ticks);
	ring_copy_take_losses(copy);
}

static void writers_report(const struct ring_copy *copy, struct ring *ring)
{
	counts_add(&ring->counts, &copy->writers);
	counts_subtract(&ring->counts, &copy->reported);
}

uint64_t ring_copy_losses(const struct ring_copy *copy)
{
	struct ring ring = copy->ring;

	writers_report(copy, &ring);
	return ring_losses(&ring) + ring_losses(&copy->unplaced);
}

bool ring_copy_has_news(const struct ring_copy *copy)
{
	return copy->nr_backlog || is_unwritten(&copy->records) ||
	       ring_copy_losses(copy) !=
		       copy->ring.stream.done.discarded + copy->unplaced.stream.done.discarded;
}

/* Writes the records before a hole, if more follow it. The next packet then reports the hole. */
static void hole_write(struct buffer *buffer, struct ring_copy *copy, struct records *records,
		       const struct hole *hole)
{
	uint64_t nr_full = MIN(hole->nr_full, copy->writers.lost[LOSS_FULL]);
	struct records before = { .first = records->first };
	struct weft_record *record;

	if (!hole->last_ticks || nr_full <= copy->reported.lost[LOSS_FULL])
		return;
	records_for_each(record, records) {
		if (record->ticks <= hole->last_ticks)
			continue;
		before.end = records->first = (uint8_t *)record;
		packets_from_records(buffer, &copy->ring, &before, buffer->config->clock_source);
		copy->ring.counts.lost[LOSS_FULL] += nr_full - copy->reported.lost[LOSS_FULL];
		copy->reported.lost[LOSS_FULL] = nr_full;
		return;
	}
}

static void records_write(struct buffer *buffer, struct ring_copy *copy, struct records *records)
{
	struct hole holes[MAX_HOLES];
	unsigned int nr_holes = holes_copy(copy->source, holes);
	struct ring *ring = &copy->ring;

	ring->counts.lost[LOSS_DAMAGED] += records->nr_damaged;
	ring->counts.lost[LOSS_OVERWRITTEN] += records->nr_missed - records->nr_damaged;
	for (unsigned int i = 0; i < nr_holes; i++)
		hole_write(buffer, copy, records, &holes[i]);
	packets_from_records(buffer, ring, records, buffer->config->clock_source);
	records->first = records->end;
	records->nr_missed = records->nr_damaged = 0;
}

void ring_copy_write_records(struct buffer *buffer, struct ring_copy *copy)
{
	for (size_t i = 0; i < copy->nr_backlog; i++) {
		records_write(buffer, copy, &copy->backlog[i]);
		records_free(&copy->backlog[i]);
	}
	copy->nr_backlog = 0;
	records_write(buffer, copy, &copy->records);
}

void ring_copy_restart(struct ring_copy *copy)
{
	ring_restart_stream(&copy->ring);
	ring_restart_stream(&copy->unplaced);
	copy->ring.stream.trace = copy->unplaced.stream.trace = NULL;
}

static void losses_write(struct buffer *buffer, struct ring *ring, uint64_t ns)
{
	packets_for_losses(buffer, ring, ns);
	if (ring_losses(ring) == ring->stream.done.discarded)
		ring->clean_ns = ns;
}

static uint64_t unplaced_count(const struct counts *writers)
{
	return counts_lost(writers) - writers->lost[LOSS_FULL];
}

/*
 * If a ring was full and its tail has not moved since, its losses come after its records. Any other
 * loss may have come at any time since the last copy, and only a stream with no event can say that.
 */
void ring_copy_write_losses(struct buffer *buffer, struct ring_copy *copy, uint64_t ns)
{
	int64_t nr_new =
		(int64_t)(unplaced_count(&copy->writers) - unplaced_count(&copy->reported));
	struct ring *ring = &copy->ring, *unplaced = &copy->unplaced;

	writers_report(copy, ring);
	copy->reported = copy->writers;
	/* A recovery has no notes, and does not know when the session began. */
	if (nr_new > 0 && ring->stream.done.nr_packets && buffer->config->notes) {
		uint64_t nr_moved =
			MIN((uint64_t)nr_new, ring_losses(ring) - ring->stream.done.discarded);

		ring->cleared_losses += nr_moved;
		unplaced->cleared_losses -= nr_moved;
	}
	unplaced->stream.trace = ring->stream.trace;
	losses_write(buffer, ring, ns);
	losses_write(buffer, unplaced, ns);
	ring->counts.written_bytes += unplaced->counts.written_bytes;
	unplaced->counts.written_bytes = 0;
}
