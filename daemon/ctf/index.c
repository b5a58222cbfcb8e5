// SPDX-License-Identifier: MIT
#include "daemon/ctf/index.h"

#include <endian.h>

#include "daemon/base/output.h"

bool packet_header_read(int fd, uint64_t offset, struct ctf_packet *header)
{
	return pread(fd, header, sizeof(*header), (off_t)offset) == sizeof(*header) &&
	       header->magic == CTF_PACKET_MAGIC && header->packet_bits % 8 == 0 &&
	       header->packet_bits / 8 >= sizeof(*header);
}

uint32_t index_entry_bytes(int index_fd)
{
	struct ctf_index_header start;
	uint32_t entry_bytes;

	if (pread(index_fd, &start, sizeof(start), 0) != sizeof(start) ||
	    be32toh(start.magic) != CTF_INDEX_MAGIC)
		return 0;
	entry_bytes = be32toh(start.entry_bytes);
	if (entry_bytes != LONG_ENTRY_BYTES && entry_bytes != sizeof(struct ctf_index_entry))
		return 0;
	return entry_bytes;
}

void index_entry_init(struct index_entry *entry, uint64_t offset, const struct ctf_packet *header)
{
	entry->extra = (struct ctf_index_extra){ 0 };
	entry->common = (struct ctf_index_entry){
		.offset = htobe64(offset),
		.packet_bits = htobe64(header->packet_bits),
		.content_bits = htobe64(header->content_bits),
		.begin_ns = htobe64(header->begin_ns),
		.end_ns = htobe64(header->end_ns),
		.events_discarded = htobe64(header->events_discarded),
		.stream_id = htobe64(header->stream_id),
		.stream_instance_id = htobe64(header->stream_instance_id),
		.sequence = htobe64(header->sequence),
	};
}

bool index_read(int index_fd, uint32_t entry_bytes, uint64_t number, struct index_entry *entry)
{
	*entry = (struct index_entry){ 0 };
	return pread(index_fd, entry, entry_bytes, (off_t)index_offset(entry_bytes, number)) ==
	       (ssize_t)entry_bytes;
}

int index_append(int index_fd, uint32_t entry_bytes, uint64_t number,
		 const struct index_entry *entry)
{
	struct ctf_index_header start = { htobe32(CTF_INDEX_MAGIC), htobe32(1), htobe32(1),
					  htobe32(entry_bytes) };
	int err = number ? 0 : output_append(index_fd, 0, &start, sizeof(start));

	if (err)
		return err;
	return output_append(index_fd, index_offset(entry_bytes, number), entry, entry_bytes);
}
