// SPDX-License-Identifier: MIT
#include "daemon/ctf/files.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/ctf/compressor.h"
#include "daemon/ctf/index.h"
#include "daemon/ctf/repair.h"
#include "daemon/ctf/stream-files.h"

int files_put_metadata(struct sink *sink, struct trace *trace)
{
	AUTO_FREE char *index = format_text("%s/index", trace->folder);
	int err = trace->is_stored ? 0 : output_make_folder(output_of(trace), index);
	AUTO_FREE char *text = NULL;
	size_t size_bytes;

	if (err || files_of(trace)->withholds_metadata)
		return err;
	text = trace_metadata(trace, &size_bytes);
	trace->stored_bytes = size_bytes;
	return text ? metadata_files_put(&files_of(trace)->metadata, trace->folder, text,
					 size_bytes) :
		      -ENOMEM;
}

enum finding {
	FILE_ABSENT,
	FILE_NOTED,
	FILE_UNNOTED, /* it was begun after the stream's progress was last noted */
	FILE_UNKNOWN, /* it cannot be read, or is not this stream's */
};

static enum finding file_examine(const struct stream *stream, uint64_t serial)
{
	AUTO_FREE char *path = stream_file_path(stream, serial, false);
	AUTO_CLOSE int fd = output_open(output_of(stream->trace), path, O_RDONLY);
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

/* Removes an unnoted file, whose events are still in the ring, or the index of an absent one. */
static enum finding file_withdraw(const struct stream *stream, uint64_t serial)
{
	enum finding finding = file_examine(stream, serial);

	if (finding == FILE_ABSENT || finding == FILE_UNNOTED)
		stream_files_remove(stream, serial);
	return finding;
}

static bool file_cut(int fd, uint64_t size_bytes)
{
	return lseek(fd, 0, SEEK_END) >= (off_t)size_bytes && !ftruncate(fd, (off_t)size_bytes);
}

static bool file_reopen(struct stream *stream)
{
	AUTO_FREE char *path = stream_file_path(stream, stream->done.nr_files, false);

	stream->fd = output_open(output_of(stream->trace), path, O_WRONLY | O_APPEND);
	return file_cut(stream->fd, stream->done.size_bytes);
}

/* An index with short entries is left closed, so the stream's next check writes it afresh. */
static bool index_reopen(struct stream *stream)
{
	AUTO_FREE char *path = stream_file_path(stream, stream->done.nr_files, true);
	int fd = output_open(output_of(stream->trace), path, O_RDWR);
	uint32_t entry_bytes = index_entry_bytes(fd);
	bool is_whole =
		entry_bytes && file_cut(fd, index_offset(entry_bytes, stream->done.file_packets));

	if (entry_bytes == LONG_ENTRY_BYTES)
		stream->index_fd = fd;
	else
		close_at(&fd);
	return is_whole;
}

/* Fails if the files are shorter than the stream's progress says, or are another stream's. */
static int files_reopen(struct stream *stream)
{
	enum finding finding;

	if (stream->file_limit_bytes)
		file_withdraw(stream, stream->done.nr_files + 1);
	finding = file_withdraw(stream, stream->done.nr_files);
	if (finding == FILE_UNKNOWN)
		return -1;
	if (finding != FILE_NOTED || !stream->done.file_packets) {
		stream_files_close(stream);
		return 0;
	}
	if (!file_reopen(stream) || !index_reopen(stream))
		return -1;
	add_relaxed(&stream->trace->sink->chunk_bytes, stream->done.size_bytes);
	return 0;
}

static enum stream_remains files_resume(struct stream *stream, bool rotated)
{
	bool had_file = stream->done.file_packets;

