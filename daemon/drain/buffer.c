// SPDX-License-Identifier: MIT
#include "daemon/drain/buffer.h"

#include <string.h>

#include "daemon/drain/drain.h"
#include "daemon/session/extract.h"
#include "daemon/drain/ledger.h"
#include "daemon/relay/relay.h"
#include "daemon/drain/retained.h"
#include "daemon/control/state.h"

uint64_t last_buffer_id;

void buffer_init(struct buffer *buffer, const struct buffer_ops *ops, struct channel *channel)
{
	buffer->ops = ops;
	buffer->channel = channel;
	buffer->id = ++last_buffer_id;
	pthread_mutex_init(&buffer->turnstile, NULL);
	cds_list_add_tail(&buffer->link, &channel->buffers);
}

void buffer_rings_init(struct buffer *buffer, unsigned int nr_cpus, unsigned int nr_spares)
{
	buffer->nr_rings = nr_cpus + nr_spares;
	buffer->rings = must(calloc(buffer->nr_rings, sizeof(*buffer->rings)));
	buffer->nr_threads = drain_threads_for(nr_cpus);
	if (buffer->nr_threads > WEFT_MAX_DOORBELLS)
		buffer->nr_threads = WEFT_MAX_DOORBELLS;
	if (buffer->channel->inspector)
		buffer->nr_threads = 1;
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		buffer->rings[i].index = i;
		buffer->rings[i].spare = i >= nr_cpus;
		pthread_mutex_init(&buffer->rings[i].lock, NULL);
	}
}

static void streams_init(struct buffer *buffer, struct trace *trace, const char *stem)
{
	static const struct weft_ring_control no_losses;
	unsigned int nr_spares = 0;

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct ring *ring = &buffer->rings[i];
		char *name = ring->spare ? format_text("%s_spare%u", stem, nr_spares++) :
					   format_text("%s_%u", stem, i);

		stream_init(&ring->stream, trace, name, buffer->classes.stream_id, i);
		ring->stream.file_limit_bytes = buffer->channel->settings.file_bytes;
		ring->stream.most_files = buffer->channel->settings.file_count;
	}
	buffer->own.control = &no_losses;
	buffer->own.index = buffer->nr_rings;
	buffer->own.block_bytes = (uint32_t)buffer->channel->settings.block_bytes;
	buffer->own.spare = buffer->own.detached = true;
	stream_init(&buffer->own.stream, trace, format_text("%s_dump", stem),
		    buffer->classes.stream_id, buffer->nr_rings);
}

void ring_init_like(struct ring *copy, const struct ring *ring, struct trace *trace)
{
	copy->control = ring->control;
	copy->block_bytes = ring->block_bytes;
	copy->index = ring->index;
	copy->spare = ring->spare;
	copy->detached = true;
	stream_init(&copy->stream, trace, must(strdup(ring->stream.name)), ring->stream.class_id,
		    ring->stream.instance_id);
}

void ring_restart_stream(struct ring *ring)
{
	ring->cleared_losses += ring->stream.done.discarded;
	stream_restart(&ring->stream);
}

int buffer_open(struct buffer *buffer, struct trace *trace, const char *stem, struct error *error)
{
	const json_t *inherited;

	/* No tick may come before the first pair. */
	state_note_clock(buffer->channel->clock_source);
	if (buffer->ops->open(buffer, error))
		return -1;
	inherited = buffer->inherited;

	buffer->classes.trace = trace;
	buffer->classes.contexts = &buffer->channel->contexts;
	buffer->classes.describe = buffer->ops->describe;
	buffer->classes.source = buffer;
	if (inherited) {
		buffer->id = json_count(inherited, "id");
		buffer->classes.stream_id = (uint32_t)json_count(inherited, "stream");
	}
	buffer->stem =
		inherited ? wire_bytes(json_object_get(inherited, "stem")) : must(strdup(stem));
	event_classes_init(&buffer->classes, inherited);
	streams_init(buffer, trace, buffer->stem);
	if (buffer->ops->bequeath && !buffer->channel->inspector)
		ledger_open(buffer);
	relay_attach(buffer);
	if (buffer->channel->settings.retain)
		retained_open(buffer);
	buffer->inherited = NULL;
	buffer->open = true;
	return 0;
}

