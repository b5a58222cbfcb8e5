// SPDX-License-Identifier: MIT
#include "daemon/drain/drain.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/session/chores.h"
#include "daemon/ctf/encode.h"
#include "daemon/drain/ledger.h"
#include "daemon/event/realtime.h"
#include "daemon/arena/registry.h"
#include "daemon/relay/relay.h"
#include "daemon/drain/retained.h"
#include "daemon/session/session.h"
#include "daemon/control/state.h"

/* Events that trickle in reach the disk within this time, and so does a wake-up that was lost. */
#define IDLE_PERIOD_NS (2 * NS_PER_S)

/* Interrupts a thread's sleep. Its doorbell would do, but a program can spoil that. */
#define STOP_SIGNAL SIGURG

struct drain_thread {
	struct buffer *buffer;
	unsigned int index;
	pthread_t thread;
};

struct drain {
	bool stopping;
	unsigned int nr_started;
	struct drain_thread threads[WEFT_MAX_DOORBELLS];
};

static void ring_drop(struct ring *ring, int cause, uint64_t nr_events)
{
	if (nr_events)
		add_relaxed(&ring->counts.lost[cause], nr_events);
}

static void chunk_grow(struct session *session, uint64_t size_bytes)
{
	uint64_t most_bytes = READ_ONCE(session->rotation.size_bytes);

	add_relaxed(&session->output.chunk_bytes, size_bytes);
	if (most_bytes && READ_ONCE(session->output.chunk_bytes) >= most_bytes)
		chores_wake();
}

static int packet_write(struct buffer *buffer, struct ring *ring, const struct packet *packet)
{
	int err = stream_write(&ring->stream, packet, ring_losses(buffer, ring));

	if (err) {
		ring_drop(ring, ring->stream.relayed ? LOSS_UNSENT : LOSS_UNWRITTEN,
			  packet->nr_events);
		return err;
	}
	add_relaxed(&ring->counts.recorded, packet->nr_events);
	add_relaxed(&ring->counts.written_bytes, packet->size_bytes + sizeof(struct ctf_trailer));
	if (ring->detached)
		return 0;
	add_relaxed(&ring->counts.through_spares, ring->spare ? packet->nr_events : 0);
	chunk_grow(buffer->channel->session, packet->size_bytes + sizeof(struct ctf_trailer));
	return 0;
}

static uint32_t ring_cpu(const struct ring *ring)
{
	return ring->spare ? 0 : ring->index;
}

static void tail_move(struct buffer *buffer, struct ring *ring, uint32_t tail_pos)
{
	WRITE_ONCE(ring->tail_pos, tail_pos);
	ledger_commit(buffer, ring);
	if (!ring->detached)
		buffer->ops->release(buffer, ring);
}

static void span_drain(struct buffer *buffer, struct ring *ring, struct encoding *encoding,
		       uint8_t *memory)
{
	while (encoding->pos != encoding->head_pos) {
		struct packet packet = { .bytes = memory, .cpu = ring_cpu(ring) };
		unsigned int nr_faults = READ_ONCE(arena_nr_faults);

		encoding->nr_damaged = encoding->nr_too_large = encoding->nr_filtered = 0;
		encode_packet(encoding, &packet);
		/* The page may have gone between an event's header and its fields. */
		if (READ_ONCE(arena_nr_faults) != nr_faults) {
			encoding->nr_damaged += packet.nr_events;
			packet.nr_events = 0;
		}
		ring->nr_records += packet.nr_events + encoding->nr_damaged +
				    encoding->nr_too_large + encoding->nr_filtered;
		ring_drop(ring, LOSS_DAMAGED, encoding->nr_damaged);
		ring_drop(ring, WEFT_LOSS_TOO_LARGE, encoding->nr_too_large);
		if (packet.nr_events)
			packet_write(buffer, ring, &packet);
		/* Only now: until it is on disk, an event must outlive the daemon in its ring. */
		tail_move(buffer, ring, encoding->pos);
	}
}

