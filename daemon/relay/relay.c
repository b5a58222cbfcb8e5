// SPDX-License-Identifier: MIT
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "daemon/drain/buffer.h"
#include "daemon/base/clock.h"
#include "daemon/relay/queue.h"
#include "daemon/session/session.h"

/* The most that a command waits. */
#define COMMAND_NS (5 * NS_PER_S)

/*
 * A live reader that hears of a new stream only after the session has closed gives up on all that
 * is left. Readers look every 100 ms, so a live session stays open for this long after its end.
 */
#define LINGER_NS NS_PER_S

/* The relay overwrites what is there, and boards may well share a name and a date. */
static char *folder_name(const struct relay_url *url, const char *name)
{
	uint8_t random[CTF_UUID_BYTES];

	uuid_generate(random);
	return format_text("%s%s%.200s-%s-%02x%02x%02x%02x", url->folder, *url->folder ? "/" : "",
			   name, DATE_STAMP(), random[0], random[1], random[2], random[3]);
}

struct relay *relay_create(const char *url, const char *session_name, uint64_t live_us,
			   struct error *error)
{
	struct relay_url parsed;
	pthread_condattr_t clock;
	struct relay *relay;

	if (relay_url_parse(&parsed, url, error))
		return NULL;
	if (live_us && (live_us < RELAY_MIN_LIVE_US || live_us > UINT32_MAX)) {
		fail(error, "a live timer is from 1 ms to 71 minutes, not %llu us.",
		     (unsigned long long)live_us);
		return NULL;
	}
	relay = NEW(struct relay);
	relay->session =
		(struct relay_session){ parsed, must(strdup(session_name)),
					folder_name(&parsed, session_name), (uint32_t)live_us };
	relay->wake_fd = -1;
	pthread_mutex_init(&relay->lock, NULL);
	pthread_condattr_init(&clock);
	pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
	pthread_cond_init(&relay->changed, &clock);
	CDS_INIT_LIST_HEAD(&relay->traces);
	CDS_INIT_LIST_HEAD(&relay->streams);
	CDS_INIT_LIST_HEAD(&relay->queue);
	return relay;
}

void relay_free(struct relay *relay)
{
	struct relay_stream *stream, *next_stream;
	struct relay_trace *trace, *next_trace;

	while (!cds_list_empty(&relay->queue))
		relay_dequeue(relay);
	cds_list_for_each_entry_safe(stream, next_stream, &relay->streams, link) {
		free(stream->name);
		free(stream);
	}
	cds_list_for_each_entry_safe(trace, next_trace, &relay->traces, link) {
		fclose(trace->metadata);
		free(trace->text);
		free(trace->folder);
		free(trace);
	}
	close_at(&relay->wake_fd);
	free(relay->session.name);
	free(relay->session.folder);
	free(relay->failure);
	free(relay->folder);
	free(relay);
}

int relay_start(struct relay *relay, struct error *error)
{
	pthread_t thread;
	int err;

	if (!relay || relay->wake_fd >= 0)
		return 0;
	relay->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	err = relay->wake_fd < 0 ? errno : pthread_create(&thread, NULL, relay_sender_run, relay);
	if (!err)
		return 0;
	close_at(&relay->wake_fd);
	relay->wake_fd = -1;
	return fail(error, "cannot start a thread for the relay: %s.", strerror(err));
}

void relay_destroy(struct relay *relay)
{
	if (!relay)
		return;
	if (relay->wake_fd < 0) {
		relay_free(relay);
		return;
	}
	pthread_mutex_lock(&relay->lock);
	relay->abandoned = true;
	relay_wake_sender(relay);
	pthread_mutex_unlock(&relay->lock);
}

int relay_await(struct relay *relay, struct error *error)
{
	uint64_t deadline_ns = weft_now_ns() + COMMAND_NS;
	const struct relay_url *url = &relay->session.url;
	int result = 0;

	pthread_mutex_lock(&relay->lock);
	while (!relay->nr_connections && !relay->failure && relay_await_change(relay, deadline_ns))
		;
	if (!relay->nr_connections)
		result = fail_as(
			error, "no-relay",
			"cannot stream to the relay at %s: %s.\nlttng-relayd must run there, with control port %u and data port %u.",
			url->host, relay->failure ? relay->failure : "it does not answer",
			url->ports[RELAY_CONTROL], url->ports[RELAY_DATA]);
	pthread_mutex_unlock(&relay->lock);
	return result;
}

static struct relay_stream *stream_add(struct relay *relay, const struct stream *source,
				       const char *name, uint32_t instance_id)
{
	struct relay_stream *stream = NEW(struct relay_stream);

	stream->relay = relay;
	stream->trace = relay_find_trace(relay, source->trace);
	stream->name = must(strdup(name));
	stream->latest.magic = CTF_PACKET_MAGIC;
	memcpy(stream->latest.uuid, source->trace->identity.uuid, CTF_UUID_BYTES);
	stream->latest.stream_id = source->class_id;
	stream->latest.stream_instance_id = instance_id;
	cds_list_add_tail(&stream->link, &relay->streams);
	return stream;
}

static struct relay_stream *ring_attach(struct relay *relay, const struct buffer *buffer,
					struct ring *ring)
{
	struct stream *source = &ring->stream;
	struct relay_stream *stream = stream_add(relay, source, source->name, source->instance_id);