	/* The new chunk has no file yet. If the old one still has, it could not be archived. */
	if (rotated && file_examine(stream, stream->done.nr_files) != FILE_NOTED)
		return STREAM_ARCHIVED;
	if (files_reopen(stream))
		return STREAM_CHANGED;
	return had_file && stream->fd < 0 ? STREAM_REMOVED : STREAM_CONTINUES;
}

static void files_clear(struct stream *stream)
{
	stream_files_discard(stream);
	if (stream->most_files && stream->done.nr_files > stream->most_files)
		stream->done.nr_files = stream->most_files;
	while (stream->done.nr_files)
		stream_files_remove(stream, --stream->done.nr_files);
}

static int files_create(struct stream *stream)
{
	AUTO_FREE char *data = stream_file_path(stream, stream->done.nr_files, false);
	AUTO_FREE char *index = stream_file_path(stream, stream->done.nr_files, true);

	if (stream->most_files && stream->done.nr_files >= stream->most_files)
		stream_files_remove(stream, stream->done.nr_files);

	/* If the file is cut just before a write, appending leaves it too short, which we notice.
	 */
	stream->fd =
		output_open(output_of(stream->trace), data, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
	if (stream->fd < 0)
		return stream->fd;
	stream->index_fd = output_create(output_of(stream->trace), index);
	return stream->index_fd < 0 ? stream->index_fd : 0;
}

static int files_put_packet(struct stream *stream, const struct ctf_packet *header,
			    const struct packet *packet)
{
	/* Root's capabilities would let a client pass a quota, and use a disk's reserved blocks. */
	WITH_RIGHTS(&output_of(stream->trace)->rights);
	int err;

	if (stream_file_is_full(stream, header)) {
		stream_files_close(stream);
		stream->done.nr_files++;
	}
	err = stream->fd < 0 ? files_create(stream) : 0;
	if (!err)
		err = stream_files_append(stream, stream->done.size_bytes,
					  stream->done.file_packets, header, packet);
	/* Readers refuse a file with no packet. */
	if (err && !stream->done.file_packets)
		stream_files_discard(stream);
	return err;
}

static const struct sink_ops file_ops = {
	.name = "files",
	.put_metadata = files_put_metadata,
	.put_packet = files_put_packet,
	.check = repair_stream,
	.close = stream_files_close,
	.clear = files_clear,
	.resume = files_resume,
};

void file_sink_init(struct file_sink *files, struct output *output)
{
	*files = (struct file_sink){ .sink.ops = &file_ops, .output = output };
	pthread_mutex_init(&files->reclaim_lock, NULL);
	metadata_files_init(&files->metadata, output, &files->sink.write_errno);
}

static int failure_keep(struct file_sink *files, int err)
{
	if (err)
		WRITE_ONCE(files->sink.write_errno, -err);
	return err;
}

void file_sink_settle(struct file_sink *files)
{
	failure_keep(files, metadata_files_settle(&files->metadata, "."));
}

void file_sink_catch_up(struct file_sink *files, uint64_t most_bytes)
{
	if (!files->compressor || compressor_waiting_bytes(files->compressor) > most_bytes)
		return;
	ON_FILES_OF(&files->output->rights);
	int err = compressor_await(files->compressor);

	/* No event is lost, so this is a failure only if no note can tell of it. */
	if (!files->notes)
		failure_keep(files, err);
}

void file_sink_end(struct file_sink *files)
{
	struct compressor *compressor = files->compressor;

	if (!compressor)
		return;
	files->compressor = NULL;
	MAY_WAIT;
	compressor_destroy(compressor);
}

int file_sink_sync_moved(struct file_sink *files, const char *path)
{
	int settle_err = metadata_files_settle(&files->metadata, path), err;

	file_sink_catch_up(files, UINT64_MAX);
	err = output_sync(files->output, path);
	return failure_keep(files, settle_err ? settle_err : err);
}

int file_sink_sync(struct file_sink *files)
{
	if (files->output->fd < 0)
		return 0;
	metadata_files_promise(&files->metadata);
	metadata_files_await(&files->metadata);
	return file_sink_sync_moved(files, ".");
}

void file_sink_resume_trace(struct file_sink *files, struct trace *trace)
{
	AUTO_FREE char *path = format_text("%s/metadata", trace->folder);
	AUTO_FREE char *whole = output_read(files->output, path, &(size_t){ 0 });

	trace_resume(trace, whole);
}