/*
 * Writers do not wait for us, so each block is copied, and kept only if it was not entered again.
 */
static void overwritten_drain(struct buffer *buffer, struct ring *ring, struct encoding *encoding,
			      uint8_t *memory)
{
	uint32_t block_bytes = ring->block_bytes, head_pos = encoding->head_pos;
	uint8_t *copy = memory + packet_capacity(block_bytes);

	encoding->ring = copy;
	encoding->ring_bytes = block_bytes;
	while (encoding->pos != head_pos) {
		uint32_t within = encoding->pos & (block_bytes - 1), start = encoding->pos - within;
		uint32_t size_bytes = MIN(head_pos - encoding->pos, block_bytes - within);
		uint32_t lead;

		memcpy(copy + within, ring->data + (encoding->pos & (ring->ring_bytes - 1)),
		       size_bytes);
		/*
		 * Pairs with the barrier before a block's first record: if we saw it, we see its
		 * head.
		 */
		read_barrier();
		lead = (READ_ONCE(ring->control->head_pos) - start) & -block_bytes;
		if (lead < ring->ring_bytes) {
			encoding->head_pos = encoding->pos + size_bytes;
			span_drain(buffer, ring, encoding, memory);
		} else {
			encoding->pos += MIN(head_pos - encoding->pos,
					     lead - ring->ring_bytes + block_bytes - within);
		}
	}
}

/* The caller holds the ring's lock. */
static void ring_drain(struct buffer *buffer, struct ring *ring, uint8_t *memory)
{
	const struct channel_settings *settings = &buffer->channel->settings;
	uint64_t head = buffer->retained ? retained_take(buffer, ring) : ring_head(ring);
	struct encoding encoding = {
		.classes = &buffer->classes,
		.ring = ring->data,
		.ring_bytes = ring->ring_bytes,
		.block_bytes = ring->block_bytes,
		.most_array_bytes = ring->block_bytes,
		.spare = ring->spare,
		.packet_bytes = settings->file_bytes ? MIN(settings->file_bytes, PACKET_BYTES) -
							       sizeof(struct ctf_trailer) :
						       PACKET_BYTES,
		.pos = ring->tail_pos,
		.head_pos = (uint32_t)head,
		.last_ns = ring->stream.done.last_ns,
	};

	if (!ring->data || encoding.head_pos == encoding.pos)
		return;
	if (ring->stream.relayed)
		encoding.packet_bytes = MIN(encoding.packet_bytes, RELAY_PACKET_BYTES);
	clock_cursor_init(&encoding.clock, buffer->channel->clock_source);
	if (!buffer->classes.trace->output->path) {
		/* They are retained, and that is all. */
	} else if (settings->mode == WEFT_MODE_OVERWRITE) {
		overwritten_drain(buffer, ring, &encoding, memory);
		ring_drop(ring, LOSS_OVERWRITTEN, (uint32_t)(head >> 32) - ring->nr_records);
	} else if (encoding.head_pos - encoding.pos <= ring->ring_bytes) {
		uint32_t most = (encoding.head_pos - encoding.pos) / sizeof(struct weft_record),
			 unseen;

		span_drain(buffer, ring, &encoding, memory);
		/*
		 * Damage hides the rest of its block, and the writers' count tells how much that
		 * was.
		 */
		unseen = (uint32_t)(head >> 32) - ring->nr_records;
		ring_drop(ring, LOSS_DAMAGED, unseen <= most ? unseen : 0);
	} else {
		ring_drop(ring, LOSS_DAMAGED, 1);
	}
	ring->nr_records = (uint32_t)(head >> 32);
	if (ring->tail_pos != (uint32_t)head)
		tail_move(buffer, ring, (uint32_t)head);
	else
		ledger_commit(buffer, ring);
}

