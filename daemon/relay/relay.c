// SPDX-License-Identifier: MIT
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/event/channel-config.h"
#include "daemon/relay/spool.h"

/* The longest that a command waits for the relay. */
#define COMMAND_NS (5 * NS_PER_S)

/*
 * A live reader that hears of a new stream only after the session has closed gives up on all that
 * is left. Readers look every 100 ms, so a live session stays open for this long after its end.
 */
#define LINGER_NS NS_PER_S

int relay_start(struct relay *relay, struct error *error)
{
	pthread_t thread;
	int err;

	if (!relay || relay->wake_fd >= 0)
		return 0;
	pthread_mutex_lock(&relay->lock);
	relay->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	err = relay->wake_fd < 0 ? errno : pthread_create(&thread, NULL, relay_sender_run, relay);
	if (err) {
		close_at(&relay->wake_fd);
		relay->wake_fd = -1;
	}
	pthread_mutex_unlock(&relay->lock);
	if (!err)
		return 0;
	return fail(error, "cannot start a thread for the relay: %s.", strerror(err));
}

void relay_destroy(struct relay *relay)
{
	if (!relay)
		return;
	if (relay->wake_fd < 0) {
		spool_remove(relay);
		relay_free(relay);
		return;
	}
	pthread_mutex_lock(&relay->lock);
	spool_remove(relay);
	relay->abandoned = true;
	relay_wake_sender(relay);
	pthread_mutex_unlock(&relay->lock);
}

int relay_await(struct relay *relay, struct error *error)
{
	MAY_WAIT;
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
	const struct channel_config *owner = source->owner;
	struct relay_stream *stream = relay_add_stream(
		relay, relay_find_trace(relay, source->trace), name, owner ? owner->name : "");

	stream->domain = source->trace->identity.domain;
	stream->latest.magic = CTF_PACKET_MAGIC;
	memcpy(stream->latest.uuid, source->trace->identity.uuid, CTF_UUID_BYTES);
	stream->latest.stream_id = source->class_id;
	stream->latest.stream_instance_id = instance_id;
	return stream;
}

static void stream_attach(struct relay *relay, struct stream *source)
{
	struct relay_stream *stream = stream_add(relay, source, source->name, source->instance_id);

	stream->has_ledger = source->has_ledger;
	/* lttng-relayd 2.13 divides by the count, and dies if there is none. */
	stream->file_bytes = source->most_files ? source->file_limit_bytes : 0;
	stream->file_count = source->most_files;
	stream->latest.events_discarded = source->done.discarded;
	stream->latest.cpu = source->cpu;
	stream->promised_ns = source->habit == STREAM_ON_DEMAND ? STREAM_SILENT : relay->mark_ns;
	/* Readers date the losses that a killed daemon had yet to report from this packet. */
	if (source->habit == STREAM_STEADY && source->done.last_ns &&
	    spool_has_room(relay, false)) {
		relay_show_stream(stream);
		relay_queue_empty(stream, source->done.last_ns++, 0);
		source->done.nr_packets = 1;
	}
	source->done.last_ns = MAX(source->done.last_ns, relay->mark_ns + 1);
	source->sink_data = stream;
	/*
	 * Only steady streams are shown at once. Most other streams never have a packet, so each is
	 * shown with its first packet.
	 */
	if (relay->pacer && source->habit == STREAM_STEADY)
		relay_show_stream(stream);
}

/* From now on, live readers go no further than each of these streams has promised. */
static void relay_attach(struct sink *sink, struct stream *const *streams, unsigned int count,
			 struct notes *notes)
{
	struct relay *relay = relay_of(sink);

	if (streams[0]->file_limit_bytes && !streams[0]->most_files)
		note(notes,
		     "a relay ignores --tracefile-size unless there is a --tracefile-count.");
	/* A filler packet needs its class of streams to be declared. */
	relay_commit(sink, streams[0]->trace);

	pthread_mutex_lock(&relay->lock);
	if (relay->session.live_us && !relay->pacer) {
		relay->pacer = stream_add(relay, streams[0], "pacer", UINT32_MAX);
		relay_show_stream(relay->pacer);
	}
	for (unsigned int i = 0; i < count; i++)
		stream_attach(relay, streams[i]);
	pthread_mutex_unlock(&relay->lock);
}

