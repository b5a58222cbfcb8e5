/* SPDX-License-Identifier: MIT */
/*
 * The one path from records to packets. Draining, snapshots, followers, state dumps and recovery
 * all write through it, and it counts what becomes of each event.
 */
#ifndef WEFTD_DRAIN_PACKETS_H
#define WEFTD_DRAIN_PACKETS_H

#include "daemon/drain/buffer.h"

/* Returns room for a packet and for the copy of a block. The caller frees it. */
uint8_t *packet_memory(const struct buffer *buffer);

/* Writes a ring's records from its tail up to @head, and moves the tail there. Hold its lock. */
void packets_from_ring(struct buffer *buffer, struct ring *ring, struct ring_mark head,
		       uint8_t *memory);

/* Writes private records of sound sizes to a detached ring's stream. Their ticks are @source's. */
void packets_from_records(struct buffer *buffer, struct ring *ring, const struct records *records,
			  enum weft_clock_source source);

/* Gives the ring's stream the losses up to the tail that it has yet to report, dated @ns. */
void packets_for_losses(struct buffer *buffer, struct ring *ring, uint64_t ns);

/* Notes the writers' new losses, and reports those that lie at the tail. Hold the ring's lock. */
void packets_for_holes(struct buffer *buffer, struct ring *ring);

/* Moves a ring's tail to @mark, and writes nothing. Hold its lock. */
void ring_skip_to(struct buffer *buffer, struct ring *ring, struct ring_mark mark);

#endif
