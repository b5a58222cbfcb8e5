// SPDX-License-Identifier: MIT
/* Makes the traces, streams and packets of a relay's lists, for drain threads and for the spool. */
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "daemon/relay/queue.h"

void relay_wake_sender(const struct relay *relay)
{
	eventfd_write(relay->wake_fd, 1);
}

struct relay_trace *relay_add_trace(struct relay *relay, const char *source_folder, char *folder)
{
	struct relay_trace *trace = NEW(struct relay_trace);

	trace->source_folder = must(strdup(source_folder));
	trace->folder = folder;
	trace->metadata = must(open_memstream(&trace->text, &trace->text_bytes));
	cds_list_add_tail(&trace->link, &relay->traces);
	return trace;
}

struct relay_stream *relay_add_stream(struct relay *relay, struct relay_trace *trace,
				      const char *name, const char *channel)
{
	struct relay_stream *stream = NEW(struct relay_stream);

	stream->relay = relay;
	stream->trace = trace;
	stream->name = must(strdup(name));
	stream->channel = must(strdup(channel));
	stream->promised_ns = STREAM_SILENT;
	cds_list_add_tail(&stream->link, &relay->streams);
	return stream;
}

void relay_show_stream(struct relay_stream *stream)
{
	struct relay *relay = stream->relay;

	stream->shown = stream->trace->shown = relay->undeclared = relay->has_news = true;
	relay_wake_sender(relay);
}

struct relay_packet *relay_packet_create(const struct ctf_packet *header, uint64_t nr_events)
{
	const size_t own_bytes = offsetof(struct relay_packet, header);
	char *memory = malloc(MAX(relay_packet_bytes(header), sizeof(struct relay_packet)));
	struct relay_packet *packet = (void *)memory;

	if (!memory)
		return NULL;
	memset(memory, 0, own_bytes);
	memcpy(memory + own_bytes, header, (size_t)(header->packet_bits / 8));
	packet->nr_events = nr_events;
	packet->source_sequence = header->sequence;
	return packet;
}

void relay_append(struct relay_stream *stream, struct relay_packet *packet)
{
	struct relay *relay = stream->relay;

	packet->stream = stream;
	packet->queued_ns = weft_now_ns();
	packet->mark_ns = relay->mark_ns;
	stream->nr_packets = packet->header.sequence + 1;
	stream->latest = packet->header;
	stream->nr_queued++;
	if (packet->held)
		stream->held = packet;
	relay->queued_bytes += relay_packet_bytes(&packet->header);
	cds_list_add_tail(&packet->link, &relay->queue);
}

struct relay_packet *relay_oldest_packet(const struct relay *relay)
{
	if (relay->queue.next == &relay->queue)
		return NULL;
	return cds_list_first_entry(&relay->queue, struct relay_packet, link);
}