static void relay_flush_begin(struct sink *sink)
{
	struct relay *relay = relay_of(sink);

	pthread_mutex_lock(&relay->lock);
	if (!relay->nr_flushes++) {
		relay->progress_ns = weft_now_ns();
		relay->flush_deadline_ns = relay->progress_ns + COMMAND_NS;
		relay->retry_now = !relay->connected;
		relay_wake_sender(relay);
	}
	pthread_mutex_unlock(&relay->lock);
}

/* Ends each stream with a packet. The sender ends the pacer, which may have news to tell first. */
static void live_finish(struct relay *relay)
{
	struct relay_stream *stream;

	relay->mark_ns = MAX(relay->mark_ns, clock_now_ns());
	cds_list_for_each_entry(stream, &relay->streams, link) {
		if (stream->shown && stream != relay->pacer)
			relay_queue_filler(stream);
	}
	relay_wake_sender(relay);
}

static void relay_flush_end(struct sink *sink, bool for_good)
{
	struct relay *relay = relay_of(sink);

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

static bool is_counted_by(const struct relay_stream *stream, const struct channel_config *owner)
{
	/* Without a ledger, the counts of an earlier daemon ended with it. */
	return (stream->trace->source || stream->has_ledger) && stream->domain == owner->domain &&
	       !strcmp(stream->channel, owner->name);
}

static void relay_count_unconfirmed(struct sink *sink, const struct channel_config *owner,
				    bool recording, uint64_t *nr_events, uint64_t *size_bytes)
{
	struct relay *relay = relay_of(sink);
	const struct relay_packet *packet;

	pthread_mutex_lock(&relay->lock);
	if (!recording || !relay->connected || weft_now_ns() >= relay_overdue_ns(relay)) {
		cds_list_for_each_entry(packet, &relay->queue, link) {
			if (!packet->nr_events || !is_counted_by(packet->stream, owner))
				continue;
			*nr_events += packet->nr_events;
			*size_bytes += packet->header.packet_bits / 8;
		}
	}
	pthread_mutex_unlock(&relay->lock);
}

static const struct sink_ops relay_ops = {
	.name = "a relay",
	.put_metadata = relay_commit,
	.put_packet = relay_write,
	.settle = relay_settle,
	.attach = relay_attach,
	.resume = relay_resume_stream,
	.promise = relay_promise,
	.flush_begin = relay_flush_begin,
	.flush_end = relay_flush_end,
	.count_unconfirmed = relay_count_unconfirmed,
};

/*
 * The folder's name has a random part, because the relay overwrites existing files, and boards may
 * well share a name and a date.
 */
static char *folder_name(const struct relay_url *url, const char *name)
{
	uint8_t random[CTF_UUID_BYTES];

	uuid_generate(random);
	return format_text("%s%s%.200s-%s-%02x%02x%02x%02x", url->folder, *url->folder ? "/" : "",
			   name, DATE_STAMP(), random[0], random[1], random[2], random[3]);
}

struct relay *relay_create(const char *url, const char *session_name, uint64_t live_us,
			   uint64_t spool_id, struct error *error)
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
	relay->sink = (struct sink){ .ops = &relay_ops,
				     .packet_bytes = RELAY_PACKET_BYTES,
				     .live_us = (uint32_t)live_us,
				     .is_remote = true };
	relay->wake_fd = -1;
	pthread_mutex_init(&relay->lock, NULL);
	pthread_condattr_init(&clock);
	pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
	pthread_cond_init(&relay->changed, &clock);
	CDS_INIT_LIST_HEAD(&relay->traces);
	CDS_INIT_LIST_HEAD(&relay->streams);
	CDS_INIT_LIST_HEAD(&relay->queue);
	if (spool_id)
		relay->has_whole_past = spool_inherit(relay, spool_id);
	else
		spool_create(relay);
	return relay;
}

uint64_t relay_spool_id(const struct relay *relay)
{
	return relay ? relay->spool_id : 0;
}

bool relay_finish_resuming(struct relay *relay)
{
	struct relay_stream *stream;

	if (!relay)
		return true;
	pthread_mutex_lock(&relay->lock);
	/* No ring has claimed these packets, so their events are nowhere else. */
	cds_list_for_each_entry(stream, &relay->streams, link) {
		if (!stream->trace->source && stream->held)
			relay_release(relay, stream->held);
	}
	pthread_mutex_unlock(&relay->lock);
	return relay->has_whole_past;
}

struct sink *relay_sink(struct relay *relay)
{
	return &relay->sink;
}
