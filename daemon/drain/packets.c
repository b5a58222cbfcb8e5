// SPDX-License-Identifier: MIT
#include "daemon/drain/packets.h"

#include <sys/param.h>

#include "daemon/arena/arena.h"
#include "daemon/ctf/encode.h"
#include "daemon/drain/ledger.h"

uint8_t *packet_memory(const struct buffer *buffer)
{
	uint32_t block_bytes = (uint32_t)buffer->config->settings.block_bytes;

	return must(malloc(packet_capacity(block_bytes) + block_bytes));
}

static void ring_lose(struct ring *ring, int cause, uint64_t nr_events)
{
	if (nr_events)
		add_relaxed(&ring->counts.lost[cause], nr_events);
}

static int packet_write(struct ring *ring, const struct packet *packet)
{
	uint64_t size_bytes = packet->size_bytes + sizeof(struct ctf_trailer);
	int err = stream_write(&ring->stream, packet, ring_losses(ring));
	struct sink *sink = ring->stream.trace->sink;

	if (err)
		ring_lose(ring, sink->is_remote ? LOSS_UNSENT : LOSS_UNWRITTEN, packet->nr_events);
	ring_note_untold(ring, err);
	if (err)
		return err;
	add_relaxed(&ring->counts.recorded, ring->repeating ? 0 : packet->nr_events);
	add_relaxed(&ring->counts.written_bytes, size_bytes);
	if (!ring->control)
		return 0;
	add_relaxed(&ring->counts.through_spares, ring->spare ? packet->nr_events : 0);
	sink_grow_chunk(sink, size_bytes);
	return 0;
}

static void tail_move(struct buffer *buffer, struct ring *ring, uint32_t tail_pos)
{
	WRITE_ONCE(ring->tail_pos, tail_pos);
	ledger_commit(buffer, ring);
	if (ring->control)
		buffer->ops->release(buffer, ring);
}

/* The caller still has to say where the records are. */
static void encoding_init(struct encoding *encoding, struct buffer *buffer, const struct ring *ring,
			  enum weft_clock_source source)
{
	const struct stream *stream = &ring->stream;

	*encoding = (struct encoding){
		.classes = &buffer->classes,
		.most_array_bytes = ring->block_bytes,
		.spare = ring->spare,
		.packet_bytes = PACKET_BYTES,
		.last_ns = stream->done.last_ns,
	};
	if (stream->file_limit_bytes)
		encoding->packet_bytes =
			MIN(stream->file_limit_bytes, PACKET_BYTES) - sizeof(struct ctf_trailer);
	if (stream->trace->sink->packet_bytes)
		encoding->packet_bytes =
			MIN(encoding->packet_bytes, stream->trace->sink->packet_bytes);
	clock_cursor_init(&encoding->clock, source);
}

/* Makes packets of all that @encoding has left. */
static void encoding_run(struct buffer *buffer, struct ring *ring, struct encoding *encoding,
			 uint8_t *memory)
{
	while (encoding->pos != encoding->head_pos) {
		struct packet packet = { .bytes = memory, .cpu = ring->stream.cpu };
		unsigned int nr_faults = READ_ONCE(arena_nr_faults);

		encoding->nr_damaged = encoding->nr_too_large = encoding->nr_filtered = 0;
		encode_packet(encoding, &packet);
		/* A page of the arena may have gone between an event's header and its fields. */
		if (READ_ONCE(arena_nr_faults) != nr_faults) {
			encoding->nr_damaged += packet.nr_events;
			packet.nr_events = 0;
		}
		WRITE_ONCE(ring->nr_records,
			   (uint32_t)(ring->nr_records + packet.nr_events + encoding->nr_damaged +
				      encoding->nr_too_large + encoding->nr_filtered));
		ring_lose(ring, LOSS_DAMAGED, encoding->nr_damaged);
		ring_lose(ring, WEFT_LOSS_TOO_LARGE, encoding->nr_too_large);
		if (packet.nr_events)
			packet_write(ring, &packet);
		/*
		 * The tail moves last, so that a daemon that is killed leaves the events in the
		 * ring.
		 */
		tail_move(buffer, ring, encoding->pos);
	}
}

/* Writers do not wait for us, so each block is copied, and is kept only if the copy is good. */
static void overwriting_ring_run(struct buffer *buffer, struct ring *ring,
				 struct encoding *encoding, uint8_t *memory)
{
	uint32_t block_bytes = ring->block_bytes, head_pos = encoding->head_pos;
	uint8_t *copy = memory + packet_capacity(block_bytes);

