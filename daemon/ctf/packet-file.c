// SPDX-License-Identifier: MIT
#include "daemon/ctf/packet-file.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/output.h"
#include "daemon/ctf/frame.h"

#define SEARCH_STEP_BYTES (16 * KIB)

const char *packet_file_strerror(int cause)
{
	if (cause == EDAMAGED)
		return "a file is damaged before its last packet";
	return cause == EFOREIGN ? "another program has compressed a stream" : path_strerror(cause);
}

/* Returns the length of the name without the suffix of a compressed file. */
static size_t stem_length(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot && !strcmp(dot, CTF_COMPRESSED_SUFFIX) ? (size_t)(dot - name) : strlen(name);
}

static char *index_path(const char *name)
{
	return format_text("index/%.*s.idx", (int)stem_length(name), name);
}

int64_t packet_file_read(const struct packet_file *file, uint64_t offset, struct ctf_packet *header)
{
	if (offset >= file->found_bytes)
		return 0;
	if (file->is_compressed)
		return frame_check(file->fd, offset, header);
	errno = 0;
	if (!packet_header_read(file->fd, offset, header))
		return -errno;
	if (header->packet_bits / 8 > file->found_bytes - offset)
		return 0;
	return (int64_t)(header->packet_bits / 8);
}

/* No packet starts at the end of @kept. Returns -EDAMAGED if the stream has one further on. */
static int tail_check(const struct packet_file *file, const struct extent *kept)
{
	const uint32_t magic = file->is_compressed ? FRAME_MAGIC : CTF_PACKET_MAGIC;
	uint64_t offset = kept->size_bytes;
	AUTO_FREE char *bytes = NULL;
	struct ctf_packet header;

	if (offset >= file->found_bytes)
		return 0;
	/* A plain header has no checksum, so the last packet's size may be what is damaged. */
	if (!file->is_compressed)
		offset -= kept->last.packet_bits / 8;
	bytes = must(malloc(SEARCH_STEP_BYTES));
	for (offset++; offset < file->found_bytes;
	     offset += SEARCH_STEP_BYTES - sizeof(magic) + 1) {
		ssize_t count = pread(file->fd, bytes, SEARCH_STEP_BYTES, (off_t)offset);

		if (count < 0)
			return -errno;
		for (const char *at = bytes;
		     (at = memmem(at, (size_t)(bytes + count - at), &magic, sizeof(magic))); at++) {
			int64_t result =
				packet_file_read(file, offset + (uint64_t)(at - bytes), &header);

			/* An event may hold a frame, or a packet of another trace. */
			if (result < 0 && result != -EFOREIGN)
				return (int)result;
			if (result > 0 &&
			    (!kept->nr_packets ||
			     !memcmp(header.uuid, kept->last.uuid, sizeof(header.uuid))))
				return -EDAMAGED;
		}
	}
	return 0;
}

int packet_file_verify(const struct packet_file *file)
{
	struct extent whole = { 0 };
	struct ctf_packet header;
	int64_t size_bytes;

	while ((size_bytes = packet_file_read(file, whole.size_bytes, &header)) > 0) {
		whole.nr_packets++;
		whole.size_bytes += (uint64_t)size_bytes;
		whole.last = header;
	}
	return size_bytes ? (int)size_bytes : tail_check(file, &whole);
}

/* Keeps the packets up to the last of @count entries that agrees with the file. */
static int index_trust(struct packet_file *file, uint64_t count, uint64_t end_sequence)
{
	struct index_entry entry;
	struct ctf_packet header;

	for (; count && index_read(file->index_fd, file->entry_bytes, count - 1, &entry); count--) {
		uint64_t plain_offset = be64toh(entry.common.offset), offset = plain_offset;
		int64_t size_bytes;

		/* After a power cut, the end of the index may be zeroes. */
		if (!entry.common.packet_bits || (file->is_compressed && !entry.extra.frame_bytes))
			continue;
		if (file->is_compressed)
			offset = be64toh(entry.extra.frame_offset);
		size_bytes = packet_file_read(file, offset, &header);
		if (size_bytes < 0)
			return (int)size_bytes;
		if (!size_bytes || be64toh(entry.common.packet_bits) != header.packet_bits ||
		    (end_sequence != ALL_PACKETS && header.sequence >= end_sequence))
			continue;
		file->kept = (struct extent){ count, offset + (uint64_t)size_bytes,
					      plain_offset + header.packet_bits / 8, header };
		break;
	}
	return 0;
}

