/* SPDX-License-Identifier: MIT */
/*
 * What the tests of the daemon's data path share: a writer of rings, and the layout of a packet.
 * Both follow the documented formats, and use none of the daemon's code.
 */
#ifndef WEFT_TESTS_DATA_PATH_H
#define WEFT_TESTS_DATA_PATH_H

#include "unit.h"

#include <string.h>

#include <uapi/ring.h>

#include "daemon/ctf/trace.h"

/* The offsets of the fields in a packet's header, and the sizes around its events. */
enum {
	AT_MAGIC = 0,
	AT_UUID = 4,
	AT_STREAM_ID = 20,
	AT_INSTANCE_ID = 24,
	AT_BEGIN_NS = 32,
	AT_END_NS = 40,
	AT_CONTENT_BITS = 48,
	AT_PACKET_BITS = 56,
	AT_SEQUENCE = 64,
	AT_DISCARDED = 72,
	AT_CPU = 80,
	HEADER_BYTES = 84,
	TRAILER_BYTES = 4,
};

enum {
	BLOCK_BYTES = 4096,
	NR_BLOCKS = 4,
	RING_BYTES = NR_BLOCKS * BLOCK_BYTES,
};

/* Reads a little-endian number. */
static inline uint64_t number_at(const uint8_t *at, unsigned int size_bytes)
{
	uint64_t value = 0;

	while (size_bytes--)
		value = value << 8 | at[size_bytes];
	return value;
}

struct writer {
	struct weft_ring_control control;
	uint8_t data[RING_BYTES] __attribute__((aligned(8)));
	bool overwrites;
	uint64_t nr_emitted;
};

/* Makes an empty ring whose head and tail are at @pos. Its bytes are stale, not zero. */
static inline void writer_init(struct writer *writer, uint32_t pos)
{
	*writer = (struct writer){ .control = { .head_pos = pos, .tail_pos = pos } };
	memset(writer->data, 0xa5, sizeof(writer->data));
}

static inline struct weft_record *writer_at(struct writer *writer, uint32_t pos)
{
	return (void *)&writer->data[pos % RING_BYTES];
}

/* Appends a record, as a probe would. Returns NULL, and counts a loss, if the ring is full. */
static inline struct weft_record *writer_put(struct writer *writer, uint32_t id_cpu, uint64_t ticks,
					     const void *payload, uint32_t payload_bytes)
{
	struct weft_ring_control *control = &writer->control;
	uint32_t size_bytes = 16 + (payload_bytes + 7) / 8 * 8;
	uint32_t pos = control->head_pos, next = pos - pos % BLOCK_BYTES + BLOCK_BYTES;
	struct weft_record *record;

	writer->nr_emitted++;
	if (size_bytes >= next - pos) {
		if (!writer->overwrites && next + BLOCK_BYTES - control->tail_pos > RING_BYTES) {
			control->lost_full++;
			return NULL;
		}
		writer_at(writer, pos)->size_bytes = 0;
		pos = next;
	}
	record = writer_at(writer, pos);
	*record = (struct weft_record){ size_bytes, id_cpu, ticks };
	memcpy(record + 1, payload, payload_bytes);
	control->head_pos = pos + size_bytes;
	control->nr_records++;
	return record;
}

static inline struct trace *trace_make(struct sink *sink)
{
	static const struct machine machine = { .hostname = "test" };

	return trace_create(sink, &(struct trace_identity){ .domain = DOMAIN_KERNEL,
							    .name = "test",
							    .machine = &machine });
}

#endif
