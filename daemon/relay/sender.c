// SPDX-License-Identifier: MIT
/* The thread that connects to a relay, and sends it the queue until each packet is confirmed. */
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "daemon/relay/spool.h"

/*
 * How many packets may be in flight, and how many bytes are sent before the sender asks again what
 * is stored.
 */
#define WINDOW 64
#define ROUND_BYTES (512 * KIB)

#define MOST_POLL_MS 64
#define FIRST_RETRY_MS 125
#define MOST_RETRY_MS 2000
/*
 * Each connection leaves a folder on the relay. So retries slow down further if the relay accepts
 * connections but stores nothing.
 */
#define MOST_FUTILE_RETRY_MS 64000

/* Every function here is called with the relay's lock, and drops it around the network. */
struct sender {
	struct relay *relay;
	struct relay_link link;
	unsigned int nr_in_flight; /* the packets at the head of the queue */
	uint64_t earliest_ns; /* when the earliest packet of this connection begins */
	bool gave_up; /* the daemon is ending, and the rest of the queue has become a loss */
	bool delivered; /* the relay has stored an event on this connection */
};

#define UNLOCKED(sender, call)                                \
	do {                                                  \
		pthread_mutex_unlock(&(sender)->relay->lock); \
		call;                                         \
		pthread_mutex_lock(&(sender)->relay->lock);   \
	} while (0)

static void trace_declare(struct sender *sender, struct relay_trace *trace)
{
	struct relay_link *link = &sender->link;
	bool again = trace->added && trace->sent_version != trace->version;
	size_t from = trace->added && !again ? trace->sent_bytes : 0;
	size_t size_bytes = trace->text_bytes - from;
	AUTO_FREE char *text = must(strndup(trace->text + from, size_bytes));

	trace->sent_version = trace->version;
	trace->sent_bytes = trace->text_bytes;
	pthread_mutex_unlock(&sender->relay->lock);
	if (!trace->added)
		trace->handle = relay_link_add_stream(link, trace->folder, "metadata", 0, 0);
	if (again)
		relay_link_empty_metadata(link, trace->handle, trace->sent_version);
	if (size_bytes)
		relay_link_append_metadata(link, trace->handle, text, size_bytes);
	pthread_mutex_lock(&sender->relay->lock);
	trace->added = true;
}

/* Declares new traces and streams. On return, the relay can take every packet of the queue. */
static void declarations_send(struct sender *sender)
{
	struct relay *relay = sender->relay;
	struct relay_link *link = &sender->link;
	struct relay_stream *stream;
	struct relay_trace *trace;

	relay->declaring = true;
	while (relay->undeclared && !link->failed) {
		relay->undeclared = false;
		cds_list_for_each_entry(trace, &relay->traces, link) {
			/* A live reader that finds a trace with no stream drops it for good. */
			if (trace->shown || !relay->session.live_us)
				trace_declare(sender, trace);
		}
		cds_list_for_each_entry(stream, &relay->streams, link) {
			if (!stream->shown || stream->added || !stream->trace->added)
				continue;
			stream->added = true;
			UNLOCKED(sender, stream->handle = relay_link_add_stream(
						 link, stream->trace->folder, stream->name,
						 stream->file_bytes, stream->file_count));
		}
		/*
		 * Publish the streams all at once, or a live reader might run ahead of the streams
		 * that come last.
		 */
		if (!relay->undeclared)
			UNLOCKED(sender, relay_link_publish(link));
	}
	relay->declaring = false;
}

