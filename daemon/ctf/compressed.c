// SPDX-License-Identifier: MIT
#include "daemon/ctf/compressed.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "daemon/ctf/compressor.h"
#include "daemon/ctf/packet-file.h"
#include "daemon/ctf/repair.h"
#include "daemon/ctf/stream-files.h"

#define SEGMENT_BYTES (4 * MIB)

/* A timer ends a segment of this age, long before the kernel would write it to the disk. */
#define SEGMENT_AGE_NS NS_PER_S

/* Segments must leave this much of the disk free, since the compressor needs room for frames. */
#define MIN_ROOM_BYTES (2 * SEGMENT_BYTES)

/* On a disk that is nearly full, a segment takes at most this share of the room. */
#define SEGMENTS_IN_ROOM 16

/* However little a session keeps of its archives, it may have this much in segments. */
#define MIN_WAITING_BYTES (64 * MIB)

static struct compressor *compressor_of(const struct stream *stream)
{
	return files_of(stream->trace)->compressor;
}

/* Makes a segment that stands for the stream's file number @serial. It may return NULL. */
static struct segment *segment_for(const struct stream *stream, uint64_t serial)
{
	AUTO_FREE char *path = stream_file_path(stream, serial, false);

	return compressor_new_segment(compressor_of(stream), output_of(stream->trace)->fd,
				      stream->trace->folder, strrchr(path, '/') + 1, stream->trace);
}

/* Returns the segment that the stream was writing, or NULL. */
static struct segment *segment_detach(struct stream *stream)
{
	struct segment *segment = stream->sink_data;

	stream_files_release(stream);
	stream->sink_data = NULL;
	return segment;
}

/* The ledger has each packet by the time that its stream is next used, so this is safe then. */
static void segment_end(struct stream *stream)
{
	struct segment *segment = segment_detach(stream);

	if (segment)
		compressor_add(compressor_of(stream), segment);
}

static void segment_discard(struct stream *stream)
{
	bool has_file = stream->fd >= 0;
	struct segment *segment = segment_detach(stream);

	if (!segment)
		return;
	if (has_file)
		packet_file_remove(segment->folder->fd, segment->name);
	compressor_free_segment(compressor_of(stream), segment);
}

static void file_drop(const struct stream *stream, uint64_t serial, bool waits)
{
	struct segment *like = segment_for(stream, serial);

	if (!like)
		return;
	compressor_drop(compressor_of(stream), like, waits);
	compressor_free_segment(compressor_of(stream), like);
}

/*
 * A rotation cannot begin until the last chunk is compressed. If streams outran the compressor
 * meanwhile, each chunk would be larger than the one before.
 */
static bool chunk_is_overdue(const struct sink *sink)
{
	uint64_t limit_bytes = READ_ONCE(sink->chunk_limit_bytes);

	return limit_bytes && READ_ONCE(sink->chunk_bytes) / 2 >= limit_bytes;
}

/* Returns the disk's free room. While the compressor is too far behind, the stream has to wait. */
static uint64_t room_await(const struct file_sink *files)
{
	uint64_t keep_bytes = files->keep_bytes ? READ_ONCE(*files->keep_bytes) : 0, room_bytes;
	uint64_t most_bytes = keep_bytes ? MAX(keep_bytes, MIN_WAITING_BYTES) : UINT64_MAX;
	struct statfs disk;

	do {
		/* A file system with no limit, such as ramfs, has no blocks. */
		bool is_known = !fstatfs(files->output->fd, &disk) && disk.f_blocks;

		room_bytes = is_known ? disk.f_bavail * (uint64_t)disk.f_bsize : UINT64_MAX;
	} while ((room_bytes < MIN_ROOM_BYTES || chunk_is_overdue(&files->sink) ||
		  compressor_waiting_bytes(files->compressor) > most_bytes) &&
		 compressor_advance(files->compressor));
	return room_bytes;
}