void drain_skip_to(struct buffer *buffer, struct ring *ring, struct ring_mark mark)
{
	if (!ring->data)
		return;
	ring->nr_records = mark.nr_records;
	tail_move(buffer, ring, mark.pos);
}

void drain_skip(struct buffer *buffer, struct ring *ring)
{
	uint64_t head = buffer->retained ? retained_take(buffer, ring) : ring_head(ring);

	drain_skip_to(buffer, ring, (struct ring_mark){ (uint32_t)head, (uint32_t)(head >> 32) });
}

/* Losses after a stream's last event need a packet of their own, and two if it has had none. */
void drain_losses(struct buffer *buffer, struct ring *ring, uint64_t ns)
{
	uint8_t memory[sizeof(struct ctf_packet) + sizeof(struct ctf_trailer)];
	struct packet packet = {
		.bytes = memory,
		.size_bytes = sizeof(struct ctf_packet),
		.cpu = ring_cpu(ring),
		.ring_pos = ring->tail_pos,
	};

	packet.begin_ns = packet.end_ns = MAX(ns, ring->stream.done.last_ns);
	for (int i = 0; i < 2 && ring_losses(buffer, ring) != ring->stream.done.discarded; i++) {
		if (packet_write(buffer, ring, &packet))
			return;
		ledger_commit(buffer, ring);
	}
}

/* Room for a packet, and after it for the copy of a block that may be overwritten. */
static uint8_t *packet_memory(const struct buffer *buffer)
{
	uint32_t block_bytes = (uint32_t)buffer->channel->settings.block_bytes;

	return must(malloc(packet_capacity(block_bytes) + block_bytes));
}