/* Sends more of the window. Returns how many packets at its start the relay has stored. */
static unsigned int window_send(struct sender *sender, struct relay_packet **window,
				unsigned int count)
{
	struct relay_link *link = &sender->link;
	unsigned int nr_stored = 0;

	for (size_t sent_bytes = 0; sender->nr_in_flight < count && sent_bytes < ROUND_BYTES &&
				    sender->gave_up == relay_links_are_ending();) {
		struct relay_packet *packet = window[sender->nr_in_flight++];
		struct relay_stream *stream = packet->stream;

		packet->serial = stream->nr_sent++;
		packet->was_sent = true;
		stream->told_ns = packet->header.end_ns;
		sender->earliest_ns = MIN(sender->earliest_ns, packet->header.begin_ns);
		relay_link_send_packet(link, stream->handle, packet->serial, &packet->header);
		sent_bytes += (size_t)(packet->header.packet_bits / 8);
	}
	count = MIN(count, sender->nr_in_flight);
	for (unsigned int i = 0; i < count; i++)
		relay_link_ask_stored(link, window[i]->stream->handle, window[i]->serial);
	/* The packets share one socket, so if a packet is stored, all earlier ones are too. */
	for (unsigned int i = 0; i < count; i++) {
		if (relay_link_is_stored(link))
			nr_stored = i + 1;
	}
	return nr_stored;
}

/* Returns whether there is more to do at once. */
static bool packets_send(struct sender *sender, uint64_t *progress_ns)
{
	struct relay_packet *window[WINDOW], *packet;
	struct relay *relay = sender->relay;
	unsigned int count = 0, nr_stored;
	bool more;

	cds_list_for_each_entry(packet, &relay->queue, link) {
		if (count == WINDOW || packet->held)
			break;
		window[count++] = packet;
	}
	UNLOCKED(sender, nr_stored = window_send(sender, window, count));
	more = nr_stored || sender->nr_in_flight < count;
	if (nr_stored)
		relay->progress_ns = *progress_ns = weft_now_ns();
	sender->nr_in_flight -= nr_stored;
	for (unsigned int i = 0; i < nr_stored; i++) {
		sender->delivered |= window[i]->nr_events != 0;
		relay_dequeue(relay, window[i]);
	}
	return more;
}

/*
 * The relay tells readers of new streams only along with a packet, so the pacer gets one.
 * babeltrace2 then shows one more message before it looks at a new stream in another trace. So the
 * packet must be dated no later than the first packet of any new stream.
 */
static void news_announce(struct sender *sender, uint64_t until_ns)
{
	struct relay *relay = sender->relay;
	struct relay_stream *pacer = relay->pacer;
	uint64_t ns = MIN(sender->earliest_ns, until_ns - 1);

	ns = MAX(ns, MAX(pacer->told_ns, pacer->latest.end_ns + 1));
	if (ns >= until_ns || !spool_has_room(relay, false))
		return;
	relay_queue_empty(pacer, ns, 0);
	relay->has_news = false;
}

static void beacons_send(struct sender *sender)
{
	struct relay *relay = sender->relay;
	const struct relay_packet *oldest = relay_oldest_packet(relay);
	/* A mark is valid at the relay only once the relay has every packet queued before it. */
	uint64_t mark_ns = oldest ? oldest->mark_ns : relay->mark_ns;
	struct relay_stream *stream;

	cds_list_for_each_entry(stream, &relay->streams, link) {
		uint32_t class_id = stream->latest.stream_id;
		/* babeltrace2 warns of each pair of beacons that have the same time. */
		uint64_t until_ns = mark_ns ? mark_ns-- : 0;

		if (!stream->added || stream->nr_queued || stream->told_ns >= until_ns)
			continue;
		if (stream == relay->pacer && (relay->has_news || !stream->nr_sent)) {
			news_announce(sender, until_ns);
		} else if (!stream->nr_sent || relay->finished) {
			/*
			 * The relay ignores the beacons of a stream that has had no packet, and
			 * babeltrace2 2.0 cannot end a stream of which it has seen only beacons.
			 */
			relay_queue_filler(stream);
		} else {
			stream->told_ns = until_ns;
			UNLOCKED(sender, relay_link_send_beacon(&sender->link, stream->handle,
								class_id, until_ns));
		}
	}
}

