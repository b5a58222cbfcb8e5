// SPDX-License-Identifier: MIT
#include "daemon/relay/queue.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/relay/spool.h"

/*
 * babeltrace2 2.0.4 gives each stream a table with a place for each sequence and variant that is
 * declared so far, and writes past its end for those that come later. The table's size is rounded
 * up to a power of two, so a class with no stream and 512 sequences leaves room for as many
 * again.
 */
static const char reader_room[] =
	"struct room1 { uint8_t n; uint8_t a[n]; };\n"
	"struct room8 { struct room1 a, b, c, d, e, f, g, h; };\n"
	"struct room64 { struct room8 a, b, c, d, e, f, g, h; };\n"
	"stream {\n\tid = 2147483647;\n\tevent.header := struct event_header;\n"
	"\tpacket.context := struct { struct room64 a, b, c, d, e, f, g, h; };\n};\n\n";

bool relay_await_change(struct relay *relay, uint64_t deadline_ns)
{
	struct timespec deadline;

	ASSERT_CONTROL_FREE();
	if (relay->nr_flushes)
		deadline_ns = MIN(deadline_ns, relay->flush_deadline_ns);
	if (weft_now_ns() >= deadline_ns)
		return false;
	deadline.tv_sec = (time_t)(deadline_ns / NS_PER_S);
	deadline.tv_nsec = (long)(deadline_ns % NS_PER_S);
	pthread_cond_timedwait(&relay->changed, &relay->lock, &deadline);
	return true;
}

uint64_t relay_overdue_ns(const struct relay *relay)
{
	const struct relay_packet *oldest = relay_oldest_packet(relay);

	return oldest ? oldest->queued_ns + RELAY_OVERDUE_NS : UINT64_MAX;
}

static void enqueue(struct relay_stream *stream, struct relay_packet *packet)
{
	packet->header.sequence = stream->nr_packets;
	relay_append(stream, packet);
	spool_keep_packet(stream->relay, packet);
	if (!packet->held)
		relay_wake_sender(stream->relay);
}

void relay_dequeue(struct relay *relay, struct relay_packet *packet)
{
	cds_list_del(&packet->link);
	spool_drop_packet(relay, packet);
	packet->stream->nr_queued--;
	relay->queued_bytes -= relay_packet_bytes(&packet->header);
	free(packet);
}

void relay_release(struct relay *relay, struct relay_packet *packet)
{
	spool_release_packet(relay, packet);
	packet->held = false;
	packet->stream->held = NULL;
	relay_wake_sender(relay);
}

void relay_queue_empty(struct relay_stream *stream, uint64_t ns, uint64_t events_discarded)
{
	struct ctf_packet header = stream->latest;

	header.begin_ns = header.end_ns = ns;
	header.content_bits = header.packet_bits = 8 * sizeof(header);
	header.events_discarded = events_discarded;
	enqueue(stream, must(relay_packet_create(&header, 0)));
}

bool relay_queue_filler(struct relay_stream *stream)
{
	struct relay *relay = stream->relay;

	/* When readers join folders, they may swap two packets that begin at the same time. */
	if (stream->latest.end_ns >= relay->mark_ns || !spool_has_room(relay, false))
		return false;
	relay_queue_empty(stream, relay->mark_ns, stream->latest.events_discarded);
	return true;
}

void relay_give_up_queue(struct relay *relay)
{
	struct relay_packet *packet, *next;
	struct relay_stream *stream;

	cds_list_for_each_entry_safe(packet, next, &relay->queue, link) {
		struct ctf_packet *header = &packet->header;

		stream = packet->stream;
		if (packet->was_sent || (!packet->nr_events && !stream->nr_given_up))
			continue;
		if (stream->nr_given_up) {
			stream->nr_given_up += packet->nr_events;
			relay_dequeue(relay, packet);
			continue;
		}
		/* The stream's first such packet stays, empty, to tell when the loss began. */
		stream->nr_given_up = packet->nr_events;
		stream->nr_packets = header->sequence + 1;
		relay->queued_bytes -= (size_t)(header->packet_bits / 8) - sizeof(*header);
		header->content_bits = header->packet_bits = 8 * sizeof(*header);
		header->end_ns = header->begin_ns;
		packet->nr_events = 0;
	}
	cds_list_for_each_entry(stream, &relay->streams, link) {
		if (stream->nr_given_up)
			relay_queue_empty(stream, stream->latest.end_ns + 1,
					  stream->latest.events_discarded + stream->nr_given_up);
		stream->nr_given_up = 0;
	}
}

int relay_write(struct stream *source, const struct ctf_packet *header,
		const struct packet *encoded)
{
	uint64_t nr_events = encoded->nr_events;
	struct relay_packet *packet = relay_packet_create(header, nr_events);
	struct relay_stream *stream = source->sink_data;
	struct relay *relay = stream->relay;
	bool full;

	if (!packet)
		return -ENOBUFS;
	pthread_mutex_lock(&relay->lock);
	do
		full = (nr_events && relay->queued_bytes >= RELAY_QUEUE_BYTES) ||
		       !spool_has_room(relay, nr_events);
	while (full && relay_await_change(relay, relay_overdue_ns(relay)));
	if (!full) {
		if (!stream->shown)
			relay_show_stream(stream);
		/*
		 * Readers date a loss from the end of the previous packet, and live readers may be
		 * past that time. A filler packet moves that end up to the mark.
		 */
		if (header->events_discarded != stream->latest.events_discarded)
			relay_queue_filler(stream);
		packet->held = stream->has_ledger;
		enqueue(stream, packet);
	}
	pthread_mutex_unlock(&relay->lock);
	if (full)
		free(packet);
	return full ? -ENOBUFS : 0;
}