	stream->channel = buffer->channel;
	/* lttng-relayd 2.13 divides by the count, and dies if there is none. */
	stream->file_bytes = source->most_files ? source->file_limit_bytes : 0;
	stream->file_count = source->most_files;
	stream->latest.events_discarded = source->done.discarded;
	stream->promised_ns = relay->mark_ns;
	source->done.last_ns = MAX(source->done.last_ns, relay->mark_ns + 1);
	return source->relayed = stream;
}

void relay_attach(struct buffer *buffer)
{
	struct relay *relay = buffer->classes.trace->output->relay;

	if (!relay)
		return;
	if (buffer->channel->settings.file_bytes && !buffer->channel->settings.file_count)
		session_note(
			buffer->channel->session,
			"a relay ignores --tracefile-size unless there is a --tracefile-count.");
	/* A filler needs its class of streams to be declared. */
	trace_commit(buffer->classes.trace);
	pthread_mutex_lock(&relay->lock);
	if (relay->session.live_us && !relay->pacer) {
		relay->pacer = stream_add(relay, &buffer->own.stream, "pacer", UINT32_MAX);
		relay->pacer->promised_ns = RELAY_SILENT;
		relay_show_stream(relay->pacer);
	}
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct ring *ring = &buffer->rings[i];
		struct relay_stream *stream = ring_attach(relay, buffer, ring);

		stream->latest.cpu = ring->spare ? 0 : i;
		/* Most of the others never have a packet, and are shown only with their first. */
		if (relay->pacer && ring->data && !ring->spare)
			relay_show_stream(stream);
	}
	ring_attach(relay, buffer, &buffer->own)->promised_ns = RELAY_SILENT;
	pthread_mutex_unlock(&relay->lock);
}

void relay_detach(struct buffer *buffer)
{
	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		relay_promise(&buffer->rings[i].stream, RELAY_SILENT);
}

void relay_flush_begin(struct relay *relay)
{
	if (!relay)
		return;
	pthread_mutex_lock(&relay->lock);
	if (!relay->nr_flushes++) {
		relay->progress_ns = weft_now_ns();
		relay->flush_deadline_ns = relay->progress_ns + COMMAND_NS;
		relay->retry_now = !relay->connected;
		relay_wake_sender(relay);
	}
	pthread_mutex_unlock(&relay->lock);
}

/* babeltrace2 2.0 cannot end a stream of which it has seen only beacons. */
static void live_finish(struct relay *relay)
{
	struct relay_stream *stream;

	relay->mark_ns = MAX(relay->mark_ns, clock_now_ns());
	cds_list_for_each_entry(stream, &relay->streams, link) {
		if (stream->shown)
			relay_queue_filler(stream);
	}
}

void relay_flush_end(struct relay *relay, bool for_good)
{
	if (!relay)
		return;
	pthread_mutex_lock(&relay->lock);
	if (relay->nr_flushes == 1 && !relay->finished) {
		relay->finished = for_good;
		if (for_good && relay->pacer)
			live_finish(relay);
		while ((relay->queued_bytes || relay->undeclared || relay->declaring) &&
		       relay_await_change(relay, relay->progress_ns + RELAY_OVERDUE_NS))
			;
		while (for_good && relay->pacer &&
		       relay_await_change(relay, relay->progress_ns + LINGER_NS))
			;
	}
	relay->nr_flushes--;
	pthread_mutex_unlock(&relay->lock);
}

static const char *link_state(const struct relay *relay)
{
	if (relay->connected)
		return weft_now_ns() < relay_overdue_ns(relay) ? "connected" : "behind";
	return relay->failure ? "down" : "connecting";
}

json_t *relay_status(struct relay *relay)
{
	json_t *status;

	if (!relay)
		return json_null();
	pthread_mutex_lock(&relay->lock);
	status = json_pack("{ss so? so? si sI}", "link", link_state(relay), "failure",
			   relay->failure ? wire_text(relay->failure) : NULL, "folder",
			   relay->folder ? wire_text(relay->folder) : NULL, "connections",
			   relay->nr_connections, "live_us", (json_int_t)relay->session.live_us);
	pthread_mutex_unlock(&relay->lock);
	return status;
}

void relay_discount(const struct channel *channel, struct counts *counts)
{
	struct relay *relay = channel->session->output.relay;
	const struct relay_packet *packet;
	uint64_t nr_events = 0, size_bytes = 0;

	if (!relay)
		return;
	pthread_mutex_lock(&relay->lock);
	cds_list_for_each_entry(packet, &relay->queue, link) {
		if (packet->stream->channel == channel && packet->nr_events) {
			nr_events += packet->nr_events;
			size_bytes += packet->header.packet_bits / 8;
		}
	}
	if (channel->session->recording && relay->connected &&
	    weft_now_ns() < relay_overdue_ns(relay))
		nr_events = size_bytes = 0;
	pthread_mutex_unlock(&relay->lock);
	/* A drain thread may have queued a packet that it has yet to count. */
	nr_events = MIN(nr_events, counts->recorded);
	counts->recorded -= nr_events;
	counts->lost[LOSS_UNCONFIRMED] += nr_events;
	counts->written_bytes -= MIN(size_bytes, counts->written_bytes);
}
