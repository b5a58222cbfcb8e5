/* SPDX-License-Identifier: MIT */
/* The index of a stream's file, which has an entry for each packet. */
#ifndef WEFTD_CTF_INDEX_H
#define WEFTD_CTF_INDEX_H

#include <stdbool.h>

#include "daemon/ctf/ctf.h"

/* An entry as it is in the file, and so big-endian. */
struct index_entry {
	struct ctf_index_entry common;
	struct ctf_index_extra extra;
};

/* The size of the entries in a new index. Those of an index that we found may lack @extra. */
#define LONG_ENTRY_BYTES ((uint32_t)sizeof(struct index_entry))

/* Returns whether a packet of a sound size starts at @offset of a stream's file. */
bool packet_header_read(int fd, uint64_t offset, struct ctf_packet *header);

static inline uint64_t index_offset(uint32_t entry_bytes, uint64_t nr_entries)
{
	return sizeof(struct ctf_index_header) + nr_entries * entry_bytes;
}

/* Returns the size of the entries of an index, or 0 unless it has a header that we know. */
uint32_t index_entry_bytes(int index_fd);

/* Makes the entry of the packet at @offset. It has no frame, and its ids are unknown. */
void index_entry_init(struct index_entry *entry, uint64_t offset, const struct ctf_packet *header);

/* Returns whether the index has entry @number. What a short entry lacks is zeroes. */
bool index_read(int index_fd, uint32_t entry_bytes, uint64_t number, struct index_entry *entry);

/* Writes entry @number. Entry 0 brings the index's header. */
int index_append(int index_fd, uint32_t entry_bytes, uint64_t number,
		 const struct index_entry *entry);

#endif
