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

int index_append(int index_fd, uint64_t number, uint64_t offset, const struct ctf_packet *header)
{
	struct ctf_index_header start = { htobe32(CTF_INDEX_MAGIC), htobe32(1), htobe32(1),
					  htobe32(sizeof(struct ctf_index_entry)) };
	int err = number ? 0 : output_append(index_fd, 0, &start, sizeof(start));
	struct ctf_index_entry entry = {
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

	return err ? err : output_append(index_fd, index_offset(number), &entry, sizeof(entry));
}
