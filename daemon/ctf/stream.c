// SPDX-License-Identifier: MIT
#include "daemon/ctf/stream.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/relay/relay.h"

void stream_init(struct stream *stream, struct trace *trace, char *name, uint32_t class_id,
		 uint32_t instance_id)
{
	*stream = (struct stream){
		.trace = trace,
		.name = name,
		.class_id = class_id,
		.instance_id = instance_id,
		.fd = -1,
		.index_fd = -1,
	};
}

static char *file_path(const struct stream *stream, uint64_t serial, bool index)
{
	char number[24] = "";

	if (stream->file_limit_bytes)
		snprintf(number, sizeof(number), "_%" PRIu64,
			 stream->most_files ? serial % stream->most_files : serial);
	return format_text("%s/%s%s%s%s", stream->trace->folder, index ? "index/" : "",
			   stream->name, number, index ? ".idx" : "");
}

static void files_close(struct stream *stream)
{
	close_at(&stream->fd);
	close_at(&stream->index_fd);
	stream->fd = stream->index_fd = -1;
	stream->done.size_bytes = stream->done.file_packets = 0;
}

void stream_close(struct stream *stream)
{
	files_close(stream);
	free(stream->name);
}

static void files_remove(const struct stream *stream, uint64_t serial)
{
	AUTO_FREE char *data = file_path(stream, serial, false);
	AUTO_FREE char *index = file_path(stream, serial, true);

	output_remove(stream->trace->output, data);
	output_remove(stream->trace->output, index);
}

static void open_files_remove(struct stream *stream)
{
	if (stream->fd >= 0)
		files_remove(stream, stream->done.nr_files);
	files_close(stream);
}

void stream_restart(struct stream *stream)
{
	files_close(stream);
	stream->done = (struct stream_progress){ .last_ns = stream->done.last_ns };
}

bool packet_header_read(int fd, uint64_t offset, struct ctf_packet *header)
{
	return pread(fd, header, sizeof(*header), (off_t)offset) == sizeof(*header) &&
	       header->magic == CTF_PACKET_MAGIC && header->packet_bits % 8 == 0 &&
	       header->packet_bits / 8 >= sizeof(*header);
}

enum finding {
	FILE_ABSENT,
	FILE_NOTED,
	FILE_UNNOTED, /* it was begun after the stream's progress was last noted */
	FILE_UNKNOWN, /* it cannot be read, or is not this stream's */
};

static enum finding file_examine(const struct stream *stream, uint64_t serial)
{
	AUTO_FREE char *path = file_path(stream, serial, false);
	AUTO_CLOSE int fd = output_open(stream->trace->output, path, O_RDONLY);
	struct ctf_packet header;

	if (fd < 0)
		return fd == -ENOENT ? FILE_ABSENT : FILE_UNKNOWN;
	if (!lseek(fd, 0, SEEK_END))
		return FILE_UNNOTED;
	if (!packet_header_read(fd, 0, &header) || header.stream_id != stream->class_id ||
	    header.stream_instance_id != stream->instance_id)
		return FILE_UNKNOWN;
	return header.sequence < stream->done.nr_packets ? FILE_NOTED : FILE_UNNOTED;
}

bool stream_is_in_place(const struct stream *stream)
{
	return file_examine(stream, stream->done.nr_files) == FILE_NOTED;
}

/* Removes an unnoted file, whose events are still in the ring, or the index of an absent one. */
static enum finding file_withdraw(const struct stream *stream, uint64_t serial)
{
	enum finding finding = file_examine(stream, serial);

	if (finding == FILE_ABSENT || finding == FILE_UNNOTED)
		files_remove(stream, serial);
	return finding;
}

static bool file_reopen(struct stream *stream, bool index, uint64_t size_bytes)
{
	AUTO_FREE char *path = file_path(stream, stream->done.nr_files, index);
	int *fd = index ? &stream->index_fd : &stream->fd;

	*fd = output_open(stream->trace->output, path, O_WRONLY);
	return lseek(*fd, 0, SEEK_END) >= (off_t)size_bytes && !ftruncate(*fd, (off_t)size_bytes);
}

