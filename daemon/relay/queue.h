/* SPDX-License-Identifier: MIT */
/*
 * What is on its way to a relay. Drain threads fill the queue, and sender.c empties it.
 *
 * A live reader merges streams as they come, and fails on anything older than what it has shown. So
 * no stream is declared idle beyond the mark: the earliest time that any stream has promised, even
 * one that readers have not heard of. One stream with no events, the pacer, keeps them at the mark.
 */
#ifndef WEFTD_RELAY_QUEUE_H
#define WEFTD_RELAY_QUEUE_H

#include <urcu/compiler.h>

#include "daemon/base/control-lock.h"
#include "daemon/ctf/stream.h"
#include "daemon/relay/link.h"
#include "daemon/relay/relay.h"

#define RELAY_QUEUE_BYTES (2 * MIB)

/* A relay that leaves a packet unconfirmed for this long is behind, and nobody waits for it. */
#define RELAY_OVERDUE_NS (2 * NS_PER_S)

struct relay_trace {
	struct cds_list_head link;
	const struct trace *source; /* only compared; NULL for the trace of an earlier daemon */
	char *source_folder;
	char *folder; /* below the connection's folder */
	uint32_t number; /* in the spool, or 0 */
	struct state_file *kept; /* its metadata in the spool, or NULL */
	FILE *metadata;
	char *text;
	size_t text_bytes;
	size_t taken_bytes; /* of the source's text */
	bool shown; /* at least one of the trace's streams is shown */
	uint64_t version; /* how often the text has started again */

	/* The sender owns these. They describe its present connection. */
	bool added;
	uint64_t handle;
	uint64_t sent_version;
	size_t sent_bytes;
};

struct relay_stream {
	struct cds_list_head link;
	struct relay *relay;
	struct relay_trace *trace;
	char *name;
	char *channel; /* the name of the channel that counts its events, or "" */
	enum domain domain; /* of that channel */
	bool has_ledger;
	uint64_t file_bytes;
	uint64_t file_count;
	bool shown; /* the relay should have its file */
	uint64_t promised_ns;
	struct ctf_packet latest; /* the header of the last packet that was queued */
	uint64_t nr_packets;
	unsigned int nr_queued;
	uint64_t nr_given_up; /* events, only within relay_give_up_queue() */
	struct relay_packet *held; /* its packet that waits for the ledger, or NULL */

	/* The sender owns these. They describe its present connection. */
	bool added;
	uint64_t handle;
	uint64_t nr_sent;
	uint64_t told_ns; /* how far a packet or a beacon has taken readers */
};

struct relay_packet {
	struct cds_list_head link;
	struct relay_stream *stream;
	uint64_t nr_events;
	uint64_t queued_ns;
	uint64_t mark_ns; /* the relay's mark when the packet was queued */
	uint64_t serial; /* set by the sender */
	uint64_t source_sequence; /* its number in the source stream, which has no fillers */
	uint32_t spool_start;
	struct state_file *kept; /* if it has a file of its own in the spool */
	bool held; /* it must not be sent until the ledger has it */
	bool was_sent; /* the relay may have it, from this connection or an earlier one */
	struct ctf_packet header; /* the rest of the packet follows */
};

struct relay {
	struct sink sink;
	struct relay_session session;
	int wake_fd; /* wakes the sender; -1 until the sender is started */

	pthread_mutex_t lock; /* guards what follows, and the items of the lists */
	/* Signalled when the queue has shrunk, the link has changed, or a flush has begun. */
	pthread_cond_t changed;
	/* These two lists only grow. */
	struct cds_list_head traces;
	struct cds_list_head streams;
	bool undeclared; /* the lists hold something that the relay has not been told */
	bool declaring; /* the sender is declaring traces and streams to the relay */
	struct cds_list_head queue; /* only the sender takes from it */
	size_t queued_bytes;
	struct spool_file *spool; /* or NULL */
	struct state_file *spool_mapping;
	uint64_t spool_id;
	bool has_whole_past; /* the queue has all that a killed daemon's had */
	struct relay_stream *pacer;
	uint64_t mark_ns;
	bool readers_wait; /* the mark stands still */
	bool has_news; /* a stream has been shown since the pacer's last packet */

