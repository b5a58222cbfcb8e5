/* SPDX-License-Identifier: MIT */
/* The index of a stream's file, which has an entry for each packet. */
#ifndef WEFTD_CTF_INDEX_H
#define WEFTD_CTF_INDEX_H

#include <stdbool.h>

#include "daemon/ctf/ctf.h"

/* Returns whether a packet of a sound size starts at @offset of a stream's file. */
bool packet_header_read(int fd, uint64_t offset, struct ctf_packet *header);

static inline uint64_t index_offset(uint64_t nr_entries)
{
	return sizeof(struct ctf_index_header) + nr_entries * sizeof(struct ctf_index_entry);
}

/* Writes the entry of packet @number, which is at @offset. Entry 0 brings the index's header. */
int index_append(int index_fd, uint64_t number, uint64_t offset, const struct ctf_packet *header);

#endif