void buffer_finish(struct buffer *buffer)
{
	if (!buffer->open || buffer->finished)
		return;
	buffer->ops->shut(buffer);
	drain_stop(buffer);
	drain_flush(buffer);
	relay_detach(buffer);
	buffer->finished = true;
}

void buffer_destroy(struct buffer *buffer)
{
	struct ring *rings = buffer->rings;

	buffer_finish(buffer);
	if (buffer->open) {
		extracts_forget(buffer);
		if (buffer->channel->inspector)
			buffer->channel->inspector->forget(buffer);
		retained_close(buffer);
		ledger_remove(buffer);
		free(buffer->stem);
		buffer->channel->has_past = true;
		buffer_count(buffer, &buffer->channel->past_counts);
		for (unsigned int i = 0; i < buffer->nr_rings; i++)
			stream_close(&rings[i].stream);
		stream_close(&buffer->own.stream);
		event_classes_free(&buffer->classes);
	}
	cds_list_del(&buffer->link);
	buffer->ops->free(buffer);
	free(rings);
}

uint64_t buffer_settled_ticks(const struct buffer *buffer)
{
	/*
	 * Pairs with the release in pump_round(), or we could miss records from before that time.
	 */
	uint64_t ticks = load_acquire(&buffer->settled_ticks);

	return ticks ? ticks : clock_ticks(buffer->channel->clock_source);
}

static uint64_t loss_read(const __u64 *count)
{
	return READ_ONCE(*count) & WEFT_LOSS_COUNT_MASK;
}

void buffer_count(const struct buffer *buffer, struct counts *counts)
{
	if (!buffer->open)
		return;
	counts_add(counts, &buffer->own.counts);
	counts->waited_ns += READ_ONCE(buffer->state->waited_ns);
	for (int cause = 0; cause < WEFT_NR_LOSSES; cause++)
		counts->lost[cause] += loss_read(&buffer->state->lost[cause]);
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		counts_add(counts, &buffer->rings[i].counts);
		counts->lost[LOSS_FULL] += loss_read(&buffer->rings[i].control->lost_full);
	}
}

static uint64_t ring_all_losses(const struct buffer *buffer, const struct ring *ring)
{
	uint64_t total = counts_lost(&ring->counts) + loss_read(&ring->control->lost_full);

	/* The first stream also reports the losses that belong to no ring. */
	for (int cause = 0; !ring->index && cause < WEFT_NR_LOSSES; cause++)
		total += loss_read(&buffer->state->lost[cause]);
	return total;
}

uint64_t ring_losses(const struct buffer *buffer, const struct ring *ring)
{
	int64_t total = (int64_t)(ring_all_losses(buffer, ring) - ring->cleared_losses);

	/* A reader would take a total that was scribbled lower for a loss of nearly 2^64 events. */
	return total > (int64_t)ring->stream.done.discarded ? (uint64_t)total :
							      ring->stream.done.discarded;
}

void buffer_clear(struct buffer *buffer)
{
	struct ring *end = buffer->rings + buffer->nr_rings;

	if (buffer->ops->sync)
		buffer->ops->sync(buffer);
	/* All at once, so that the counts start from the same moment as the streams. */
	drain_hold(buffer);
	for (struct ring *ring = buffer->rings; ring < end; ring++) {
		drain_skip(buffer, ring);
		stream_clear(&ring->stream);
		ring->cleared_losses = ring_all_losses(buffer, ring);
		ledger_commit(buffer, ring);
	}
	stream_clear(&buffer->own.stream);
	buffer->own.cleared_losses = ring_all_losses(buffer, &buffer->own);
	ledger_commit(buffer, &buffer->own);
	buffer_count(buffer, &buffer->channel->cleared_counts);
	drain_release(buffer);
}

bool ring_needs_drain(const struct ring *ring)
{
	uint32_t head_pos = READ_ONCE(ring->control->head_pos);

	return ring->data && weft_ring_at_watermark(head_pos, READ_ONCE(ring->tail_pos),
						    ring->ring_bytes, ring->block_bytes);
}

bool buffer_needs_drain(const struct buffer *buffer, unsigned int thread)
{
	for (unsigned int i = thread; buffer->channel->drained && i < buffer->nr_rings;
	     i += buffer->nr_threads) {
		const struct ring *ring = &buffer->rings[i];

		if (buffer->channel->urgent ?
			    ring->data && (uint32_t)ring_head(ring) != ring->tail_pos :
			    ring_needs_drain(ring))
			return true;
	}
	return false;
}
