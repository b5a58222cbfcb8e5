// SPDX-License-Identifier: MIT
#include "tools/decode/packets.h"

#include <stdatomic.h>
#include <sys/stat.h>

/* The memory for a compressed packet grows from this, as its bytes turn out to be there. */
#define FIRST_READ_BYTES (512 * KIB)

/*
 * One huge event may shrink to almost nothing. Beyond this many times the size of their files, all
 * packets in memory share an allowance.
 */
#define MAX_GROWTH 256
#define SHARED_ALLOWANCE_BYTES (128 * MIB)

static atomic_size_t nr_shared_bytes;

void stream_file_close(const struct stream_file *file)
{
	close_at(&file->kept_fd);
	close_at(&file->kept_index_fd);
}

static int file_reopen(const struct stream_file *file)
{
	struct stat status;
	int fd;

	if (file->kept_fd >= 0)
		return fcntl(file->kept_fd, F_DUPFD_CLOEXEC, 0);
	fd = file_open(file->path);
	if (fd < 0 || (!fstat(fd, &status) && status.st_ino == file->inode))
		return fd;
	close(fd);
	errno = ENOENT;
	return -1;
}

void packets_open(struct packets *packets, const struct stream_file *file)
{
	int fd = file_reopen(file);

	*packets = (struct packets){ .file = file };
	input_open(&packets->input, fd, file->size_bytes, file->is_compressed);
}

void packet_body_free(struct packet_body *body)
{
	nr_shared_bytes -= body->nr_shared_bytes;
	g_free(body->events);
	g_free(body->marks);
	*body = (struct packet_body){ 0 };
}

void packets_close(struct packets *packets)
{
	if (!packets->file)
		return;
	input_close(&packets->input);
	index_close(packets->index);
	packet_body_free(&packets->body);
	*packets = (struct packets){ 0 };
}

struct packet_index *packets_index(struct packets *packets)
{
	const struct stream_file *file = packets->file;
	AUTO_FREE char *path = NULL;

	if (packets->index)
		return packets->index;
	path = index_path_of(file->path);
	packets->index =
		index_open(file->kept_fd < 0 ? file_open(path) :
					       fcntl(file->kept_index_fd, F_DUPFD_CLOEXEC, 0),
			   file->index_bytes, file->is_compressed, file->metadata->epoch_offset_ns);
	return packets->index;
}

static enum packet_result damage_pass(struct packets *packets, const char *fault)
{
	struct ctf_packet start = { .magic = htole32(CTF_PACKET_MAGIC) };

	memcpy(start.uuid, packets->file->metadata->uuid, sizeof(start.uuid));
	input_find(&packets->input, packets->head.offset, &start, PACKET_MARK_BYTES);
	packets->body.nr_marks = 0;
	packets->is_over = input_is_over(&packets->input);
	packets->fault = fault || packets->is_over ? fault : "a packet is longer than its file";
	return !packets->fault && packets->file->may_be_cut ? PACKET_NONE : PACKET_DAMAGED;
}

/* A file that was cut between two packets is known only by its index. */
static enum packet_result end_check(struct packets *packets)
{
	struct indexed_packet entry;

	packets->is_over = true;
	packets->fault = packets->input.fd < 0 ? packets->input.fault : NULL;
	/* The file of gaps has no index, and is never empty. */
	if (packets->fault || (packets->file->metadata->facts.holds_gaps &&
			       !packets->file->size_bytes && !packets->file->index_bytes))
		return PACKET_DAMAGED;
	return index_find(packets_index(packets), packets->head.offset, &(uint64_t){ 0 }, &entry) &&
			       entry.head.begin_ns >= packets->previous.end_ns &&
			       !packets->file->may_be_cut ?
		       PACKET_DAMAGED :
		       PACKET_NONE;
}

/*
 * A plain header has no checksum. If its time or its count of losses were too high, the packets
 * after it would get the blame. So it is held against the next header, and where that leaves a
 * doubt, against the index.
 */
static const char *neighbours_check(struct packets *packets, const struct packet_head *head,
				    uint64_t next_offset)
{
	const struct packet_head *previous = packets->previous.channel ? &packets->previous : NULL;
	const struct metadata *metadata = packets->file->metadata;
	struct ctf_packet header;
	struct indexed_packet entry;
	struct packet_head next;
	bool has_next = next_offset + sizeof(header) <= packets->input.size_bytes &&
			pread(packets->input.fd, &header, sizeof(header), (off_t)next_offset) ==
				sizeof(header) &&
			!packet_head_check(metadata, &header, &next) &&
			(!previous || packet_follows(previous, &next));
	bool is_contradicted = has_next && !packet_follows(head, &next);

	if (previous && has_next && !is_contradicted)
		return NULL;
	/* An entry whose sizes differ too is not about this packet. */
	if (index_find(packets_index(packets), head->offset, &(uint64_t){ 0 }, &entry) &&
	    entry.head.events_bytes == head->events_bytes &&
	    entry.head.padding_bytes == head->padding_bytes)
		return indexed_packet_is(&entry, head) ? NULL : "a packet differs from its index";
	return is_contradicted ? "a packet is out of order" : NULL;
}

