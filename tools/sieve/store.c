// SPDX-License-Identifier: MIT
#include "tools/sieve/store.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/output.h"
#include "daemon/ctf/encode.h"
#include "daemon/ctf/event-header.h"
#include "daemon/ctf/frame.h"
#include "daemon/ctf/index.h"

/* One draft is open at a time. */
#define DRAFT_NAME ".draft"

int store_folder_fd = -1;
int store_errno;

/* The packet that is being made. Its header is filled in last. */
static struct {
	uint8_t *bytes;
	size_t size_bytes, capacity;
	uint64_t begin_ns, end_ns;
	uint32_t cpu;
} out = { .size_bytes = sizeof(struct ctf_packet) };

void store_fail(void)
{
	if (!store_errno)
		store_errno = errno;
}

static void draft_fail(struct draft *draft)
{
	store_fail();
	draft->has_failed = true;
}

static bool draft_open(struct draft *draft)
{
	if (!draft->is_open && !draft->has_failed) {
		draft->fd = openat(store_folder_fd, draft->appends ? draft->path : DRAFT_NAME,
				   O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC |
					   (draft->appends ? O_APPEND : O_TRUNC),
				   FILE_MODE);
		draft->is_open = draft->fd >= 0;
		if (!draft->is_open)
			draft_fail(draft);
	}
	return !draft->has_failed;
}

void draft_write(struct draft *draft, const void *bytes, size_t size_bytes)
{
	for (const char *at = bytes, *end = at + size_bytes; at < end && draft_open(draft);) {
		ssize_t done = write(draft->fd, at, (size_t)(end - at));

		if (done < 0) {
			draft_fail(draft);
			return;
		}
		at += done;
		draft->size_bytes += (uint64_t)done;
	}
}

bool draft_finish(struct draft *draft)
{
	if (!draft->is_open)
		return !draft->has_failed;
	if (draft->appends && draft->has_failed) {
		off_t before = lseek(draft->fd, 0, SEEK_END) - (off_t)draft->size_bytes;

		/* Readers refuse a file with no packet. */
		if (!before || ftruncate(draft->fd, before))
			unlinkat(store_folder_fd, draft->path, 0);
	}
	close(draft->fd);
	if (!draft->appends && !draft->has_failed &&
	    renameat(store_folder_fd, DRAFT_NAME, store_folder_fd, draft->path))
		draft_fail(draft);
	if (draft->has_failed)
		unlinkat(store_folder_fd, DRAFT_NAME, 0);
	return !draft->has_failed;
}

static void room_make(size_t size_bytes)
{
	size_t needed = out.size_bytes + size_bytes + sizeof(struct ctf_trailer);

	if (likely(needed <= out.capacity))
		return;
	out.capacity = needed + PACKET_BYTES;
	out.bytes = must(realloc(out.bytes, out.capacity));
}

static void packet_end(struct draft *draft, const struct held_stream *stream, uint64_t nr_lost)
{
	struct ctf_packet header = stream->last;
	size_t size_bytes = out.size_bytes + sizeof(struct ctf_trailer);

	header.stream_instance_id = draft->instance_id;
	header.begin_ns = out.begin_ns;
	header.end_ns = out.end_ns;
	header.content_bits = 8 * (uint64_t)out.size_bytes;
	header.packet_bits = 8 * (uint64_t)size_bytes;
	header.sequence = draft->sequence++;
	header.events_discarded = nr_lost;
	header.cpu = out.cpu;
	room_make(0);
	memcpy(out.bytes, &header, sizeof(header));
	memset(out.bytes + out.size_bytes, 0, sizeof(struct ctf_trailer));
	draft_write(draft, out.bytes, size_bytes);
	out.size_bytes = sizeof(header);
}

void draft_mark(struct draft *draft, const struct held_stream *stream, uint64_t ns,
		uint64_t nr_lost)
{
	out.begin_ns = out.end_ns = ns;
	out.cpu = stream->last.cpu;
	packet_end(draft, stream, nr_lost);
}

static bool packet_is_empty(void)
{
	return out.size_bytes == sizeof(struct ctf_packet);
}

static void event_add(const struct held_event *event, uint32_t cpu)
{
	size_t size_bytes = (size_t)(event->end - event->start);
	uint8_t *at;

	if (packet_is_empty()) {
		out.begin_ns = out.end_ns = event->ns;
		out.cpu = cpu;
	}
	room_make(MAX_HEADER_BYTES + size_bytes);
	at = header_encode(out.bytes + out.size_bytes, event->id, event->ns,
			   event->ns - out.end_ns);
	out.size_bytes = (size_t)((uint8_t *)mempcpy(at, event->start, size_bytes) - out.bytes);
	out.end_ns = event->ns;
}

void draft_copy(struct draft *draft, const struct held_stream *stream,
		const struct held_packet *first, struct interval interval, bool lasting)
{
	struct cursor cursor = { .packet = first };
	struct held_event event;

	while (cursor.packet && cursor.packet->header.end_ns < interval.from_ns)
		cursor.packet = cursor.packet->next;
	while (cursor_read(&cursor, stream, &event) && event.ns <= interval.to_ns) {
		uint32_t cpu = cursor.packet->header.cpu;

		if (event.ns < interval.from_ns ||
		    lasting != (stream->is_lasting ||
				(event.shape->is_lasting && cursor.packet->gave_lasting)))
			continue;
		if (!packet_is_empty() && (cpu != out.cpu || out.size_bytes >= PACKET_BYTES))
			packet_end(draft, stream, 0);
		event_add(&event, cpu);
		draft->nr_events++;
	}
	if (!packet_is_empty())
		packet_end(draft, stream, 0);
}

void store_compress(const char *path)
{
	AUTO_FREE char *target = format_text("%s" CTF_COMPRESSED_SUFFIX, path);
	AUTO_CLOSE int fd = openat(store_folder_fd, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct frame_writer *writer = frame_writer_create();
	struct draft draft = { .path = target };
	struct ctf_packet header;

	for (uint64_t offset = 0; packet_header_read(fd, offset, &header) && draft_open(&draft);
	     offset += header.packet_bits / 8) {
		int64_t done = frame_write(writer, fd, offset, header.packet_bits / 8, draft.fd,
					   draft.size_bytes);

		/* The plain file stays, so nothing is lost. */
		draft.has_failed = done < 0;
		draft.size_bytes += (uint64_t)done;
	}
	frame_writer_destroy(writer);
	if (draft.is_open && draft_finish(&draft))
		unlinkat(store_folder_fd, path, 0);
}
