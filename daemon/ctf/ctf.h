/* SPDX-License-Identifier: MIT */
/* The binary layouts of a trace, which metadata.c describes to readers. */
#ifndef WEFTD_CTF_CTF_H
#define WEFTD_CTF_CTF_H

#include <stdint.h>

#define CTF_FORMAT_VERSION 1
#define CTF_PACKET_MAGIC 0xc1fc1fc1U
#define CTF_UUID_BYTES 16

/* Metadata has this name until it is synced. See metadata-file.h. */
#define CTF_NEXT_METADATA ".metadata.next"

/* In a snapshot, a ring's stream of losses has the ring's id plus this. No ring has one so high. */
#define CTF_FIRST_UNPLACED_ID (1U << 16)

struct ctf_packet {
	uint32_t magic;
	uint8_t uuid[CTF_UUID_BYTES];
	uint32_t stream_id;
	uint64_t stream_instance_id;

	uint64_t begin_ns;
	uint64_t end_ns;
	uint64_t content_bits;
	uint64_t packet_bits;
	uint64_t sequence;
	uint64_t events_discarded;
	uint32_t cpu;
} __attribute__((packed));

/*
 * The trailer follows a packet's content, where readers see only padding. It is not in the header,
 * because readers warn of fields that they do not know.
 */
struct ctf_trailer {
	uint32_t ring_pos; /* of the first record that no packet so far holds */
};

/*
 * An event starts with one byte. Below CTF_ID_WIDE that is its id, and 32 bits of time follow.
 * CTF_ID_WIDE is followed by 16 bits of id and 32 of time, and CTF_ID_FULL by 32 and 64.
 */
#define CTF_ID_WIDE 254
#define CTF_ID_FULL 255

/* Index files are big-endian. */
#define CTF_INDEX_MAGIC 0xc1f1dcc1U

/*
 * babeltrace2 puts this sequence number in an index that it has to rebuild. Readers use the number
 * in the packet itself.
 */
#define CTF_INDEX_NO_SEQUENCE UINT64_MAX

struct ctf_index_header {
	uint32_t magic;
	uint32_t major;
	uint32_t minor;
	uint32_t entry_bytes;
};

struct ctf_index_entry {
	uint64_t offset;
	uint64_t packet_bits;
	uint64_t content_bits;
	uint64_t begin_ns;
	uint64_t end_ns;
	uint64_t events_discarded;
	uint64_t stream_id;
	uint64_t stream_instance_id;
	uint64_t sequence;
};

#define CTF_ID_SET_BYTES 32

/*
 * Weft's own indexes have this after each entry, and the header's @entry_bytes includes it. Other
 * readers step over it. An index from release 0.1.0 or from a relay lacks it.
 */
struct ctf_index_extra {
	/* Where the packet's frame is in a compressed file. Both are 0 in a plain recording. */
	uint64_t frame_offset;
	uint64_t frame_bytes;
	/* See id_set_add(). If the packet has events and no bit is set, its ids are unknown. */
	uint8_t event_ids[CTF_ID_SET_BYTES];
};

/* Ids that are equal modulo 256 share a bit. */
static inline void id_set_add(uint8_t set[CTF_ID_SET_BYTES], uint32_t id)
{
	set[id / 8 % CTF_ID_SET_BYTES] |= (uint8_t)(1U << id % 8);
}

/* A compressed stream's file has this after its name, and one zstd frame for each packet. */
#define CTF_COMPRESSED_SUFFIX ".zst"

/* Packets that wait to be compressed are in files with this and a number. See segment.h. */
#define CTF_SEGMENT_INFIX ".plain"

#endif
