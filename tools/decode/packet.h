/* SPDX-License-Identifier: MIT */
/* Checks one packet of a trace of Weft's, and finds its events. A fault is a text for a person. */
#ifndef WEFT_DECODE_PACKET_H
#define WEFT_DECODE_PACKET_H

#include "tools/decode/cursor.h"
#include "tools/decode/metadata.h"

#define PACKET_ABSENT_FAULT "no packet starts there"

/* How each packet of a trace starts. */
#define PACKET_MARK_BYTES offsetof(struct ctf_packet, stream_id)

struct packet_head {
	uint64_t offset; /* in the file, of the packet or of its frame */
	struct direct_channel *channel;
	uint64_t instance_id;
	int64_t begin_ns, end_ns; /* since the epoch */
	uint32_t events_bytes;
	uint32_t padding_bytes;
	uint64_t sequence;
	uint64_t nr_discarded;
	uint32_t cpu;
};

/* Fills all of @head but its offset. Returns a fault, or NULL. */
const char *packet_head_check(const struct metadata *metadata, const struct ctf_packet *header,
			      struct packet_head *head);

/* Whether @later can come after @earlier in one file. */
bool packet_follows(const struct packet_head *earlier, const struct packet_head *later);

/* How many marks packet_scan() may need. */
size_t packet_most_events(const struct packet_head *head);

/* Checks the @events of the packet, after which there must be slack. Returns a fault, or NULL. */
const char *packet_scan(const struct metadata *metadata, const struct packet_head *head,
			const uint8_t *events, struct event_mark *marks, size_t *nr_marks);

#endif
