// SPDX-License-Identifier: MIT
#include "daemon/ctf/segment.h"

#include <endian.h>
#include <string.h>

#include "daemon/ctf/packet-file.h"
#include "daemon/ctf/repair.h"

/* Notes a gap up to @end_ns, unless the target has the packets before @sequence. */
static void continuity_check(const struct segment *segment, const struct extent *kept,
			     uint64_t sequence, uint64_t end_ns)
{
	const struct trace *trace = READ_ONCE(segment->folder->trace);

	if (trace && !READ_ONCE(segment->is_dropped) &&
	    (!kept->nr_packets || kept->last.sequence + 1 < sequence))
		repair_note_removal(trace, kept->last.end_ns, end_ns);
}

static int packets_append(const struct segment *segment, const struct packet_file *from,
			  struct packet_file *to, struct frame_writer *writer)
{
	const struct extent *kept = &to->kept;
	struct ctf_packet header;
	uint64_t offset = 0;
	int64_t size_bytes;

	for (uint64_t i = 0; (size_bytes = packet_file_read(from, offset, &header)) > 0;
	     i++, offset += (uint64_t)size_bytes) {
		struct index_entry entry;
		int64_t frame_bytes;
		bool has_ids;
		int err;

		if (kept->nr_packets && header.sequence <= kept->last.sequence)
			continue;
		if (kept->nr_packets || segment->continues)
			continuity_check(segment, kept, header.sequence, header.begin_ns);
		frame_bytes = frame_write(writer, from->fd, offset, (uint64_t)size_bytes, to->fd,
					  kept->size_bytes);
		if (frame_bytes < 0)
			return (int)frame_bytes;
		has_ids = index_read(from->index_fd, from->entry_bytes, i, &entry) &&
			  be64toh(entry.common.offset) == offset;
		err = packet_file_add(to, &header, (uint64_t)frame_bytes,
				      has_ids ? entry.extra.event_ids : NULL);
		if (err)
			return err;
	}
	return (int)size_bytes;
}

/* A header starts with the trace's UUID and the stream's ids. @ours may be NULL. */
static bool is_strangers(const struct packet_file *target, const struct ctf_packet *ours)
{
	if (!target->kept.nr_packets)
		return target->found_bytes;
	return ours && memcmp(&target->kept.last, ours, offsetof(struct ctf_packet, begin_ns)) != 0;
}

/* For a file that starts with a foreign frame. That gives no bytes if its window is too large. */
static bool is_repacked(const struct packet_file *target)
{
	struct ctf_packet header;

	frame_check(target->fd, 0, &header);
	return header.magic == CTF_PACKET_MAGIC || !header.magic;
}

/* The target may be absent, and then it is made only if @is_wanted. */
static int target_open(const struct segment *segment, struct packet_file *target, bool is_wanted)
{
	int folder_fd = segment->folder->fd, flags = 0, err;

	/* Its index is written afresh if that has been removed. */
	if (is_wanted || path_exists(folder_fd, segment->target)) {
		mkdirat(folder_fd, "index", FOLDER_MODE);
		flags = O_CREAT;
	}
	err = packet_file_open(target, folder_fd, segment->target, flags, ALL_PACKETS);
	if (err)
		return err == -ENOENT && !is_wanted ? 0 : err;
	return packet_file_scan(target, ALL_PACKETS);
}

/* A file that somebody put in place of ours is not ours to remove. Readers pass over it now. */
static int stranger_hide(const struct segment *segment, struct packet_file *target, bool is_wanted)
{
	int err = path_hide(segment->folder->fd, segment->target);

	if (err)
		return err;
	packet_file_close(target);
	return target_open(segment, target, is_wanted);
}

static int target_sync(const struct packet_file *target)
{
	int err = file_sync(target->fd);

	return err ? err : folder_sync(target->folder_fd, ".");
}

/* @from and its @first header are NULL if there is no packet to add. */
static int target_extend(const struct segment *segment, const struct packet_file *from,
			 const struct ctf_packet *first, struct frame_writer *writer)
{
	AUTO_PACKET_FILE struct packet_file target;
	int err = target_open(segment, &target, from), cut_err = 0;
	struct extent before;

	/* The user may have compressed the stream afresh. We cannot add to that, but it is whole.
	 */
	if (err == -EFOREIGN && (target.kept.nr_packets || is_repacked(&target)))
		return from ? err : 0;
	if (err == -EFOREIGN || (!err && is_strangers(&target, first)))
		err = stranger_hide(segment, &target, from);
	if (err)
		return err;

	before = target.kept;
	err = from ? packets_append(segment, from, &target, writer) : 0;
	if (!err && from && segment->may_be_synced)
		err = target_sync(&target);
	if (err)
		target.kept = before;
	else if (segment->end_sequence)
		continuity_check(segment, &target.kept, segment->end_sequence, segment->end_ns);
	if (target.fd >= 0 && (err || !target.is_sound))
		cut_err = packet_file_cut(&target);
	return err ? err : cut_err;
}

static int segment_append(const struct segment *segment, struct frame_writer *writer)
{
	AUTO_PACKET_FILE struct packet_file from;
	int err = packet_file_open(&from, segment->folder->fd, segment->name, 0, ALL_PACKETS);
	struct ctf_packet first;
	int64_t size_bytes;

	if (!err)
		err = packet_file_verify(&from);
	if (err && err != -ENOENT)
		return err;
	size_bytes = packet_file_read(&from, 0, &first);
	if (size_bytes < 0)
		return (int)size_bytes;
	if (!size_bytes)
		return target_extend(segment, NULL, NULL, NULL);
	return target_extend(segment, &from, &first, writer);
}

int segment_compress(const struct segment *segment, struct frame_writer *writer)
{
	int err;

	/* The user has decompressed the target, and the index is now the plain file's. */
	if (!segment->name && packet_file_has_plain_twin(segment->folder->fd, segment->target))
		return 0;
	if (!segment->name)
		return target_extend(segment, NULL, NULL, NULL);
	err = segment_append(segment, writer);
	if (!err)
		packet_file_remove(segment->folder->fd, segment->name);
	return err;
}