	encoding->ring = copy;
	encoding->ring_bytes = block_bytes;
	while (encoding->pos != head_pos) {
		uint32_t within = encoding->pos & (block_bytes - 1),
			 left = head_pos - encoding->pos;
		uint32_t size_bytes = MIN(left, block_bytes - within);
		uint32_t stale_bytes = ring_read(ring, copy + within, encoding->pos, size_bytes);

		if (stale_bytes) {
			encoding->pos += MIN(left, stale_bytes);
			continue;
		}
		encoding->head_pos = encoding->pos + size_bytes;
		encoding_run(buffer, ring, encoding, memory);
	}
}

/* The head, or the writers' count beside it, is not one that writers could have stored. */
static void damage_note(const struct buffer *buffer, const struct ring *ring)
{
	const struct gap gap = { .cause = GAP_RING_DAMAGED,
				 .domain = buffer->config->domain,
				 .uid = buffer->arena ? buffer->arena->uid : GAP_ANY_USER,
				 .begin_ns = ring->whole_ns,
				 .end_ns = clock_now_ns() };

	gap_note(buffer->config->notes, &gap, "channel %s", buffer->config->name);
}

void packets_from_ring(struct buffer *buffer, struct ring *ring, struct ring_mark head,
		       uint8_t *memory)
{
	uint32_t size_bytes = head.pos - ring->tail_pos, nr_unseen;
	struct encoding encoding;

	if (!ring->data || !size_bytes)
		return;
	encoding_init(&encoding, buffer, ring, buffer->config->clock_source);
	encoding.ring = ring->data;
	encoding.ring_bytes = ring->ring_bytes;
	encoding.block_bytes = ring->block_bytes;
	encoding.pos = ring->tail_pos;
	encoding.head_pos = head.pos;

	if (buffer->config->settings.mode == WEFT_MODE_OVERWRITE) {
		overwriting_ring_run(buffer, ring, &encoding, memory);
		ring_lose(ring, LOSS_OVERWRITTEN, head.nr_records - ring->nr_records);
	} else if (size_bytes <= ring->ring_bytes) {
		encoding_run(buffer, ring, &encoding, memory);
		/*
		 * Damage hides the rest of its block. The writers' count tells how much that was.
		 */
		nr_unseen = head.nr_records - ring->nr_records;
		if (nr_unseen <= size_bytes / sizeof(struct weft_record))
			ring_lose(ring, LOSS_DAMAGED, nr_unseen);
		else
			damage_note(buffer, ring);
	} else {
		damage_note(buffer, ring);
	}

	WRITE_ONCE(ring->nr_records, head.nr_records);
	if (ring->tail_pos != head.pos)
		tail_move(buffer, ring, head.pos);
	else
		ledger_commit(buffer, ring);
}

void packets_from_records(struct buffer *buffer, struct ring *ring, const struct records *records,
			  enum weft_clock_source source)
{
	uint32_t most_bytes = ring->block_bytes;
	const struct weft_record *record;
	AUTO_FREE uint8_t *memory = NULL;
	struct encoding encoding;

	if (records->first == records->end)
		return;
	records_for_each(record, records)
		most_bytes = MAX(most_bytes, record->size_bytes);
	memory = must(malloc(packet_capacity(most_bytes)));

	/* The records have no gaps between them, so they pass for one huge block. */
	encoding_init(&encoding, buffer, ring, source);
	encoding.ring = records->first;
	encoding.ring_bytes = encoding.block_bytes = WEFT_MAX_RING_BYTES;
	encoding.head_pos = (uint32_t)(records->end - records->first);
	encoding_run(buffer, ring, &encoding, memory);
}

/* Losses after a stream's last event need a packet of their own, and two if it has had none. */
void packets_for_losses(struct buffer *buffer, struct ring *ring, uint64_t ns)
{
	uint8_t memory[sizeof(struct ctf_packet) + sizeof(struct ctf_trailer)];
	struct packet packet = {
		.bytes = memory,
		.size_bytes = sizeof(struct ctf_packet),
		.cpu = ring->stream.cpu,
		.ring_pos = ring->tail_pos,
	};

	packet.begin_ns = packet.end_ns = MAX(ns, ring->stream.done.last_ns);
	for (int i = 0; i < 2 && ring_losses(ring) != ring->stream.done.discarded; i++) {
		if (packet_write(ring, &packet))
			return;
		ledger_commit(buffer, ring);
	}
}

void ring_skip_to(struct buffer *buffer, struct ring *ring, struct ring_mark mark)
{
	if (!ring->data)
		return;
	WRITE_ONCE(ring->nr_records, mark.nr_records);
	tail_move(buffer, ring, mark.pos);
}
