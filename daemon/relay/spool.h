/* SPDX-License-Identifier: MIT */
/*
 * The spool is a copy of a relay's queue in the state folder, for the daemon that follows a killed
 * one. It has the packets, the metadata of their traces, and the session's folder on the relay.
 *
 * A ring's packet is held back until the ring's ledger has it, because the next daemon would
 * otherwise find the same events in the ring again. That daemon sends the packets that are left as
 * they are, so a reader drops those that the relay already had. New events go to new traces.
 *
 * The caller holds the relay's lock, or is its only user. A relay with no spool needs no care.
 */
#ifndef WEFTD_RELAY_SPOOL_H
#define WEFTD_RELAY_SPOOL_H

#include "daemon/relay/queue.h"

void spool_create(struct relay *relay);

/*
 * Takes over the spool that @id names, and puts its packets in the queue. Returns false if some of
 * the last daemon's queue may be missing.
 */
bool spool_inherit(struct relay *relay, uint64_t id);

/* Removes the spool's files. The queue stays as it is. */
void spool_remove(struct relay *relay);

/* Whether there is room for one more packet. Some room is set aside for packets with no events. */
bool spool_has_room(const struct relay *relay, bool has_events);

void spool_keep_packet(struct relay *relay, struct relay_packet *packet);
void spool_keep_metadata(struct relay *relay, struct relay_trace *trace);

/* Notes the number of connections, so that no later one overwrites the folder of the present. */
void spool_keep_connection(struct relay *relay);

/* Notes that a packet which was held back is to be sent. */
void spool_release_packet(struct relay *relay, const struct relay_packet *packet);

/* Forgets a packet that has left the queue. */
void spool_drop_packet(struct relay *relay, const struct relay_packet *packet);

#endif
