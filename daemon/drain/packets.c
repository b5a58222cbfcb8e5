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

static int packet_write(struct ring *ring, const struct packet *packet, uint64_t nr_lost)
{
	uint64_t size_bytes = packet->size_bytes + sizeof(struct ctf_trailer);
	int err = stream_write(&ring->stream, packet, nr_lost);
	struct sink *sink = ring->stream.trace->sink;

	if (err)
		ring_lose(ring, sink->is_remote ? LOSS_UNSENT : LOSS_UNWRITTEN, packet->nr_events);
	ring_note_untold(ring, err);
	if (packet->nr_events)
		ring->was_refused = err;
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

/*
 * Readers order the files of a stream, and its parts at a relay, by when their packets begin. So an
 * empty packet must not share its time with a neighbour, and keeps this far from both.
 */
#define EMPTY_PACKET_NS 2

static uint64_t empty_packets_before(uint64_t ns, unsigned int count)
{
	return ns - MIN(ns, count * EMPTY_PACKET_NS);
}

/* Whether two empty packets fit between the stream's end and a packet that is already encoded. */
static bool has_room_before(const struct ring *ring, const struct packet *packet)
{
	return empty_packets_before(packet->begin_ns, 2) > ring->stream.done.last_ns;
}

static int empty_packet_write(struct buffer *buffer, struct ring *ring, uint64_t ns,
			      uint64_t nr_lost)
{
	uint8_t memory[sizeof(struct ctf_packet) + sizeof(struct ctf_trailer)];
	struct packet packet = {
		.bytes = memory,
		.size_bytes = sizeof(struct ctf_packet),
		.cpu = ring->stream.cpu,
		.ring_pos = ring->tail_pos,
	};
	int err;

	packet.begin_ns = packet.end_ns = MAX(ns, ring->stream.done.last_ns + 1);
	err = packet_write(ring, &packet, nr_lost);
	if (err)
		return err;
	ring->stream.done.last_ns++;
	ledger_commit(buffer, ring);
	return 0;
}

/*
 * A reader puts a packet's losses between the end of the packet before and its own end. This
 * writes that packet before, earlier than @by_ns, if the stream has none or an old one.
 */
static int range_begin(struct buffer *buffer, struct ring *ring, uint64_t by_ns)
{
	const struct stream_progress *done = &ring->stream.done;
	uint64_t ns = ring->clean_ns;

	if (done->nr_packets && ns <= done->last_ns)
		return 0;
	if (!ns && buffer->config->notes)
		ns = gaps_began_ns(buffer->config->notes);
	by_ns = empty_packets_before(by_ns, 2);
	return empty_packet_write(buffer, ring, ns ? MIN(ns, by_ns) : by_ns, done->discarded);
}

/* Returns a time that is no later than any event of the ring from @pos on, or 0. */
static uint64_t next_event_ns(struct buffer *buffer, const struct ring *ring, uint32_t pos)
{
	/* The time is taken before the head is read, or a later event would be moved on to it. */
	uint64_t ticks = buffer_settled_ticks(buffer);
	uint32_t head_pos = ring->data ? ring_head(ring).pos : pos;
	struct weft_record record;
	struct clock_cursor clock;

	/* The first try may find the mark at the end of a block. */
	for (int i = 0; i < 2 && (int32_t)(head_pos - pos) > 0; i++) {
		if (ring_read(ring, (uint8_t *)&record, pos, sizeof(record)))
			return 0;
		if (record.size_bytes) {
			ticks = record.ticks;
			break;
		}
		pos = (pos | (ring->block_bytes - 1)) + 1;
	}
	clock_cursor_init(&clock, buffer->config->clock_source);
	return clock_convert(&clock, ticks);
}

/* Passes the holes that end by @pos. Returns the time at which they end. */
static uint64_t holes_end_ns(struct buffer *buffer, struct ring *ring, uint32_t pos)
{
	uint64_t noted_ns = holes_pass(ring, pos), next_ns = next_event_ns(buffer, ring, pos);

	return MIN(noted_ns, next_ns);
}

/*
 * Losses at the tail have no event among them, so they get a packet of their own. A sink that is
 * refusing events would fill with such packets, so there they wait for the next one that it takes.
 */
static void losses_report(struct buffer *buffer, struct ring *ring, uint64_t ns)
{
	if (!ring->was_refused)
		packets_for_losses(buffer, ring, ns);
	else if (ring_losses_passed(ring) != ring->stream.done.discarded)
		range_begin(buffer, ring, ns);
}

static void holes_report(struct buffer *buffer, struct ring *ring)
{
	if (holes_reached(ring, ring->tail_pos))
		losses_report(buffer, ring, holes_end_ns(buffer, ring, ring->tail_pos));
}

static void tail_move(struct buffer *buffer, struct ring *ring, uint32_t tail_pos)
{
	bool is_fed_late = READ_ONCE(buffer->settled_ticks);

	if (ring->control)
		holes_note(ring, is_fed_late);
	WRITE_ONCE(ring->tail_pos, tail_pos);
	ledger_commit(buffer, ring);
	if (!ring->control)
		return;
	buffer->ops->release(buffer, ring);
	holes_note(ring, is_fed_late);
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

/*
 * Writes what must come before a packet of events. If the packet
 * spans a hole, this has it report that hole, and last to the hole's end.
 */
static void packet_prepare(struct buffer *buffer, struct ring *ring, struct encoding *encoding,
			   struct packet *packet)
{
	const struct hole *hole = holes_next(ring);
	bool spans_hole = holes_reached(ring, encoding->pos) && hole->from_pos != hole->to_pos;

	if (has_room_before(ring, packet))
		losses_report(buffer, ring, packet->begin_ns);
	if (has_room_before(ring, packet) &&
	    (spans_hole || encoding->nr_damaged || encoding->nr_too_large))
		range_begin(buffer, ring, packet->begin_ns);
	if (spans_hole) {
		uint64_t end_ns = holes_end_ns(buffer, ring, encoding->pos);

		packet->end_ns = MAX(packet->end_ns, end_ns);
	}
}

/* Makes packets of all that @encoding has left. */
static void encoding_run(struct buffer *buffer, struct ring *ring, struct encoding *encoding,
			 uint8_t *memory)
{
	uint32_t head_pos = encoding->head_pos;

	while (encoding->pos != head_pos) {
		struct packet packet = { .bytes = memory, .cpu = ring->stream.cpu };
		unsigned int nr_faults = READ_ONCE(arena_nr_faults);

		encoding->nr_damaged = encoding->nr_too_large = encoding->nr_filtered = 0;
		encoding->head_pos = holes_limit(ring, encoding->pos, head_pos);
		encoding->last_ns = MAX(encoding->last_ns, ring->stream.done.last_ns);
		encode_packet(encoding, &packet);
		/* A page of the arena may have gone between an event's header and its fields. */
		if (READ_ONCE(arena_nr_faults) != nr_faults) {
			encoding->nr_damaged += packet.nr_events;
			packet.nr_events = 0;
		}
		/* This commits the ledger, so it comes before the packet's records are counted. */
		if (packet.nr_events)
			packet_prepare(buffer, ring, encoding, &packet);
		WRITE_ONCE(ring->nr_records,
			   (uint32_t)(ring->nr_records + packet.nr_events + encoding->nr_damaged +
				      encoding->nr_too_large + encoding->nr_filtered));
		ring_lose(ring, LOSS_DAMAGED, encoding->nr_damaged);
		ring_lose(ring, WEFT_LOSS_TOO_LARGE, encoding->nr_too_large);
		if (packet.nr_events)
			packet_write(ring, &packet, ring_losses_passed(ring));
		/*
		 * The tail moves last, so that a daemon that is killed leaves the events in the
		 * ring.
		 */
		tail_move(buffer, ring, encoding->pos);
		holes_report(buffer, ring);
	}
}

/*
 * Returns how many records lie between the start of each block and @head_pos, for the head's block
 * first and then for those before it. A number is right for as long as its block is not
 * overwritten.
 */
static uint32_t *blocks_count(const struct ring *ring, uint32_t head_pos)
{
	uint32_t nr_blocks = ring->ring_bytes / ring->block_bytes, count = 0;
	uint32_t *counts = must(calloc(nr_blocks, sizeof(*counts)));
	uint32_t start_pos = head_pos & -ring->block_bytes, end_pos = head_pos;

	for (uint32_t i = 0; i < nr_blocks; i++) {
		uint32_t pos = start_pos, size_bytes;
		uint64_t ticks;

		for (; (size_bytes = ring_record_size(ring, pos, end_pos, &ticks));
		     pos += size_bytes)
			count++;
		counts[i] = count;
		end_pos = start_pos - WEFT_RECORD_ALIGN;
		start_pos -= ring->block_bytes;
	}
	return counts;
}

/* Counts as overwritten the records that the writers have counted up to @nr_records. */
static void overwritten_count(struct ring *ring, uint32_t nr_records)
{
	uint32_t nr_missed = nr_records - ring->nr_records;

	/* The encoder counts one for a damaged size, which blocks_count() does not. */
	if (nr_missed <= -(ring->ring_bytes / ring->block_bytes + 1))
		ring_lose(ring, LOSS_OVERWRITTEN, nr_missed);
	WRITE_ONCE(ring->nr_records, nr_records);
}

/* Writers do not wait for us, so each block is copied, and is kept only if the copy is good. */
static void overwriting_ring_run(struct buffer *buffer, struct ring *ring,
				 struct encoding *encoding, struct ring_mark head, uint8_t *memory)
{
	uint32_t block_bytes = ring->block_bytes, head_pos = head.pos;
	AUTO_FREE uint32_t *counts = NULL;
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
			if (!counts)
				counts = blocks_count(ring, head_pos);
			continue;
		}
		/* The records that were skipped are counted now, so that they are reported here. */
		if (counts && encoding->pos != ring->tail_pos && left < ring->ring_bytes) {
			overwritten_count(ring, head.nr_records - counts[left / block_bytes]);
			tail_move(buffer, ring, encoding->pos);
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

	if (ring->data && !ring->nr_records && head.nr_records)
		overwritten_count(ring, ring_nr_earlier(ring));
	if (!ring->data || !size_bytes)
		return;
	encoding_init(&encoding, buffer, ring, buffer->config->clock_source);
	encoding.ring = ring->data;
	encoding.ring_bytes = ring->ring_bytes;
	encoding.block_bytes = ring->block_bytes;
	encoding.pos = ring->tail_pos;
	encoding.head_pos = head.pos;

	if (buffer->config->settings.mode == WEFT_MODE_OVERWRITE) {
		overwriting_ring_run(buffer, ring, &encoding, head, memory);
		overwritten_count(ring, head.nr_records);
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

void packets_for_losses(struct buffer *buffer, struct ring *ring, uint64_t ns)
{
	if (ring_losses_passed(ring) != ring->stream.done.discarded &&
	    !range_begin(buffer, ring, ns))
		empty_packet_write(buffer, ring, empty_packets_before(ns, 1),
				   ring_losses_passed(ring));
}

void packets_for_holes(struct buffer *buffer, struct ring *ring)
{
	holes_note(ring, READ_ONCE(buffer->settled_ticks));
	holes_report(buffer, ring);
}

void ring_skip_to(struct buffer *buffer, struct ring *ring, struct ring_mark mark)
{
	if (!ring->data)
		return;
	WRITE_ONCE(ring->nr_records, mark.nr_records);
	tail_move(buffer, ring, mark.pos);
	holes_pass(ring, mark.pos);
}
