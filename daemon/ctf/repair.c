// SPDX-License-Identifier: MIT
#include "daemon/ctf/repair.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/ctf/index.h"
#include "daemon/ctf/stream-files.h"

void repair_note_removal(const struct trace *trace, uint64_t begin_ns, uint64_t end_ns)
{
	const struct gap gap = { .cause = GAP_FILE_CHANGED,
				 .domain = trace->identity.domain,
				 .uid = trace->identity.uid,
				 .begin_ns = begin_ns,
				 .end_ns = end_ns };

	if (!files_of(trace)->notes)
		return;
	if (gap.domain == DOMAIN_KERNEL)
		gap_note(files_of(trace)->notes, &gap, "the kernel");
	else
		gap_note(files_of(trace)->notes, &gap, "user %u", gap.uid);
}

void repair_output(struct file_sink *files)
{
	MAY_WAIT;
	struct error error;

	if (!files->notes)
		return;
	pthread_mutex_lock(&files->reclaim_lock);
	if (output_reclaim(files->output, &error))
		note(files->notes, "the output folder was removed, and %.*s",
		     (int)strcspn(error.text, "\n"), error.text);
	pthread_mutex_unlock(&files->reclaim_lock);
}

/* Only a name that has gone counts. A failure such as EMFILE says nothing about the file. */
static bool is_absent(struct output *output, const char *folder, const char *name)
{
	AUTO_FREE char *path = format_text("%s/%s", folder, name);

	return output_stat(output, path, &(struct stat){ 0 }) == -ENOENT;
}

void repair_trace(struct trace *trace)
{
	MAY_WAIT;
	struct file_sink *files = files_of(trace);
	bool is_damaged = false;

	if (!files->notes)
		return;
	repair_output(files);
	pthread_mutex_lock(&trace->commit_lock);
	if (trace->is_stored) {
		/* This also covers the files of buffers that are finished, and have no stream. */
		if (is_absent(files->output, trace->folder, ".") && trace->last_ns)
			repair_note_removal(trace, trace->first_ns, trace->last_ns);
		is_damaged = is_absent(files->output, trace->folder, "index") ||
			     metadata_file_has_changed(files->output, trace->folder,
						       trace->stored_bytes);
	}
	if (is_damaged)
		trace_mark_unstored(trace);
	pthread_mutex_unlock(&trace->commit_lock);
	if (is_damaged)
		trace_commit(trace);
}

static bool is_same_file(int fd, const struct stat *named)
{
	struct stat opened;

	return !fstat(fd, &opened) && opened.st_dev == named->st_dev &&
	       opened.st_ino == named->st_ino;
}

/* Whether the name no longer leads to the open file, or that is not as we left it. */
static bool file_has_changed(const struct stream *stream, bool index)
{
	AUTO_FREE char *path = stream_file_path(stream, stream->done.nr_files, index);
	uint64_t size_bytes = index ? index_offset(LONG_ENTRY_BYTES, stream->done.file_packets) :
				      stream->done.size_bytes;
	struct stat st;
	int err = output_stat(output_of(stream->trace), path, &st);

	if (err)
		return err == -ENOENT;
	return !is_same_file(index ? stream->index_fd : stream->fd, &st) ||
	       (uint64_t)st.st_size != size_bytes;
}

/* Returns how far the file still has the stream's packets, whole and in order. */
static struct stream_progress remains_measure(const struct stream *stream, int fd)
{
	const struct stream_progress *done = &stream->done;
	struct stream_progress kept = { .nr_files = done->nr_files,
					.nr_packets = done->nr_packets - done->file_packets,
					.last_ns = stream->file_begin_ns };
	uint64_t size_bytes = (uint64_t)MAX(lseek(fd, 0, SEEK_END), 0);
	struct ctf_packet header;

	while (kept.file_packets < done->file_packets &&
	       packet_header_read(fd, kept.size_bytes, &header) &&
	       header.packet_bits / 8 <= size_bytes - kept.size_bytes &&
	       !memcmp(header.uuid, stream->trace->identity.uuid, sizeof(header.uuid)) &&
	       header.stream_id == stream->class_id &&
	       header.stream_instance_id == stream->instance_id &&
	       header.sequence == kept.nr_packets) {
		kept.size_bytes += header.packet_bits / 8;
		kept.file_packets++;
		kept.nr_packets++;
		kept.last_ns = header.end_ns;
		kept.discarded = header.events_discarded;
	}
	return kept;
}

