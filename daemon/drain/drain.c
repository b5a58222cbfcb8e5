// SPDX-License-Identifier: MIT
#include "daemon/drain/drain.h"

#include "daemon/base/control-lock.h"
#include "daemon/base/cpus.h"
#include "daemon/drain/ledger.h"
#include "daemon/drain/packets.h"

bool buffer_needs_drain(const struct buffer *buffer, unsigned int thread)
{
	for (unsigned int i = thread; buffer->config->drained && i < buffer->nr_rings;
	     i += buffer->nr_threads) {
		const struct ring *ring = &buffer->rings[i];

		if (buffer->config->urgent ?
			    ring->data && ring_head(ring).pos != READ_ONCE(ring->tail_pos) :
			    ring_needs_drain(ring))
			return true;
	}
	return false;
}

static uint64_t buffer_settled_ns(const struct buffer *buffer)
{
	uint64_t ticks = buffer_settled_ticks(buffer);
	struct clock_cursor clock;

	clock_cursor_init(&clock, buffer->config->clock_source);
	return clock_convert(&clock, ticks);
}

static struct ring_mark head_observe(struct buffer *buffer, const struct ring *ring)
{
	return buffer->consumer->observe ? buffer->consumer->observe(buffer, ring) :
					   ring_head(ring);
}

void drain_skip(struct buffer *buffer, struct ring *ring)
{
	struct ring_mark head = head_observe(buffer, ring);

	if (head.pos != ring->tail_pos)
		ring_skip_to(buffer, ring, head);
}

/* Ends a pass that began at @began_ns. */
static void holes_finish(struct buffer *buffer, struct ring *ring, uint64_t began_ns)
{
	packets_for_holes(buffer, ring);
	if (!holes_next(ring) && ring_losses_passed(ring) == ring->stream.done.discarded)
		ring->clean_ns = began_ns;
}

static void ring_drain(struct buffer *buffer, struct ring *ring, uint8_t *memory)
{
	uint64_t whole_ns = READ_ONCE(buffer->settled_ticks) ? 0 : clock_now_ns();

	if (!sink_takes_packets(buffer_sink(buffer))) {
		drain_skip(buffer, ring);
		return;
	}
	packets_for_holes(buffer, ring);
	packets_from_ring(buffer, ring, head_observe(buffer, ring), memory);
	holes_finish(buffer, ring, whole_ns);
	/* The writers' count of their losses would go with the arena, unless the stream has it. */
	if (ring->data && whole_ns && ring_losses(ring) == ring->stream.done.discarded) {
		ring->whole_ns = whole_ns;
		ledger_commit(buffer, ring);
	}
}

/* Whether a CPU may have events that its ring does not show yet, because it has just come. */
static bool has_new_cpu(const struct buffer *buffer, unsigned int thread)
{
	struct cpus cpus = { 0 };

	for (unsigned int i = thread; i < buffer->nr_rings; i += buffer->nr_threads) {
		if (READ_ONCE(buffer->rings[i].data))
			continue;
		if (!cpus.nr_online)
			cpus_read(&cpus);
		if (cpus.online[i] || !READ_ONCE(buffer->rings[i].control->absent))
			return true;
	}
	return false;
}

uint64_t drain_serve(struct buffer *buffer, const struct round *round)
{
	bool promises = round->timer_expired && buffer_sink(buffer)->live_us;
	uint64_t settled_ns = promises ? buffer_settled_ns(buffer) : 0;

	/* A promise would move such a CPU's first events on to the time of this tick. */
	if (promises && buffer->ops->sync && has_new_cpu(buffer, round->thread))
		drain_sync(buffer);
	for (unsigned int i = round->thread; i < buffer->nr_rings; i += buffer->nr_threads) {
		struct ring *ring = &buffer->rings[i];

		if (!round->timer_expired && !ring_needs_drain(ring))
			continue;
		pthread_mutex_lock(&buffer->turnstile);
		pthread_mutex_unlock(&buffer->turnstile);
		pthread_mutex_lock(&ring->lock);
		if (round->timer_expired)
			stream_check(&ring->stream, CHECK_TIMER);
		ring_drain(buffer, ring, round->memory);
		if (promises)
			stream_promise(&ring->stream, settled_ns);
		pthread_mutex_unlock(&ring->lock);
	}
	return UINT64_MAX;
}

void drain_all(struct buffer *buffer)
{
	AUTO_FREE uint8_t *memory = packet_memory(buffer);
	/* The time is taken before any head is read, or a later event would be moved on to it. */
	uint64_t now_ns = buffer_settled_ns(buffer);

	for (struct ring *ring = buffer->rings; ring < buffer->rings + buffer->nr_rings; ring++) {
		ring_drain(buffer, ring, memory);
		if (sink_takes_packets(buffer_sink(buffer)))
			packets_for_losses(buffer, ring, now_ns);
	}
	/* The buffer's own stream gets no packet for its losses alone. */
	if (sink_takes_packets(buffer_sink(buffer)))
		ring_note_untold(&buffer->own, true);
}

const struct consumer idle_consumer = { 0 };

const struct consumer drain_consumer = {
	.serve = drain_serve,
	.flush = drain_all,
};

void drain_inject(struct buffer *buffer, struct ring *to, const void *bytes, uint32_t size_bytes)
{
	struct records records = { .first = (uint8_t *)bytes,
				   .end = (uint8_t *)bytes + size_bytes };

	if (buffer->consumer->observe_own)
		buffer->consumer->observe_own(buffer, &records);
	if (!sink_takes_packets(to->stream.trace->sink))
		return;
	stream_promise(&to->stream, 0);
	packets_from_records(buffer, to, &records, WEFT_CLOCK_MONOTONIC);
	stream_promise(&to->stream, STREAM_SILENT);
}

void drain_sync(struct buffer *buffer)
{
	MAY_WAIT;

	if (buffer->ops->sync)
		buffer->ops->sync(buffer);
}

void drain_review(struct buffer *buffer)
{
	MAY_WAIT;

	if (buffer->ops->review)
		buffer->ops->review(buffer);
}

void drain_hold(struct buffer *buffer)
{
	MAY_WAIT;

	pthread_mutex_lock(&buffer->turnstile);
	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		pthread_mutex_lock(&buffer->rings[i].lock);
}

void drain_release(struct buffer *buffer)
{
	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		pthread_mutex_unlock(&buffer->rings[i].lock);
	pthread_mutex_unlock(&buffer->turnstile);
}

static void drain_check(struct buffer *buffer)
{
	MAY_WAIT;

	if (!buffer_sink(buffer)->ops->check)
		return;
	for (unsigned int i = 0; i <= buffer->nr_rings; i++) {
		struct ring *ring = buffer_ring(buffer, i);

		if (ring->control)
			pthread_mutex_lock(&ring->lock);
		stream_check(&ring->stream, CHECK_FLUSH);
		ledger_commit(buffer, ring);
		if (ring->control)
			pthread_mutex_unlock(&ring->lock);
	}
}

void drain_complete(struct buffer *buffer)
{
	drain_check(buffer);
	drain_flush(buffer);
	if (buffer_sink(buffer)->compresses)
		drain_check(buffer);
}

void drain_flush_held(struct buffer *buffer)
{
	MAY_WAIT;

	if (buffer->consumer->flush)
		buffer->consumer->flush(buffer);
}

void drain_flush(struct buffer *buffer)
{
	MAY_WAIT;

	drain_sync(buffer);
	drain_hold(buffer);
	drain_flush_held(buffer);
	drain_release(buffer);
	trace_commit(buffer->classes.trace);
	drain_review(buffer);
}
