// SPDX-License-Identifier: MIT
#include "daemon/ctf/stream-files.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/ctf/index.h"

char *stream_file_path(const struct stream *stream, uint64_t serial, bool index)
{
	char number[24] = "";

	if (stream->file_limit_bytes)
		snprintf(number, sizeof(number), "_%" PRIu64,
			 stream->most_files ? serial % stream->most_files : serial);
	return format_text("%s/%s%s%s%s", stream->trace->folder, index ? "index/" : "",
			   stream->name, number, index ? ".idx" : "");
}

bool stream_file_is_full(const struct stream *stream, const struct ctf_packet *header)
{
	return stream->file_limit_bytes && stream->done.size_bytes &&
	       stream->done.size_bytes + header->packet_bits / 8 > stream->file_limit_bytes;
}

bool stream_file_is_whole(const struct stream *stream, uint64_t size_bytes)
{
	struct stat st;

	return stream->index_fd >= 0 && !fstat(stream->fd, &st) && st.st_nlink &&
	       (uint64_t)st.st_size == size_bytes;
}

int stream_files_append(struct stream *stream, uint64_t offset, uint64_t number,
			const struct ctf_packet *header, const struct packet *packet)
{
	int err = output_append(stream->fd, offset, header, (size_t)(header->packet_bits / 8));
	struct index_entry entry;

	if (err)
		return err;
	index_entry_init(&entry, offset, header);
	memcpy(entry.extra.event_ids, packet->event_ids, sizeof(packet->event_ids));
	err = index_append(stream->index_fd, LONG_ENTRY_BYTES, number, &entry);
	if (err)
		return ftruncate(stream->fd, (off_t)offset) ? -errno : err;
	if (!stream->done.file_packets)
		stream->file_begin_ns = header->begin_ns;
	trace_extend(stream->trace, header->begin_ns, header->end_ns);
	return 0;
}

void stream_files_release(struct stream *stream)
{
	close_at(&stream->fd);
	close_at(&stream->index_fd);
	stream->fd = stream->index_fd = -1;
}

void stream_files_close(struct stream *stream)
{
	stream_files_release(stream);
	stream->done.size_bytes = stream->done.file_packets = 0;
}

void stream_files_remove(const struct stream *stream, uint64_t serial)
{
	AUTO_FREE char *data = stream_file_path(stream, serial, false);
	AUTO_FREE char *index = stream_file_path(stream, serial, true);

	output_remove(output_of(stream->trace), data);
	output_remove(output_of(stream->trace), index);
}

void stream_files_discard(struct stream *stream)
{
	if (stream->fd >= 0)
		stream_files_remove(stream, stream->done.nr_files);
	stream_files_close(stream);
}
