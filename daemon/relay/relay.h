/* SPDX-License-Identifier: MIT */
/*
 * The sink that sends a session to lttng-relayd. Packets wait in a queue until the relay has
 * confirmed them, and only the relay's own thread touches the network.
 */
#ifndef WEFTD_RELAY_RELAY_H
#define WEFTD_RELAY_RELAY_H

#include "daemon/ctf/sink.h"

/* The relay reads and writes this much in one step, so it seldom ends with half a packet. */
#define RELAY_PACKET_BYTES (60 * KIB)

struct relay;

/*
 * Checks the URL and the live timer, which is 0 for none, but does not connect. If @spool_id is not
 * 0, it takes over that queue of a killed daemon.
 */
struct relay *relay_create(const char *url, const char *session_name, uint64_t live_us,
			   uint64_t spool_id, struct error *error);
struct sink *relay_sink(struct relay *relay);

/* It waits a few seconds for the first connection. */
int relay_await(struct relay *relay, struct error *error);

/* The remaining functions do nothing if @relay is NULL. */

/* Returns what the next daemon must give to relay_create(). */
uint64_t relay_spool_id(const struct relay *relay);

/*
 * A new daemon calls this after it has taken over the buffers, and before relay_start(). Returns
 * false if packets of the killed daemon's queue may be missing.
 */
bool relay_finish_resuming(struct relay *relay);

/* Connects in the background, from now on and whenever the link is lost. */
int relay_start(struct relay *relay, struct error *error);

/* Returns at once. The sender goes on sending what is queued, as long as the connection lasts. */
void relay_destroy(struct relay *relay);

/* While @hold lasts, live readers stay behind the present, so events can still be dated now. */
void relay_hold_readers(struct relay *relay, bool hold);

/* Returns the member "relay" of a status. */
json_t *relay_status(struct relay *relay);

#endif