void relay_settle(const struct stream *source)
{
	struct relay_stream *stream = source->sink_data;

	/* Only the thread that uses the source changes @held. */
	if (!stream || !stream->held)
		return;
	pthread_mutex_lock(&stream->relay->lock);
	relay_release(stream->relay, stream->held);
	pthread_mutex_unlock(&stream->relay->lock);
}

/* The killed daemon may have held a packet back. The ledger tells whether the ring still has it. */
enum stream_remains relay_resume_stream(struct stream *source, bool rotated)
{
	struct relay *relay = relay_of(source->trace->sink);
	struct relay_stream *stream;

	pthread_mutex_lock(&relay->lock);
	cds_list_for_each_entry(stream, &relay->streams, link) {
		struct relay_packet *packet = stream->held;

		if (!packet || strcmp(stream->name, source->name) != 0 ||
		    strcmp(stream->trace->source_folder, source->trace->folder) != 0)
			continue;
		if (packet->source_sequence < source->done.nr_packets) {
			relay_release(relay, packet);
			continue;
		}
		/* A filler must not report the losses that the new stream is going to. */
		stream->latest.events_discarded = source->done.discarded;
		stream->nr_packets--;
		stream->held = NULL;
		relay_dequeue(relay, packet);
	}
	pthread_mutex_unlock(&relay->lock);
	return STREAM_ARCHIVED;
}

struct relay_trace *relay_find_trace(struct relay *relay, const struct trace *source)
{
	struct relay_trace *trace;

	cds_list_for_each_entry(trace, &relay->traces, link) {
		if (trace->source == source)
			return trace;
	}
	trace = relay_add_trace(relay, source->folder, must(strdup(source->folder)));
	trace->source = source;
	return trace;
}

int relay_commit(struct sink *sink, struct trace *source)
{
	struct relay *relay = relay_of(sink);
	struct relay_trace *trace;
	int err;

	pthread_mutex_lock(&source->lock);
	err = fflush(source->metadata);
	pthread_mutex_lock(&relay->lock);
	trace = relay_find_trace(relay, source);
	if (trace->version != source->nr_redates + 1) {
		trace->version = source->nr_redates + 1;
		trace->taken_bytes = 0;
		rewind(trace->metadata);
		metadata_write_preamble(trace->metadata, &source->identity);
		if (relay->session.live_us)
			fputs(reader_room, trace->metadata);
	}
	if (!err && source->text_bytes > trace->taken_bytes) {
		/* babeltrace2 2.0 looks for the signature wherever it resumes reading. */
		fputs("/* CTF 1.8 */\n", trace->metadata);
		fwrite(source->text + trace->taken_bytes, 1,
		       source->text_bytes - trace->taken_bytes, trace->metadata);
		trace->taken_bytes = source->text_bytes;
	}
	err = fflush(trace->metadata) || err ? -ENOMEM : 0;
	if (!err)
		spool_keep_metadata(relay, trace);
	relay->undeclared = true;
	relay_wake_sender(relay);
	pthread_mutex_unlock(&relay->lock);
	pthread_mutex_unlock(&source->lock);
	return err;
}

static void mark_advance(struct relay *relay)
{
	const struct relay_stream *stream;
	uint64_t mark_ns = STREAM_SILENT;

	/* A new daemon starts the sender once it has all buffers, whose events may be old. */
	if (relay->wake_fd < 0 || relay->readers_wait)
		return;
	/*
	 * Search backwards. Streams promise in list order, so this soon finds a stream that holds
	 * the mark back.
	 */
	cds_list_for_each_entry_reverse(stream, &relay->streams, link) {
		mark_ns = MIN(mark_ns, stream->promised_ns);
		if (mark_ns <= relay->mark_ns)
			return;
	}
	if (mark_ns == STREAM_SILENT)
		return;
	relay->mark_ns = mark_ns;
	relay_wake_sender(relay);
}

void relay_hold_readers(struct relay *relay, bool hold)
{
	if (!relay || !relay->session.live_us)
		return;
	pthread_mutex_lock(&relay->lock);
	relay->readers_wait = hold;
	mark_advance(relay);
	pthread_mutex_unlock(&relay->lock);
}

void relay_promise(struct stream *source, uint64_t from_ns)
{
	struct relay_stream *stream = source->sink_data;
	struct relay *relay = stream->relay;

	if (!relay->session.live_us)
		return;
	pthread_mutex_lock(&relay->lock);
	stream->promised_ns = MAX(from_ns, relay->mark_ns);
	if (from_ns != STREAM_SILENT)
		source->done.last_ns = MAX(source->done.last_ns, stream->promised_ns + 1);
	mark_advance(relay);
	pthread_mutex_unlock(&relay->lock);
}

void relay_free(struct relay *relay)
{
	struct relay_stream *stream, *next_stream;
	struct relay_trace *trace, *next_trace;

	while (!cds_list_empty(&relay->queue))
		relay_dequeue(relay, relay_oldest_packet(relay));
	cds_list_for_each_entry_safe(stream, next_stream, &relay->streams, link) {
		free(stream->name);
		free(stream->channel);
		free(stream);
	}
	cds_list_for_each_entry_safe(trace, next_trace, &relay->traces, link) {
		fclose(trace->metadata);
		free(trace->text);
		free(trace->folder);
		free(trace->source_folder);
		free(trace);
	}
	close_at(&relay->wake_fd);
	free(relay->session.name);
	free(relay->session.folder);
	free(relay->failure);
	free(relay->folder);
	free(relay);
}