enum packet_result packets_next(struct packets *packets)
{
	struct input *input = &packets->input;
	struct packet_head head = { .offset = input_place(input) };
	struct ctf_packet header = { .magic = htole32(CTF_PACKET_MAGIC) };
	uint64_t next_offset;
	const char *fault;

	packets->head = head;
	packets->body.nr_marks = 0;
	if (packets->is_over)
		return PACKET_NONE;
	if (input_is_over(input))
		return end_check(packets);
	if (!input_read(input, &header, sizeof(header)))
		return damage_pass(packets,
				   input->fault || input->decoder ||
						   le32toh(header.magic) == CTF_PACKET_MAGIC ?
					   input->fault :
					   PACKET_ABSENT_FAULT);
	fault = packet_head_check(packets->file->metadata, &header, &head);
	if (fault)
		return damage_pass(packets, fault);

	next_offset = input->offset + head.events_bytes + head.padding_bytes;
	if (!input->decoder && next_offset > input->size_bytes)
		return damage_pass(packets, NULL);
	/* Only the trace of gaps has padding beyond the trailer, which fills its file. */
	if (head.padding_bytes && head.padding_bytes != sizeof(struct ctf_trailer) &&
	    (head.events_bytes || (!input->decoder && next_offset != input->size_bytes)))
		fault = "a packet's two sizes disagree";
	else if (packets->previous.channel && !packet_follows(&packets->previous, &head))
		fault = "a packet is out of order";
	else if (!input->decoder)
		fault = neighbours_check(packets, &head, next_offset);
	if (fault)
		return damage_pass(packets, fault);
	packets->head = head;
	return PACKET_SOUND;
}

/* Goes past the last @size_bytes of the packet. */
static bool rest_skip(struct packets *packets, uint64_t size_bytes)
{
	return input_skip(&packets->input, size_bytes) && input_settle(&packets->input);
}

enum packet_result packets_skip(struct packets *packets)
{
	if (!rest_skip(packets, (uint64_t)packets->head.events_bytes + packets->head.padding_bytes))
		return damage_pass(packets, packets->input.fault);
	packets->previous = packets->head;
	return PACKET_SOUND;
}

static bool room_make(struct packets *packets, size_t size_bytes)
{
	uint64_t own_bytes = FIRST_READ_BYTES + MAX_GROWTH * packets->file->size_bytes;
	struct packet_body *body = &packets->body;

	if (size_bytes + FIELD_SLACK_BYTES <= body->events_room_bytes)
		return true;
	if (size_bytes > own_bytes + body->nr_shared_bytes) {
		size_t more_bytes = (size_t)(size_bytes - own_bytes) - body->nr_shared_bytes;

		if (nr_shared_bytes + more_bytes > SHARED_ALLOWANCE_BYTES) {
			packets->input.fault =
				"a packet is too large for so small a file, unless that is decompressed";
			return false;
		}
		nr_shared_bytes += more_bytes;
		body->nr_shared_bytes += more_bytes;
	}
	body->events_room_bytes = size_bytes + FIELD_SLACK_BYTES;
	body->events = g_realloc(body->events, body->events_room_bytes);
	return true;
}

static bool events_load(struct packets *packets)
{
	size_t size_bytes = packets->head.events_bytes, done = 0;

	do {
		size_t next = packets->input.decoder ?
				      MIN(size_bytes, 2 * done + FIRST_READ_BYTES) :
				      size_bytes;

		if (!room_make(packets, next) ||
		    !input_read(&packets->input, packets->body.events + done, next - done))
			return false;
		done = next;
	} while (done < size_bytes);
	memset(packets->body.events + done, 0, FIELD_SLACK_BYTES);
	return true;
}

enum packet_result packets_load(struct packets *packets)
{
	const struct packet_head *head = &packets->head;
	const char *fault;

	if (!events_load(packets) || !rest_skip(packets, head->padding_bytes))
		return damage_pass(packets, packets->input.fault);
	if (packet_most_events(head) >= packets->body.marks_room) {
		packets->body.marks_room = packet_most_events(head) + 1;
		g_free(packets->body.marks);
		packets->body.marks = g_new(struct event_mark, packets->body.marks_room);
	}
	fault = packet_scan(packets->file->metadata, head, packets->body.events,
			    packets->body.marks, &packets->body.nr_marks);
	if (fault)
		return damage_pass(packets, fault);
	packets->previous = *head;
	return PACKET_SOUND;
}

bool packets_next_sound(struct packets *packets, bool loads)
{
	enum packet_result result;

	do {
		result = packets_next(packets);
		if (result == PACKET_SOUND)
			result = loads ? packets_load(packets) : packets_skip(packets);
	} while (result == PACKET_DAMAGED);
	return result == PACKET_SOUND;
}

bool packets_jump(struct packets *packets, const struct indexed_packet *entry)
{
	uint64_t place = input_place(&packets->input);

	if (entry->head.offset < place || packets->is_over || packets->input.is_in_frame)
		return false;
	input_seek(&packets->input, entry->head.offset);
	if (packets_next(packets) == PACKET_SOUND && indexed_packet_is(entry, &packets->head))
		return true;
	input_seek(&packets->input, place);
	packets->is_over = false;
	return false;
}