int packet_file_open(struct packet_file *file, int folder_fd, const char *name, int flags,
		     uint64_t end_sequence)
{
	uint64_t index_bytes;
	int err = 0;

	*file = (struct packet_file){ .folder_fd = folder_fd,
				      .name = name,
				      .index_path = index_path(name),
				      .is_compressed = name[stem_length(name)] };
	/* The index is made first. It tells a file of ours with no whole frame from a user's. */
	file->index_fd = path_open(folder_fd, file->index_path, O_RDWR | flags);
	file->fd = file->index_fd < 0 && flags ? file->index_fd :
						 path_open(folder_fd, name, O_RDWR | flags);
	if (file->fd < 0)
		return file->fd;
	file->found_bytes = (uint64_t)MAX(lseek(file->fd, 0, SEEK_END), 0);
	index_bytes = (uint64_t)lseek(file->index_fd, 0, SEEK_END);
	file->entry_bytes = index_entry_bytes(file->index_fd);
	if (file->entry_bytes)
		err = index_trust(file, (index_bytes - index_offset(0, 0)) / file->entry_bytes,
				  end_sequence);
	if (!file->kept.nr_packets)
		file->entry_bytes = LONG_ENTRY_BYTES;
	file->is_sound = file->kept.nr_packets && file->kept.size_bytes == file->found_bytes &&
			 index_bytes == index_offset(file->entry_bytes, file->kept.nr_packets);
	return err;
}

void packet_file_close(struct packet_file *file)
{
	close_at(&file->fd);
	close_at(&file->index_fd);
	free(file->index_path);
}

int packet_file_add(struct packet_file *file, const struct ctf_packet *header, uint64_t size_bytes,
		    const uint8_t *event_ids)
{
	struct extent *kept = &file->kept;
	struct index_entry entry;

	index_entry_init(&entry, kept->plain_bytes, header);
	if (file->is_compressed) {
		entry.extra.frame_offset = htobe64(kept->size_bytes);
		entry.extra.frame_bytes = htobe64(size_bytes);
	}
	if (event_ids)
		memcpy(entry.extra.event_ids, event_ids, CTF_ID_SET_BYTES);
	else if (!file->is_compressed)
		/* Match a relay's index, or readers would not recognize the packet's duplicate. */
		entry.common.sequence = CTF_INDEX_NO_SEQUENCE;
	kept->size_bytes += size_bytes;
	kept->plain_bytes += header->packet_bits / 8;
	kept->last = *header;
	return index_append(file->index_fd, file->entry_bytes, kept->nr_packets++, &entry);
}

int packet_file_scan(struct packet_file *file, uint64_t end_sequence)
{
	struct ctf_packet header;
	int64_t size_bytes;

	while ((size_bytes = packet_file_read(file, file->kept.size_bytes, &header)) > 0 &&
	       (end_sequence == ALL_PACKETS || header.sequence < end_sequence))
		file->lacks_entries |=
			packet_file_add(file, &header, (uint64_t)size_bytes, NULL) < 0;
	return size_bytes ? (int)MIN(size_bytes, 0) : tail_check(file, &file->kept);
}

int packet_file_cut(const struct packet_file *file)
{
	const struct extent *kept = &file->kept;
	/* Readers refuse a file with no packet, and do without an index. */
	int result = kept->nr_packets ? ftruncate(file->fd, (off_t)kept->size_bytes) :
					unlinkat(file->folder_fd, file->name, 0);
	int err = result ? -errno : 0;

	if (!kept->nr_packets || file->lacks_entries ||
	    ftruncate(file->index_fd, (off_t)index_offset(file->entry_bytes, kept->nr_packets)))
		path_unlink(file->folder_fd, file->index_path);
	return err;
}

bool packet_file_has_plain_twin(int folder_fd, const char *name)
{
	AUTO_FREE char *stem = must(strndup(name, stem_length(name)));

	return path_exists(folder_fd, stem);
}

void packet_file_remove(int folder_fd, const char *name)
{
	AUTO_FREE char *index = index_path(name);

	/* If we are killed in between, nothing would come back for an index alone. */
	path_unlink(folder_fd, index);
	path_unlink(folder_fd, name);
}
