// SPDX-License-Identifier: MIT
#include "daemon/drain/buffer.h"

#include <string.h>

#include "daemon/base/control-lock.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/ledger.h"
#include "daemon/drain/state-folder.h"
#include "daemon/drain/threads.h"

uint64_t last_buffer_id;

void buffer_init(struct buffer *buffer, const struct buffer_ops *ops, struct channel_config *config)
{
	CDS_INIT_LIST_HEAD(&buffer->link);
	buffer->nr_users = 1;
	buffer->ops = ops;
	buffer->config = config;
	config->nr_users++;
	buffer->consumer = &idle_consumer;
	buffer->id = ++last_buffer_id;
	pthread_mutex_init(&buffer->turnstile, NULL);
}

void buffer_rings_init(struct buffer *buffer, unsigned int nr_cpus, unsigned int nr_spares)
{
	buffer->nr_rings = nr_cpus + nr_spares;
	buffer->rings = must(calloc(buffer->nr_rings, sizeof(*buffer->rings)));
	buffer->nr_threads = drain_threads_for(nr_cpus);
	if (buffer->nr_threads > WEFT_MAX_DOORBELLS)
		buffer->nr_threads = WEFT_MAX_DOORBELLS;
	/* A trigger's condition must see the records of all rings in order of time. */
	if (buffer->config->internal)
		buffer->nr_threads = 1;
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		buffer->rings[i].index = i;
		buffer->rings[i].spare = i >= nr_cpus;
		pthread_mutex_init(&buffer->rings[i].lock, NULL);
	}
}

uint64_t layout_ring_offset(const struct weft_channel *layout, unsigned int index)
{
	unsigned int spares = index > layout->nr_cpus ? index - layout->nr_cpus : 0;

	return (uint64_t)(index - spares) * layout->ring_bytes +
	       (uint64_t)spares * layout->spare_bytes;
}

void buffer_rings_lay_out(struct buffer *buffer, const struct weft_channel *layout)
{
	buffer_rings_init(buffer, layout->nr_cpus, layout->nr_spares);
	for (struct ring *ring = buffer->rings; ring < buffer->rings + buffer->nr_rings; ring++) {
		ring->ring_bytes = ring->spare ? layout->spare_bytes : layout->ring_bytes;
		ring->block_bytes = ring->spare ? layout->spare_block_bytes : layout->block_bytes;
	}
}

static void streams_init(struct buffer *buffer, struct trace *trace, const char *stem)
{
	const struct channel_settings *settings = &buffer->config->settings;
	unsigned int nr_spares = 0;

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct ring *ring = &buffer->rings[i];
		char *name = ring->spare ? format_text("%s_spare%u", stem, nr_spares++) :
					   format_text("%s_%u", stem, i);

		ring->channel_state = i ? NULL : buffer->state;
		stream_init(&ring->stream, trace, name, buffer->classes.stream_id, i);
		ring->stream.cpu = ring->spare ? 0 : i;
		ring->stream.habit = ring->data && !ring->spare ? STREAM_STEADY : STREAM_RARE;
		ring->stream.file_limit_bytes = settings->file_bytes;
		ring->stream.most_files = settings->file_count;
	}

	buffer->own.index = buffer->nr_rings;
	buffer->own.block_bytes = (uint32_t)settings->block_bytes;
	buffer->own.spare = true;
	stream_init(&buffer->own.stream, trace, format_text("%s_dump", stem),
		    buffer->classes.stream_id, buffer->nr_rings);
	buffer->own.stream.habit = STREAM_ON_DEMAND;
}

static void streams_attach(struct buffer *buffer)
{
	AUTO_FREE struct stream **streams = must(calloc(buffer->nr_rings + 1, sizeof(void *)));
	struct sink *sink = buffer_sink(buffer);

	for (unsigned int i = 0; i <= buffer->nr_rings; i++) {
		streams[i] = &buffer_ring(buffer, i)->stream;
		streams[i]->owner = buffer->config;
		streams[i]->has_ledger = buffer_ring(buffer, i)->ledger;
	}
	if (sink->ops->attach)
		sink->ops->attach(sink, streams, buffer->nr_rings + 1, buffer->config->notes);
}

int buffer_open(struct buffer *buffer, struct trace *trace, const char *stem, struct error *error)
{
	const json_t *inherited;

	/* A tick that is earlier than the first clock pair could not be converted. */
	state_note_clock(buffer->config->clock_source);
	if (buffer->ops->open(buffer, error))
		return -1;

	inherited = buffer->inherited;
	buffer->classes.trace = trace;
	buffer->classes.contexts = &buffer->config->contexts;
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
	if (buffer->ops->save && !buffer->config->internal)
		ledger_open(buffer);
	streams_attach(buffer);
	if (buffer->consumer->open)
		buffer->consumer->open(buffer);
	buffer->inherited = NULL;
	buffer->open = true;
	return 0;
}

static void streams_finish(struct buffer *buffer)
{
	MAY_WAIT;

	drain_threads_stop(buffer);
	drain_complete(buffer);
	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		stream_promise(&buffer->rings[i].stream, STREAM_SILENT);
}

void buffer_finish(struct buffer *buffer)
{
	if (!buffer->open || buffer->finished)
		return;
	buffer->ops->shut(buffer);
	streams_finish(buffer);
	buffer->finished = true;
}

struct buffer *buffer_get(struct buffer *buffer)
{
	buffer->nr_users++;
	return buffer;
}

static void streams_close(struct buffer *buffer)
{
	MAY_WAIT;

	for (unsigned int i = 0; i <= buffer->nr_rings; i++)
		stream_close(&buffer_ring(buffer, i)->stream);
}

void buffer_put(struct buffer *buffer)
{
	struct channel_config *config = buffer->config;
	struct ring *rings = buffer->rings;

	if (--buffer->nr_users)
		return;
	if (buffer->open) {
		if (buffer->consumer->close)
			buffer->consumer->close(buffer);
		ledger_remove(buffer);
		free(buffer->stem);
		streams_close(buffer);
		event_classes_free(&buffer->classes);
	}
	buffer->ops->free(buffer);
	free(rings);
	channel_config_put(config);
}

void buffer_count(const struct buffer *buffer, struct counts *counts)
{
	if (!buffer->open)
		return;
	ring_count(&buffer->own, counts);
	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		ring_count(&buffer->rings[i], counts);
}

void buffer_clear(struct buffer *buffer, struct counts *cleared)
{
	MAY_WAIT;

	drain_sync(buffer);
	/*
	 * All rings are held at once, so that the counts start at the same moment as the streams.
	 */
	drain_hold(buffer);
	for (unsigned int i = 0; i <= buffer->nr_rings; i++) {
		struct ring *ring = buffer_ring(buffer, i);

		if (ring->control)
			drain_skip(buffer, ring);
		ring_clear_stream(ring);
		if (ring->control && buffer->ops->note_ring)
			buffer->ops->note_ring(buffer, ring, true);
		ledger_commit(buffer, ring);
	}
	buffer_count(buffer, cleared);
	drain_release(buffer);
}
