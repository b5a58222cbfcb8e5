// SPDX-License-Identifier: MIT
#include "tools/decode/packet.h"

/* Weft's longest packet has one event of a whole block, and as many bytes of NULL arrays. */
#define MAX_PACKET_BYTES (1025 * MIB)
#define MAX_EVENTS (1U << 20)

#define SHORT_HEADER_BYTES 5
#define WIDE_HEADER_BYTES 7
#define FULL_HEADER_BYTES 13

static const char *sizes_check(const struct ctf_packet *header, struct packet_head *head)
{
	uint64_t content_bits = le64toh(header->content_bits);
	uint64_t packet_bits = le64toh(header->packet_bits);

	if ((content_bits | packet_bits) % CHAR_BIT || content_bits > packet_bits ||
	    content_bits / CHAR_BIT < sizeof(*header) || packet_bits / CHAR_BIT > MAX_PACKET_BYTES)
		return "a packet's size is impossible";
	head->events_bytes = (uint32_t)(content_bits / CHAR_BIT - sizeof(*header));
	head->padding_bytes = (uint32_t)((packet_bits - content_bits) / CHAR_BIT);
	return NULL;
}

const char *packet_head_check(const struct metadata *metadata, const struct ctf_packet *header,
			      struct packet_head *head)
{
	uint64_t begin_ns = le64toh(header->begin_ns), end_ns = le64toh(header->end_ns);

	if (le32toh(header->magic) != CTF_PACKET_MAGIC)
		return PACKET_ABSENT_FAULT;
	if (memcmp(header->uuid, metadata->uuid, CTF_UUID_BYTES) != 0)
		return "a packet has the UUID of another trace";
	head->channel = metadata_channel(metadata, le32toh(header->stream_id));
	if (!head->channel)
		return "a packet is of a channel that the metadata lacks";
	if (begin_ns > end_ns || end_ns > (uint64_t)(MOST_TIME_NS - metadata->epoch_offset_ns))
		return "a packet's times are impossible";
	head->begin_ns = (int64_t)begin_ns + metadata->epoch_offset_ns;
	head->end_ns = (int64_t)end_ns + metadata->epoch_offset_ns;
	head->instance_id = le64toh(header->stream_instance_id);
	head->sequence = le64toh(header->sequence);
	head->nr_discarded = le64toh(header->events_discarded);
	head->cpu = le32toh(header->cpu);
	return sizes_check(header, head);
}

bool packet_follows(const struct packet_head *earlier, const struct packet_head *later)
{
	return later->sequence > earlier->sequence && later->begin_ns >= earlier->end_ns &&
	       later->nr_discarded >= earlier->nr_discarded;
}

size_t packet_most_events(const struct packet_head *head)
{
	return MIN(head->events_bytes / SHORT_HEADER_BYTES, MAX_EVENTS);
}

ALWAYS_INLINE uint64_t load(const uint8_t *at, size_t size_bytes)
{
	uint64_t value = 0;

	memcpy(&value, at, size_bytes);
	return le64toh(value);
}

/* Returns where the event's fields end, or NULL. */
static const uint8_t *fields_check(const struct event_layout *layout, const uint8_t *at,
				   const uint8_t *end)
{
	at = field_check((struct field_ref){ layout->context, at }, end);
	return at ? field_check((struct field_ref){ layout->payload, at }, end) : NULL;
}

const char *packet_scan(const struct metadata *metadata, const struct packet_head *head,
			const uint8_t *events, struct event_mark *marks, size_t *nr_marks)
{
	static const char overrun[] = "an event does not fit in its packet";
	const struct event_mark *const full = marks + packet_most_events(head);
	const uint8_t *const end = events + head->events_bytes;
	const uint32_t *const event_bytes = head->channel->event_bytes;
	const uint32_t nr_ids = head->channel->layout.nr_ids;
	const int64_t offset_ns = metadata->epoch_offset_ns;
	const uint64_t end_ns = (uint64_t)(head->end_ns - offset_ns);
	uint64_t ns = (uint64_t)(head->begin_ns - offset_ns);
	struct event_mark *mark = marks;

	for (const uint8_t *at = events; at != end; mark++) {
		uint32_t id = *at, size_bytes;
		uint64_t last_ns = ns;

		/* The slack lets a short header be read before it is known to fit. */
		if (likely(id < CTF_ID_WIDE)) {
			ns += (uint32_t)(load(at + 1, 4) - ns);
			at += SHORT_HEADER_BYTES;
		} else if (id == CTF_ID_WIDE) {
			id = (uint32_t)load(at + 1, 2);
			ns += (uint32_t)(load(at + 3, 4) - ns);
			at += WIDE_HEADER_BYTES;
		} else if (end - at >= FULL_HEADER_BYTES) {
			id = (uint32_t)load(at + 1, 4);
			ns = load(at + 5, 8);
			at += FULL_HEADER_BYTES;
		} else {
			return overrun;
		}
		if (unlikely(at > end || mark == full))
			return overrun;
		if (unlikely(ns < last_ns || ns > end_ns))
			return "an event's time is outside its packet";
		size_bytes = likely(id < nr_ids) ? event_bytes[id] : SIZE_VARIES;
		*mark = (struct event_mark){ (int64_t)ns + offset_ns, (uint32_t)(at - events), id };
		if (likely(size_bytes <= (size_t)(end - at))) {
			at += size_bytes;
			continue;
		}
		if (id >= nr_ids || !head->channel->layout.events[id])
			return "an event has an id that the metadata lacks";
		at = fields_check(head->channel->layout.events[id], at, end);
		if (!at)
			return overrun;
	}
	*nr_marks = (size_t)(mark - marks);
	return NULL;
}