	bool connected;
	unsigned int nr_connections; /* those of earlier daemons too */
	char *failure; /* why the latest connection, or attempt at one, ended */
	char *folder; /* the first connection's folder, as the relay names it */
	uint64_t progress_ns; /* when the relay last confirmed a packet, or a flush began */
	unsigned int nr_flushes;
	uint64_t flush_deadline_ns;
	bool retry_now;
	bool finished;
	bool abandoned; /* the session is gone, and the sender will free this structure */
};

static inline struct relay *relay_of(struct sink *sink)
{
	return caa_container_of(sink, struct relay, sink);
}

/*
 * Returns the memory that a queued packet takes. That includes the queue's own fields, which are
 * half of the total for a small packet.
 */
static inline size_t relay_packet_bytes(const struct ctf_packet *header)
{
	return offsetof(struct relay_packet, header) + (size_t)(header->packet_bits / 8);
}

/* These are operations of the sink. */

/* Queues the metadata that the relay lacks. */
int relay_commit(struct sink *sink, struct trace *source);

/* Queues a whole packet, or returns -ENOBUFS. It waits for room only while the relay keeps up. */
int relay_write(struct stream *source, const struct ctf_packet *header,
		const struct packet *encoded);

void relay_promise(struct stream *source, uint64_t from_ns);
void relay_settle(const struct stream *source);
enum stream_remains relay_resume_stream(struct stream *source, bool rotated);

/* The caller of the remaining functions holds the relay's lock. */

/* Queues a packet with no events, whose header is otherwise like the stream's latest. */
void relay_queue_empty(struct relay_stream *stream, uint64_t ns, uint64_t events_discarded);

/*
 * Queues an empty packet that is dated at the mark. Returns false, and queues nothing, if the
 * stream has already reached the mark.
 */
bool relay_queue_filler(struct relay_stream *stream);

/* Returns a packet with a copy of the one at @header, or NULL if memory has run out. */
struct relay_packet *relay_packet_create(const struct ctf_packet *header, uint64_t nr_events);

/* Queues a packet that has its sequence number, and is in the spool. */
void relay_append(struct relay_stream *stream, struct relay_packet *packet);

/* Returns NULL if the queue is empty. */
struct relay_packet *relay_oldest_packet(const struct relay *relay);

/* Takes the packet off the queue, and frees it. */
void relay_dequeue(struct relay *relay, struct relay_packet *packet);

/* Replaces the packets that were never sent with empty ones that report their events as lost. */
void relay_give_up_queue(struct relay *relay);

/* Lets the sender have a packet that was held back. */
void relay_release(struct relay *relay, struct relay_packet *packet);

/* Takes over @folder. */
struct relay_trace *relay_add_trace(struct relay *relay, const char *source_folder, char *folder);

/* The new stream promises no packet. */
struct relay_stream *relay_add_stream(struct relay *relay, struct relay_trace *trace,
				      const char *name, const char *channel);

/* Returns the relay's record of @source, which is created on first use. */
struct relay_trace *relay_find_trace(struct relay *relay, const struct trace *source);
void relay_show_stream(struct relay_stream *stream);

/* Returns the time at which the relay will count as behind, unless it confirms a packet first. */
uint64_t relay_overdue_ns(const struct relay *relay);

/*
 * Waits for @changed. Returns false at once if @deadline_ns, or the deadline of a flush, has
 * passed.
 */
bool relay_await_change(struct relay *relay, uint64_t deadline_ns);
void relay_wake_sender(const struct relay *relay);

/* The body of the sender's thread, which calls relay_free() as it ends. */
void *relay_sender_run(void *arg);
void relay_free(struct relay *relay);

#endif
