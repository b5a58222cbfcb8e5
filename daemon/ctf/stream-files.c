// SPDX-License-Identifier: MIT
#include "daemon/ctf/stream-files.h"

#include <inttypes.h>

char *stream_file_path(const struct stream *stream, uint64_t serial, bool index)
{
	char number[24] = "";

	if (stream->file_limit_bytes)
		snprintf(number, sizeof(number), "_%" PRIu64,
			 stream->most_files ? serial % stream->most_files : serial);
	return format_text("%s/%s%s%s%s", stream->trace->folder, index ? "index/" : "",
			   stream->name, number, index ? ".idx" : "");
}

void stream_files_close(struct stream *stream)
{
	close_at(&stream->fd);
	close_at(&stream->index_fd);
	stream->fd = stream->index_fd = -1;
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
