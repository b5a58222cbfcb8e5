// SPDX-License-Identifier: MIT
#include "tools/sieve/backlog.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/recording-files.h"

struct backlog backlog;

static struct held_trace *trace_find(const char *folder, size_t length)
{
	struct held_trace *trace = backlog.traces;

	while (trace && (strncmp(trace->folder, folder, length) != 0 || trace->folder[length]))
		trace = trace->next;
	return trace;
}

void backlog_take_metadata(const char *folder, const char *text)
{
	struct held_trace *trace = trace_find(folder, strlen(folder));

	if (!trace) {
		trace = NEW(struct held_trace);
		trace->folder = must(strdup(folder));
		trace->next = backlog.traces;
		backlog.traces = trace;
	}
	free(trace->metadata);
	trace->metadata = must(strdup(text));
	declarations_parse(&trace->declarations, text, !strcmp(folder, OBSERVED_TRACE));
}

struct held_stream *backlog_stream(const char *path)
{
	const char *slash = strrchr(path, '/'), *suffix;
	struct held_trace *trace = slash ? trace_find(path, (size_t)(slash - path)) : NULL;
	struct held_stream *stream;

	if (!trace)
		return NULL;
	for (stream = backlog.streams; stream; stream = stream->next) {
		if (stream->trace == trace && !strcmp(stream->name, slash + 1))
			return stream;
	}
	stream = NEW(struct held_stream);
	stream->trace = trace;
	stream->name = must(strdup(slash + 1));
	suffix = strrchr(stream->name, '_');
	stream->is_lasting =
		!strcmp(stream->name, "names_0") || (suffix && !strcmp(suffix, "_dump"));
	stream->has_spans = !trace->declarations.is_kernel && !stream->is_lasting &&
			    strncmp(stream->name, "stacks_", strlen("stacks_")) != 0;
	stream->next = backlog.streams;
	return backlog.streams = stream;
}

void backlog_add(struct held_stream *stream, struct held_packet *packet)
{
	if (stream->oldest)
		stream->newest->next = packet;
	else
		stream->oldest = packet;
	stream->newest = packet;
	if (!stream->untimed.packet)
		stream->untimed = (struct cursor){ .packet = packet };
	if (!stream->is_lasting)
		backlog.size_bytes += packet->size_bytes;
}

struct held_stream *backlog_oldest(void)
{
	struct held_stream *found = NULL;

	for (struct held_stream *stream = backlog.streams; stream; stream = stream->next) {
		if (stream->oldest && !stream->is_lasting &&
		    (!found || stream->oldest->header.end_ns < found->oldest->header.end_ns))
			found = stream;
	}
	return found;
}

void backlog_drop(struct held_stream *stream)
{
	struct held_packet *packet = stream->oldest;

	stream->oldest = packet->next;
	if (stream->untimed.packet == packet)
		stream->untimed = (struct cursor){ .packet = packet->next };
	backlog.from_ns = MAX(backlog.from_ns, packet->header.end_ns + 1);
	backlog.size_bytes -= packet->size_bytes;
	free(packet);
}

uint64_t interval_share(struct interval whole, uint64_t size_bytes, struct interval part)
{
	uint64_t from_ns = MAX(whole.from_ns, part.from_ns), to_ns = MIN(whole.to_ns, part.to_ns);

	if (from_ns > to_ns)
		return 0;
	return (uint64_t)((double)size_bytes * (double)(to_ns - from_ns + 1) /
			  (double)(whole.to_ns - whole.from_ns + 1));
}

uint64_t backlog_bytes(struct interval interval)
{
	uint64_t size_bytes = 0;

	for (const struct held_stream *stream = backlog.streams; stream; stream = stream->next) {
		for (const struct held_packet *packet = stream->oldest;
		     packet && packet->header.begin_ns <= interval.to_ns; packet = packet->next)
			size_bytes += interval_share(
				(struct interval){ packet->header.begin_ns, packet->header.end_ns },
				packet->size_bytes, interval);
	}
	return size_bytes;
}

/* Returns what follows the header, or NULL. @event has the time of the event before. */
static const uint8_t *header_read(const uint8_t *at, const uint8_t *end, struct held_event *event)
{
	uint32_t low_ns;
	uint16_t wide_id;

	if (end - at < (*at == CTF_ID_FULL ? 13 : *at == CTF_ID_WIDE ? 7 : 5))
		return NULL;
	event->id = *at++;
	if (unlikely(event->id == CTF_ID_FULL)) {
		memcpy(&event->id, at, sizeof(event->id));
		memcpy(&event->ns, at + sizeof(event->id), sizeof(event->ns));
		return at + sizeof(event->id) + sizeof(event->ns);
	}
	if (unlikely(event->id == CTF_ID_WIDE)) {
		memcpy(&wide_id, at, sizeof(wide_id));
		event->id = wide_id;
		at += sizeof(wide_id);
	}
	memcpy(&low_ns, at, sizeof(low_ns));
	event->ns += (uint32_t)(low_ns - (uint32_t)event->ns);
	return at + sizeof(low_ns);
}

static bool event_read(struct cursor *cursor, const struct declarations *declarations,
		       struct held_event *event)
{
	const struct held_packet *packet = cursor->packet;
	const uint8_t *bytes = (const uint8_t *)&packet->header, *end = bytes + packet->size_bytes;
	const struct shapes *class;

	if (unlikely(!cursor->at)) {
		cursor->at = bytes + sizeof(packet->header);
		cursor->ns = packet->header.begin_ns;
	}
	if (cursor->at == end || packet->header.stream_id >= declarations->nr_classes)
		return false;
	class = &declarations->classes[packet->header.stream_id];
	event->ns = cursor->ns;
	event->start = header_read(cursor->at, end, event);
	if (!event->start || event->id >= class->nr_ids || !class->events[event->id].strides)
		return false;
	event->shape = &class->events[event->id];
	event->end = shape_walk(event->shape, event->start, end, event->values);
	cursor->at = event->end;
	cursor->ns = event->ns;
	return event->end;
}

bool cursor_read(struct cursor *cursor, const struct held_stream *stream, struct held_event *event)
{
	while (cursor->packet) {
		const struct held_packet *packet = cursor->packet;

		if (likely(event_read(cursor, &stream->trace->declarations, event))) {
			if (likely(event->ns >= packet->fresh_ns))
				return true;
			continue;
		}
		backlog.has_unread |=
			cursor->at != (const uint8_t *)&packet->header + packet->size_bytes;
		*cursor = (struct cursor){ .packet = packet->next };
	}
	return false;
}