/* Returns when the link has failed, or when the session is gone and all its packets are stored. */
static void connection_serve(struct sender *sender)
{
	struct relay *relay = sender->relay;
	uint64_t progress_ns = weft_now_ns();
	int poll_ms = 0;

	while (!sender->link.failed && (relay->queued_bytes || !relay->abandoned)) {
		bool busy, idle;

		eventfd_read(relay->wake_fd, &(eventfd_t){ 0 });
		if (!sender->gave_up && relay_links_are_ending()) {
			sender->gave_up = true;
			relay_give_up_queue(relay);
		}
		declarations_send(sender);
		busy = !sender->link.failed && packets_send(sender, &progress_ns);
		pthread_cond_broadcast(&relay->changed);
		if (relay->pacer)
			beacons_send(sender);
		idle = !relay->queued_bytes;
		if (busy || (idle && relay->abandoned)) {
			poll_ms = 0;
			continue;
		}
		if (weft_now_ns() - progress_ns > RELAY_SILENCE_NS && !idle)
			relay_link_fail(&sender->link, "it stores nothing");
		UNLOCKED(sender,
			 relay_link_idle(&sender->link, relay->wake_fd, idle ? -1 : poll_ms));
		poll_ms = idle ? 0 : MIN(2 * poll_ms + 1, MOST_POLL_MS);
		if (idle)
			progress_ns = weft_now_ns();
	}
}

/*
 * The relay cannot append to a file, so each connection has a folder of its own. A new connection
 * starts with the unconfirmed packets. Readers join folders by the trace's UUID, and drop duplicate
 * packets.
 */
static void connection_run(struct sender *sender)
{
	struct relay *relay = sender->relay;
	struct relay_session session = relay->session;
	AUTO_FREE char *later = format_text("%s/resumed-%u", session.folder, relay->nr_connections);
	struct relay_stream *stream;
	struct relay_trace *trace;

	if (relay->nr_connections)
		session.folder = later;
	UNLOCKED(sender, relay_link_open(&sender->link, &session));
	if (sender->link.failed)
		return;
	cds_list_for_each_entry(trace, &relay->traces, link)
		trace->added = false;
	cds_list_for_each_entry(stream, &relay->streams, link) {
		stream->added = false;
		stream->nr_sent = stream->told_ns = 0;
	}
	if (!relay->nr_connections++)
		relay->folder = must(strdup(sender->link.folder));
	spool_keep_connection(relay);
	relay->connected = relay->undeclared = true;
	connection_serve(sender);
}

static void retry_await(struct sender *sender, int delay_ms)
{
	uint64_t due_ns = weft_now_ns() + (uint64_t)delay_ms * NS_PER_MS, now_ns;
	struct relay *relay = sender->relay;
	struct pollfd wake = { relay->wake_fd, POLLIN, 0 };

	while (!relay->retry_now && !relay->abandoned && (now_ns = weft_now_ns()) < due_ns) {
		UNLOCKED(sender, poll(&wake, 1, (int)((due_ns - now_ns) / NS_PER_MS) + 1));
		eventfd_read(relay->wake_fd, &(eventfd_t){ 0 });
	}
	relay->retry_now = false;
}

void *relay_sender_run(void *arg)
{
	struct relay *relay = arg;
	int delay_ms = FIRST_RETRY_MS;

	/* Nobody joins this thread, because the look-up of a host name can take any time. */
	pthread_detach(pthread_self());
	pthread_setname_np(pthread_self(), "weftd-relay");
	pthread_mutex_lock(&relay->lock);
	while (!relay->abandoned) {
		struct sender sender = { .relay = relay, .earliest_ns = UINT64_MAX };

		connection_run(&sender);
		relay_link_close(&sender.link);
		if (sender.delivered)
			delay_ms = FIRST_RETRY_MS;
		else
			delay_ms = MIN(2 * delay_ms,
				       relay->connected ? MOST_FUTILE_RETRY_MS : MOST_RETRY_MS);
		relay->connected = false;
		free(relay->failure);
		relay->failure = must(strdup(sender.link.error.text));
		pthread_cond_broadcast(&relay->changed);
		retry_await(&sender, delay_ms);
	}
	pthread_mutex_unlock(&relay->lock);
	relay_free(relay);
	return NULL;
}
