// SPDX-License-Identifier: MIT
#include "tools/sieve/inlet.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/ctf/stream.h"
#include "tools/sieve/lasting.h"
#include "tools/sieve/losses.h"
#include "tools/sieve/store.h"

#define MAX_BODY_BYTES (3 * 1024 * MIB)

/* Of --keep, the lasting events of the rings may take one such part. */
#define LASTING_FRACTION 16

static void message_forget(struct inlet *inlet)
{
	free(inlet->body);
	inlet->body = NULL;
	inlet->done_bytes = 0;
}

void inlet_reset(struct inlet *inlet)
{
	message_forget(inlet);
	inlet->passed_ns = STREAM_SILENT;
}

/* Returns whether the backlog has taken the packet. */
static bool packet_take(const char *path, struct held_packet *packet,
			const struct sieve_config *config)
{
	struct held_stream *stream = backlog_stream(path);
	struct ctf_packet header = packet->header, last;

	if (!stream)
		return false;
	last = stream->last;
	if (last.magic && header.sequence <= last.sequence)
		packet->fresh_ns = last.end_ns + 1;
	stream->last = header;
	stream->last.end_ns = MAX(last.end_ns, header.end_ns);
	stream->last.events_discarded = MAX(last.events_discarded, header.events_discarded);
	if (header.events_discarded > last.events_discarded)
		losses_add(stream,
			   (struct interval){ last.magic ? last.end_ns : header.begin_ns,
					      header.end_ns },
			   header.events_discarded - last.events_discarded);
	if (packet->size_bytes == sizeof(header))
		return false;
	if (config->slower_than_ns)
		lasting_take(stream, packet, config->keep_bytes / LASTING_FRACTION);
	if (config->slower_than_ns && stream->is_lasting)
		return false;
	backlog_add(stream, packet);
	return true;
}

static void message_take(struct inlet *inlet, const struct sieve_config *config)
{
	char *body = (char *)&inlet->body->header;

	inlet->name[inlet->head.name_bytes - 1] = '\0';
	body[inlet->head.body_bytes] = '\0';
	if (inlet->head.kind == PIPE_METADATA) {
		backlog_take_metadata(inlet->name, body);
	} else if (inlet->head.kind == PIPE_PASSED) {
		memcpy(&inlet->passed_ns, body, sizeof(inlet->passed_ns));
	} else if (inlet->head.body_bytes >= sizeof(struct ctf_packet)) {
		/* A writer that had no rings has some now, and will say how far they have come. */
		if (inlet->passed_ns == STREAM_SILENT)
			inlet->passed_ns = backlog.passed_ns;
		if (packet_take(inlet->name, inlet->body, config))
			inlet->body = NULL;
	}
	message_forget(inlet);
}

/* After a head that makes no sense, the pipe is only emptied, so that its writer does not wait. */
static bool head_check(struct inlet *inlet)
{
	const struct pipe_head *head = &inlet->head;

	if (head->magic != PIPE_MAGIC || !head->name_bytes ||
	    head->name_bytes > sizeof(inlet->name) || !head->body_bytes ||
	    head->body_bytes > MAX_BODY_BYTES) {
		errno = EPROTO;
		store_fail();
		inlet_reset(inlet);
		return false;
	}
	inlet->body = must(malloc(sizeof(*inlet->body) + head->body_bytes + 1));
	*inlet->body = (struct held_packet){ .size_bytes = head->body_bytes };
	return true;
}

/* Reads into the part of the message that has @size_bytes from @offset on. */
static bool part_read(struct inlet *inlet, void *part, size_t offset, size_t size_bytes)
{
	size_t have = inlet->done_bytes - offset;
	ssize_t done;

	if (have >= size_bytes)
		return true;
	done = read(inlet->fd, (char *)part + have, size_bytes - have);
	inlet->done_bytes += (size_t)MAX(done, 0);
	return inlet->done_bytes == offset + size_bytes;
}

bool inlet_read(struct inlet *inlet, const struct sieve_config *config)
{
	const struct pipe_head *head = &inlet->head;
	size_t before = inlet->done_bytes;

	if (!part_read(inlet, &inlet->head, 0, sizeof(*head)))
		return inlet->done_bytes != before;
	if (!inlet->body && !head_check(inlet))
		return true;
	if (!part_read(inlet, inlet->name, sizeof(*head), head->name_bytes) ||
	    !part_read(inlet, &inlet->body->header, sizeof(*head) + head->name_bytes,
		       head->body_bytes))
		return inlet->done_bytes != before;
	message_take(inlet, config);
	return true;
}
