/* SPDX-License-Identifier: MIT */
/* The one pass over a ring's records: check each against its description, and encode it as CTF. */
#ifndef WEFTD_CTF_ENCODE_H
#define WEFTD_CTF_ENCODE_H

#include "daemon/base/clock.h"
#include "daemon/ctf/event-class.h"
#include "daemon/ctf/stream.h"

#define PACKET_BYTES (256 * KIB)

struct encoding {
	struct event_classes *classes;
	struct clock_cursor clock;
	const uint8_t *ring; /* may change at any time, so each byte that matters is read once */
	uint32_t ring_bytes;
	uint32_t block_bytes;
	uint32_t most_array_bytes; /* the most array bytes that fit in a packet beside a record */
	bool spare; /* records name their CPU, and a packet holds the records of one CPU */
	size_t packet_bytes; /* at most PACKET_BYTES; only a packet of one event is longer */
	uint32_t pos;
	uint32_t head_pos; /* aligned, and at most a ring ahead */
	uint64_t last_ns; /* no event gets an earlier time */
	uint64_t nr_damaged;
	uint64_t nr_too_large;
	uint64_t nr_filtered;
};

/* How much memory a packet needs: an event may take a block, and its NULL arrays another. */
static inline size_t packet_capacity(uint32_t block_bytes)
{
	return PACKET_BYTES + 2 * (size_t)block_bytes + 64;
}

/*
 * Encodes one packet, and moves @encoding on by at least one record. The caller sets the packet's
 * @bytes and @cpu. The packet may end up with no event.
 */
void encode_packet(struct encoding *encoding, struct packet *packet);

#endif