static int segment_begin(struct stream *stream)
{
	const struct stream_progress *done = &stream->done;
	AUTO_FREE char *index = NULL;
	struct segment *segment;
	uint64_t room_bytes;

	if (!done->file_packets && stream->most_files && done->nr_files >= stream->most_files)
		file_drop(stream, done->nr_files, false);
	room_bytes = room_await(files_of(stream->trace));
	stream->sink_data = segment = segment_for(stream, done->nr_files);
	if (!segment)
		return -errno;
	segment->name = format_text("%.*s" CTF_SEGMENT_INFIX "%" PRIu64,
				    (int)(strrchr(segment->target, '.') - segment->target),
				    segment->target, done->nr_packets);
	segment->first_sequence = done->nr_packets;
	segment->continues = done->file_packets;
	segment->most_bytes = MIN(SEGMENT_BYTES, room_bytes / SEGMENTS_IN_ROOM);
	segment->opened_ns = weft_now_ns();

	index = format_text("index/%s.idx", segment->name);
	stream->fd = path_open(segment->folder->fd, segment->name,
			       O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
	if (stream->fd < 0)
		return stream->fd;
	stream->index_fd = path_open(segment->folder->fd, index, O_WRONLY | O_CREAT | O_TRUNC);
	return MIN(stream->index_fd, 0);
}

static void compressed_close(struct stream *stream)
{
	segment_end(stream);
	stream_files_close(stream);
}

static int compressed_put_packet(struct stream *stream, const struct ctf_packet *header,
				 const struct packet *packet)
{
	WITH_RIGHTS(&output_of(stream->trace)->rights);
	struct segment *segment;
	int err;

	if (stream_file_is_full(stream, header)) {
		compressed_close(stream);
		stream->done.nr_files++;
	}
	err = stream->sink_data ? 0 : segment_begin(stream);
	segment = stream->sink_data;
	if (!segment)
		return err;
	if (!err)
		err = stream_files_append(stream, segment->size_bytes,
					  header->sequence - segment->first_sequence, header,
					  packet);
	if (err) {
		/* Compressing what the segment has may make room for the next packet. */
		(segment->size_bytes ? segment_end : segment_discard)(stream);
		return err;
	}
	segment->size_bytes += header->packet_bits / 8;
	segment->end_sequence = header->sequence + 1;
	segment->end_ns = header->end_ns;
	return 0;
}

/* Has the compressor note a gap, unless the stream's present file has all that it was given. */
static void target_verify(const struct stream *stream)
{
	struct segment *segment =
		stream->done.file_packets ? segment_for(stream, stream->done.nr_files) : NULL;

	if (!segment)
		return;
	segment->end_sequence = stream->done.nr_packets;
	segment->end_ns = stream->done.last_ns;
	compressor_add(compressor_of(stream), segment);
}

/* @cache points to a json_t pointer, NULL at first, so that many calls walk the queue only once. */
static bool file_is_absent(const struct stream *stream, uint64_t serial, void *cache)
{
	json_t **queued = cache;
	struct segment *like = segment_for(stream, serial);
	bool is_there;

	if (!like)
		return errno == ENOENT;
	/* The compressor makes the target before it lets go of a segment, so the order matters. */
	if (!*queued)
		*queued = compressor_targets(compressor_of(stream), like);
	is_there = json_object_get(*queued, like->target) ||
		   path_exists(like->folder->fd, like->target) ||
		   packet_file_has_plain_twin(like->folder->fd, like->target);
	compressor_free_segment(compressor_of(stream), like);
	return !is_there;
}

static bool present_file_is_absent(const struct stream *stream)
{
	AUTO_JSON *queued = NULL;

	return file_is_absent(stream, stream->done.nr_files, &queued);
}

/* If somebody has cut or removed the segment, the compressor will find that and note the gap. */
static bool segment_is_done(const struct stream *stream, enum stream_check occasion)
{
	const struct segment *segment = stream->sink_data;

	return occasion == CHECK_FLUSH || segment->size_bytes >= segment->most_bytes ||
	       (occasion == CHECK_TIMER && weft_now_ns() - segment->opened_ns >= SEGMENT_AGE_NS) ||
	       !stream_file_is_whole(stream, segment->size_bytes);
}

static int compressed_check(struct stream *stream, enum stream_check occasion)
{
	if (stream->sink_data && segment_is_done(stream, occasion))
		segment_end(stream);
	if (occasion == CHECK_PACKET && !stream->sink_data)
		repair_trace(stream->trace);
	if (occasion == CHECK_FLUSH && READ_ONCE(files_of(stream->trace)->is_watched)) {
		WITH_RIGHTS(&output_of(stream->trace)->rights);
		AUTO_JSON *queued = NULL;

		repair_check_filled(stream, file_is_absent, &queued);
		target_verify(stream);
	}
	return 0;
}

static void compressed_clear(struct stream *stream)
{
	WITH_RIGHTS(&output_of(stream->trace)->rights);
	uint64_t count = stream->done.nr_files + 1;

	segment_discard(stream);
	stream_files_close(stream);
	for (count = stream->most_files ? MIN(count, stream->most_files) : count; count; count--)
		file_drop(stream, count - 1, true);
	stream->done.nr_files = 0;
}

/* Cuts off the packets that the ledger lacks, since their events are still in the ring. */
static void unnoted_cut(const struct stream *stream, int folder_fd, const char *name)
{
	AUTO_PACKET_FILE struct packet_file file;
	struct ctf_packet first;

	if (packet_file_open(&file, folder_fd, name, 0, stream->done.nr_packets) || file.is_sound ||
	    packet_file_read(&file, 0, &first) <= 0 || first.stream_id != stream->class_id ||
	    first.stream_instance_id != stream->instance_id)
		return;
	if (!packet_file_scan(&file, stream->done.nr_packets))
		packet_file_cut(&file);
}

static void segment_resume(struct segment *segment, void *arg)
{
	const struct stream *stream = arg;

	if (!segment->name)
		return;
	unnoted_cut(stream, segment->folder->fd, segment->name);
	/* The stream's next segment gets the name of one that had no noted packet. */
	if (!path_exists(segment->folder->fd, segment->name)) {
		free(segment->name);
		segment->name = NULL;
	}
	segment->continues =
		segment->first_sequence > stream->done.nr_packets - stream->done.file_packets;
}

/* The target has an unnoted packet only if "weft recover" has compressed its segment. */
static void file_resume(const struct stream *stream, uint64_t serial)
{
	struct segment *like = segment_for(stream, serial);

	if (!like)
		return;
	compressor_visit(compressor_of(stream), like, segment_resume, (void *)stream);
	unnoted_cut(stream, like->folder->fd, like->target);
	compressor_free_segment(compressor_of(stream), like);
}

/* The compressor has adopted the last daemon's segments, and is held. */
static enum stream_remains compressed_resume(struct stream *stream, bool rotated)
{
	WITH_RIGHTS(&output_of(stream->trace)->rights);

	/* The new chunk has no file yet. If the old one still has, it could not be archived. */
	if (rotated && present_file_is_absent(stream))
		return STREAM_ARCHIVED;
	if (stream->file_limit_bytes)
		file_resume(stream, stream->done.nr_files + 1);
	file_resume(stream, stream->done.nr_files);
	if (stream->done.file_packets && present_file_is_absent(stream)) {
		stream_files_close(stream);
		return STREAM_REMOVED;
	}
	target_verify(stream);
	add_relaxed(&stream->trace->sink->chunk_bytes, stream->done.size_bytes);
	return STREAM_CONTINUES;
}

static const struct sink_ops compressed_ops = {
	.name = "files",
	.put_metadata = files_put_metadata,
	.put_packet = compressed_put_packet,
	.check = compressed_check,
	.close = compressed_close,
	.clear = compressed_clear,
	.resume = compressed_resume,
};

void file_sink_compress(struct file_sink *files)
{
	files->sink.ops = &compressed_ops;
	files->sink.compresses = true;
	files->compressor = compressor_create(&files->output->rights, files->notes);
}
