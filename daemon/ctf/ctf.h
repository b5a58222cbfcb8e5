/* SPDX-License-Identifier: MIT */
/* The binary layouts of a trace, which metadata.c describes to readers. */
#ifndef WEFTD_CTF_CTF_H
#define WEFTD_CTF_CTF_H

#include <stdint.h>

#define CTF_FORMAT_VERSION 1
#define CTF_PACKET_MAGIC 0xc1fc1fc1U
#define CTF_UUID_BYTES 16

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

#endif
