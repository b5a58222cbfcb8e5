// SPDX-License-Identifier: MIT
#include "daemon/drain/copy.h"

#include <string.h>

#include "daemon/base/compat.h"
#include "daemon/drain/packets.h"

void ring_copy_init(struct ring_copy *copy, const struct ring *source)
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
	if (!source->control)
		return;
	copy->mark = ring_tail(source);
	copy->ring.cleared_losses = source->cleared_losses;
}

void ring_copy_free(struct ring_copy *copy)
{
	stream_close(&copy->ring.stream);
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
	return ring_losses(&ring);
}

bool ring_copy_has_news(const struct ring_copy *copy)
{
	return copy->nr_backlog || is_unwritten(&copy->records) ||
	       ring_copy_losses(copy) != copy->ring.stream.done.discarded;
}

static void records_write(struct buffer *buffer, struct ring *ring, struct records *records)
{
	ring->counts.lost[LOSS_DAMAGED] += records->nr_damaged;
	ring->counts.lost[LOSS_OVERWRITTEN] += records->nr_missed - records->nr_damaged;
	packets_from_records(buffer, ring, records, buffer->config->clock_source);
	records->first = records->end;
	records->nr_missed = records->nr_damaged = 0;
}

void ring_copy_write_records(struct buffer *buffer, struct ring_copy *copy)
{
	for (size_t i = 0; i < copy->nr_backlog; i++) {
		records_write(buffer, &copy->ring, &copy->backlog[i]);
		records_free(&copy->backlog[i]);
	}
	copy->nr_backlog = 0;
	records_write(buffer, &copy->ring, &copy->records);
}

/* Writers discard only once a ring is full, so their losses come after the ring's records. */
void ring_copy_write_losses(struct buffer *buffer, struct ring_copy *copy, uint64_t ns)
{
	writers_report(copy, &copy->ring);
	copy->reported = copy->writers;
	packets_for_losses(buffer, &copy->ring, ns);
}
