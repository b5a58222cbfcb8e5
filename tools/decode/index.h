/* SPDX-License-Identifier: MIT */
/*
 * Reads the index of a stream's file. An entry is only a hint, until the packet's own header is
 * found to agree with it. An index that is missing or not valid has no entries.
 */
#ifndef WEFT_DECODE_INDEX_H
#define WEFT_DECODE_INDEX_H

#include "tools/decode/packet.h"

#define INDEX_CACHE_BYTES 8192

struct packet_index {
	int fd;
	bool is_of_frames; /* the file is compressed */
	int64_t epoch_offset_ns;
	uint32_t entry_bytes;
	uint64_t nr_entries;
	uint64_t cache_offset, cache_bytes;
	uint8_t cache[INDEX_CACHE_BYTES];
};

struct indexed_packet {
	struct packet_head head; /* with no channel and no CPU */
	bool has_ids;
	uint8_t event_ids[CTF_ID_SET_BYTES];
};

/* Returns the path of the index of the stream's file at @path. The caller frees it. */
char *index_path_of(const char *path);

/* Takes over @fd, which may be -1, and reads no more than @size_bytes of it. */
struct packet_index *index_open(int fd, uint64_t size_bytes, bool is_of_frames,
				int64_t epoch_offset_ns);
void index_close(struct packet_index *index);

/* Returns false if there is no such entry. */
bool index_get(struct packet_index *index, uint64_t number, struct indexed_packet *entry);

/* Finds the entry of the packet at @offset of the file. */
bool index_find(struct packet_index *index, uint64_t offset, uint64_t *number,
		struct indexed_packet *entry);

bool indexed_packet_is(const struct indexed_packet *entry, const struct packet_head *head);

#endif