/* A file that somebody put in place of ours is not ours to remove. Readers pass over it now. */
static void stranger_hide(const struct stream *stream, const char *path)
{
	struct output *output = output_of(stream->trace);
	struct stat st;

	if (!output_stat(output, path, &st) && !is_same_file(stream->fd, &st))
		path_hide(output->fd, path);
}

/* Takes the stream back to the last packet that its file still has. */
static int file_repair(struct stream *stream)
{
	AUTO_FREE char *path = stream_file_path(stream, stream->done.nr_files, false);
	AUTO_CLOSE int fd = output_open(output_of(stream->trace), path, O_RDWR | O_APPEND);
	struct stream_progress kept = remains_measure(stream, fd);

	if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM)
		return fd;
	if (kept.file_packets < stream->done.file_packets)
		repair_note_removal(stream->trace, kept.last_ns, stream->done.last_ns);
	if (!kept.file_packets) {
		stranger_hide(stream, path);
		stream_files_discard(stream);
	} else if (ftruncate(fd, (off_t)kept.size_bytes) || dup3(fd, stream->fd, O_CLOEXEC) < 0) {
		return -errno;
	}
	kept.last_ns = stream->done.last_ns;
	stream->done = kept;
	return 0;
}

static int index_rebuild(struct stream *stream)
{
	struct output *output = output_of(stream->trace);
	AUTO_FREE char *data = stream_file_path(stream, stream->done.nr_files, false);
	AUTO_FREE char *path = stream_file_path(stream, stream->done.nr_files, true);
	AUTO_CLOSE int data_fd = output_open(output, data, O_RDONLY);
	uint64_t offset = 0;
	int err;

	close_at(&stream->index_fd);
	output_remove(output, path);
	stream->index_fd = data_fd < 0 ? data_fd : output_create(output, path);
	err = MIN(stream->index_fd, 0);
	for (uint64_t i = 0; !err && i < stream->done.file_packets; i++) {
		struct index_entry entry;
		struct ctf_packet header;

		if (!packet_header_read(data_fd, offset, &header)) {
			err = -EIO;
			break;
		}
		index_entry_init(&entry, offset, &header);
		err = index_append(stream->index_fd, LONG_ENTRY_BYTES, i, &entry);
		offset += header.packet_bits / 8;
	}
	if (!err)
		return 0;
	/* Readers do without an index, and the next packet tries again. */
	close_at(&stream->index_fd);
	stream->index_fd = -1;
	output_remove(output, path);
	return err;
}

static bool plain_file_is_absent(const struct stream *stream, uint64_t serial, void *arg)
{
	AUTO_FREE char *path = stream_file_path(stream, serial, false);

	return is_absent(output_of(stream->trace), ".", path);
}

/* The times of a filled file are not kept, so the gap spans all of them. */
void repair_check_filled(struct stream *stream,
			 bool (*file_is_absent)(const struct stream *stream, uint64_t serial,
						void *arg),
			 void *arg)
{
	uint64_t end = stream->done.nr_files, nr_absent = 0;
	uint64_t first =
		stream->most_files && end >= stream->most_files ? end + 1 - stream->most_files : 0;

	for (uint64_t serial = first; serial < end; serial++)
		nr_absent += file_is_absent(stream, serial, arg);
	if (nr_absent > stream->nr_absent_files)
		repair_note_removal(stream->trace, 0,
				    stream->file_begin_ns ? stream->file_begin_ns :
							    stream->done.last_ns);
	stream->nr_absent_files = nr_absent;
}

static bool is_due(const struct stream *stream, enum stream_check occasion)
{
	if (occasion != CHECK_PACKET && !READ_ONCE(files_of(stream->trace)->is_watched))
		return false;
	if (stream->fd < 0)
		return occasion != CHECK_TIMER;
	return occasion == CHECK_FLUSH || !stream_file_is_whole(stream, stream->done.size_bytes);
}

static int stream_repair(struct stream *stream, enum stream_check occasion)
{
	WITH_RIGHTS(&output_of(stream->trace)->rights);
	int err = 0;

	if (occasion == CHECK_FLUSH)
		repair_check_filled(stream, plain_file_is_absent, NULL);
	if (stream->fd >= 0 && file_has_changed(stream, false))
		err = file_repair(stream);
	if (!err && stream->fd >= 0 && (stream->index_fd < 0 || file_has_changed(stream, true)))
		err = index_rebuild(stream);
	return err;
}

int repair_stream(struct stream *stream, enum stream_check occasion)
{
	if (!files_of(stream->trace)->notes || !is_due(stream, occasion))
		return 0;
	/* A flush has checked each trace once already. */
	if (occasion != CHECK_FLUSH)
		repair_trace(stream->trace);
	return stream_repair(stream, occasion);
}
