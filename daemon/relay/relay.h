/* SPDX-License-Identifier: MIT */
/*
 * A session's output to lttng-relayd. Packets wait in a queue until the relay has confirmed them,
 * and only the relay's own thread touches the network.
 */
#ifndef WEFTD_RELAY_H
#define WEFTD_RELAY_H

#include "daemon/ctf/stream.h"
#include "daemon/base/wire.h"

/* What the relay reads and writes in one step, so that it seldom ends with half a packet. */
#define RELAY_PACKET_BYTES (60 * KIB)

struct buffer;
struct channel;
struct counts;
struct relay;
struct relay_stream;

/* For the main thread. Those that any session needs take a NULL @relay, and then do nothing. */

/* Checks the URL and the live timer, which is 0 for none, but does not connect. */
struct relay *relay_create(const char *url, const char *session_name, uint64_t live_us,
			   struct error *error);

/* Connects in the background, from now on and whenever the link is lost. */
int relay_start(struct relay *relay, struct error *error);

/* Waits a few seconds for the first connection. */
int relay_await(struct relay *relay, struct error *error);

/*
 * All that waits for the relay between these two ends by one deadline, and the second waits until
 * the relay has stored what was written. Pairs may nest.
 */
void relay_flush_begin(struct relay *relay);
void relay_flush_end(struct relay *relay, bool for_good);

/* Returns at once. What is still queued goes on being sent, while the connection lasts. */
void relay_destroy(struct relay *relay);

/* 0 unless it is live. */
uint32_t relay_live_us(const struct relay *relay);

/* The member "relay" of a status. */
json_t *relay_status(struct relay *relay);

/*
 * Moves the channel's events that are overdue at the relay from recorded to lost. Once the
 * session has stopped, that is all that it has not confirmed.
 */
void relay_discount(const struct channel *channel, struct counts *counts);

/*
 * Sends the buffer's streams to their output's relay, if that has one. Until the buffer is
 * detached, live readers go no further than each of its rings has promised.
 */
void relay_attach(struct buffer *buffer);
void relay_detach(struct buffer *buffer);

/* For any thread. */

/* Queues the metadata that the relay lacks. The caller holds the trace's lock. */
int relay_commit(struct relay *relay, struct trace *trace);

/* Queues a whole packet, or returns -ENOBUFS. It waits for room only while the relay keeps up. */
int relay_write(struct stream *stream, const struct ctf_packet *packet, uint64_t nr_events);

/*
 * Promises live readers that the stream's later packets have no event before @from_ns, and makes it
 * so. RELAY_SILENT stands for no more packets, until a promise of 0 takes that back.
 */
#define RELAY_SILENT UINT64_MAX
void relay_promise(struct stream *stream, uint64_t from_ns);

#endif