void drain_hold(struct buffer *buffer)
{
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

static uint64_t buffer_settled_ns(const struct buffer *buffer)
{
	uint64_t ticks = buffer_settled_ticks(buffer);
	struct clock_cursor clock;

	clock_cursor_init(&clock, buffer->channel->clock_source);
	return clock_convert(&clock, ticks);
}

void drain_flush_held(struct buffer *buffer)
{
	AUTO_FREE uint8_t *memory = packet_memory(buffer);
	/* Before any head is read: a later event would otherwise be moved on to this time. */
	uint64_t now_ns = buffer_settled_ns(buffer);

	if (!buffer->channel->drained || buffer->channel->inspector)
		return;
	for (struct ring *ring = buffer->rings; ring < buffer->rings + buffer->nr_rings; ring++) {
		ring_drain(buffer, ring, memory);
		if (buffer->classes.trace->output->path)
			drain_losses(buffer, ring, now_ns);
	}
}

void drain_flush(struct buffer *buffer)
{
	if (buffer->ops->sync)
		buffer->ops->sync(buffer);
	drain_hold(buffer);
	drain_flush_held(buffer);
	drain_release(buffer);
	trace_commit(buffer->classes.trace);
}

void drain_records(struct buffer *buffer, struct ring *ring, const struct records *records,
		   enum weft_clock_source source)
{
	uint32_t most_bytes = ring->block_bytes;
	const struct weft_record *record;
	AUTO_FREE uint8_t *memory = NULL;
	struct encoding encoding;

	if (records->first == records->end)
		return;
	records_encoding(&encoding, records, ring, &buffer->classes);
	records_for_each(record, records) most_bytes = MAX(most_bytes, record->size_bytes);
	memory = must(malloc(packet_capacity(most_bytes)));
	clock_cursor_init(&encoding.clock, source);
	span_drain(buffer, ring, &encoding, memory);
}

void drain_inject(struct buffer *buffer, const uint8_t *bytes, uint32_t size_bytes)
{
	struct records records = { .first = (uint8_t *)bytes,
				   .end = (uint8_t *)bytes + size_bytes };
	struct ring *ring = buffer->diverted ? buffer->diverted : &buffer->own;

	if (buffer->retained)
		retained_add(buffer, &records);
	relay_promise(&ring->stream, 0);
	if (ring->stream.trace->output->path)
		drain_records(buffer, ring, &records, WEFT_CLOCK_MONOTONIC);
	relay_promise(&ring->stream, RELAY_SILENT);
}

static uint64_t timer_period_ns(uint64_t timer_us)
{
	return timer_us ? MIN(timer_us * NS_PER_US, IDLE_PERIOD_NS) : IDLE_PERIOD_NS;
}

static void *drain_run(void *arg)
{
	const struct drain_thread *self = arg;
	struct buffer *buffer = self->buffer;
	AUTO_FREE uint8_t *memory = packet_memory(buffer);
	const struct channel_settings *settings = &buffer->channel->settings;
	uint32_t live_us = relay_live_us(buffer->classes.trace->output->relay);
	uint64_t period_ns =
		MIN(timer_period_ns(settings->switch_timer_us), timer_period_ns(live_us));
	uint64_t due_ns = weft_now_ns() + period_ns;

	realtime_thread_enter(settings);
	registry_thread_enter();
	while (!READ_ONCE(buffer->drain->stopping)) {
		uint64_t now_ns = weft_now_ns();
		bool due = now_ns >= due_ns;
		uint64_t settled_ns = due && live_us ? buffer_settled_ns(buffer) : 0;

		/* Live readers wait for the last of a session's threads, so those keep in step. */
		if (due)
			due_ns = now_ns + period_ns - (live_us ? now_ns % period_ns : 0);
		/* Rings that are read much later still need pairs from the time of their events. */
		if (due && !self->index)
			state_note_clock(buffer->channel->clock_source);
		if (buffer->channel->inspector) {
			buffer->ops->sleep(buffer, 0, buffer->channel->inspector->inspect(buffer));
			continue;
		}
		for (unsigned int i = self->index; i < buffer->nr_rings; i += buffer->nr_threads) {
			struct ring *ring = &buffer->rings[i];

			if (!buffer->channel->drained || (!due && !ring_needs_drain(ring)))
				continue;
			pthread_mutex_lock(&buffer->turnstile);
			pthread_mutex_unlock(&buffer->turnstile);
			pthread_mutex_lock(&ring->lock);
			ring_drain(buffer, ring, memory);
			if (settled_ns)
				relay_promise(&ring->stream, settled_ns);
			pthread_mutex_unlock(&ring->lock);
		}
		buffer->ops->sleep(buffer, self->index,
				   MIN(due_ns - now_ns, timer_period_ns(settings->read_timer_us)));
	}
	registry_thread_leave();
	return NULL;
}

static void interrupt(int signal_number)
{
}

int drain_start(struct buffer *buffer, struct error *error)
{
	struct drain *drain = buffer->drain ? buffer->drain : NEW(struct drain);

	buffer->drain = drain;
	sigaction(STOP_SIGNAL, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	for (; drain->nr_started < buffer->nr_threads; drain->nr_started++) {
		struct drain_thread *thread = &drain->threads[drain->nr_started];
		int err;

		thread->buffer = buffer;
		thread->index = drain->nr_started;
		err = pthread_create(&thread->thread, NULL, drain_run, thread);
		if (err)
			return fail(error, "cannot start a thread for channel \"%s\": %s.",
				    buffer->channel->name, strerror(err));
		pthread_setname_np(thread->thread, "weftd-drain");
	}
	return 0;
}

void drain_stop(struct buffer *buffer)
{
	struct drain *drain = buffer->drain;

	WRITE_ONCE(drain->stopping, true);
	for (unsigned int i = 0; i < drain->nr_started; i++) {
		/* Again and again, since a signal just before the sleep does not end it. */
		do {
			pthread_kill(drain->threads[i].thread, STOP_SIGNAL);
			usleep(200);
		} while (pthread_tryjoin_np(drain->threads[i].thread, NULL));
	}
	free(drain);
	buffer->drain = NULL;
}