int stream_resume(struct stream *stream)
{
	enum finding finding;

	if (stream->file_limit_bytes)
		file_withdraw(stream, stream->done.nr_files + 1);
	finding = file_withdraw(stream, stream->done.nr_files);
	if (finding == FILE_UNKNOWN)
		return -1;
	if (finding != FILE_NOTED || !stream->done.file_packets) {
		files_close(stream);
		return 0;
	}
	if (!file_reopen(stream, false, stream->done.size_bytes) ||
	    !file_reopen(stream, true, index_offset(stream->done.file_packets)))
		return -1;
	add_relaxed(&stream->trace->output->chunk_bytes, stream->done.size_bytes);
	return 0;
}

void stream_clear(struct stream *stream)
{
	open_files_remove(stream);
	if (stream->most_files && stream->done.nr_files > stream->most_files)
		stream->done.nr_files = stream->most_files;
	while (stream->done.nr_files)
		files_remove(stream, --stream->done.nr_files);
	stream->done.nr_packets = stream->done.discarded = 0;
}

static int files_create(struct stream *stream)
{
	AUTO_FREE char *data = file_path(stream, stream->done.nr_files, false);
	AUTO_FREE char *index = file_path(stream, stream->done.nr_files, true);

	if (stream->most_files && stream->done.nr_files >= stream->most_files)
		files_remove(stream, stream->done.nr_files);

	stream->fd = output_create(stream->trace->output, data);
	if (stream->fd < 0)
		return stream->fd;
	stream->index_fd = output_create(stream->trace->output, index);
	return stream->index_fd < 0 ? stream->index_fd : 0;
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

static int packet_append(struct stream *stream, const struct packet *packet,
			 struct ctf_packet *header)
{
	struct ctf_trailer trailer = { packet->ring_pos };
	int err = trace_commit(stream->trace);

	memcpy(header->uuid, stream->trace->identity.uuid, sizeof(header->uuid));
	memcpy(packet->bytes, header, sizeof(*header));
	memcpy(packet->bytes + packet->size_bytes, &trailer, sizeof(trailer));
	if (stream->relayed)
		return err ? err : relay_write(stream, (void *)packet->bytes, packet->nr_events);
	if (stream->file_limit_bytes && stream->done.size_bytes &&
	    stream->done.size_bytes + header->packet_bits / 8 > stream->file_limit_bytes) {
		files_close(stream);
		stream->done.nr_files++;
	}
	if (!err && stream->fd < 0)
		err = files_create(stream);
	if (err)
		return err;
	err = output_append(stream->fd, stream->done.size_bytes, packet->bytes,
			    (size_t)(header->packet_bits / 8));
	if (err)
		return err;
	err = index_append(stream->index_fd, stream->done.file_packets, stream->done.size_bytes,
			   header);
	return err && ftruncate(stream->fd, (off_t)stream->done.size_bytes) ? -errno : err;
}

int stream_write(struct stream *stream, const struct packet *packet, uint64_t discarded)
{
	struct ctf_packet header = {
		.magic = CTF_PACKET_MAGIC,
		.stream_id = stream->class_id,
		.stream_instance_id = stream->instance_id,
		.begin_ns = packet->begin_ns,
		.end_ns = packet->end_ns,
		.content_bits = 8 * (uint64_t)packet->size_bytes,
		.packet_bits = 8 * (uint64_t)(packet->size_bytes + sizeof(struct ctf_trailer)),
		.sequence = stream->done.nr_packets,
		/*
		 * Readers report differences, so losses in a first packet would come with no count.
		 */
		.events_discarded = stream->done.nr_packets ? discarded : 0,
		.cpu = packet->cpu,
	};
	int err = packet_append(stream, packet, &header);

	if (err && stream->relayed)
		return err;
	if (err) {
		/* Readers refuse a file with no packet. */
		if (!stream->done.file_packets)
			open_files_remove(stream);
		WRITE_ONCE(stream->trace->output->write_errno, -err);
		return err;
	}
	stream->done.size_bytes += header.packet_bits / 8;
	stream->done.file_packets++;
	stream->done.nr_packets++;
	stream->done.last_ns = packet->end_ns;
	stream->done.discarded = header.events_discarded;
	return 0;
}
