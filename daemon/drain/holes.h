/* SPDX-License-Identifier: MIT */
/*
 * Where in a ring its writers have lost events. Writers only count them, and the daemon is up to a
 * ring behind, so it notes each rise of the count along with the head. A stream reports those
 * losses only when it has come that far.
 */
#ifndef WEFTD_DRAIN_HOLES_H
#define WEFTD_DRAIN_HOLES_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_HOLES 64

struct ring;

/* The events were lost after the records before @from_pos, and before those from @to_pos on. */
struct hole {
	uint32_t from_pos;
	uint32_t to_pos;
	uint64_t noted_ns; /* they were all lost by then */
	uint64_t nr_lost; /* the writers' total, with this hole */
	uint64_t nr_full; /* the part of that total that found the ring full */
	uint64_t last_ticks; /* of the record before @to_pos if the ring was full there, or 0 */
};

/* A structure of zeroes is ready for use. The ring's lock guards it. */
struct holes {
	struct hole latest[MAX_HOLES]; /* hole N is at N % MAX_HOLES */
	uint64_t nr_noted;
	uint64_t nr_passed;
	uint64_t nr_lost; /* the writers' total, with the holes that were passed */
	uint32_t seen_pos; /* the head, when the count was last read */
	bool has_seen;
};

/*
 * Notes the losses that are new. Call it on both sides of each move of the tail. If the ring
 * @is_fed_late, events are lost before they reach it, whether it is full or not.
 */
void holes_note(struct ring *ring, bool is_fed_late);

/* Returns the oldest hole that has not been passed, or NULL. */
const struct hole *holes_next(const struct ring *ring);

/* Returns @head_pos, or an earlier place at which a packet that starts at @pos must end. */
uint32_t holes_limit(const struct ring *ring, uint32_t pos, uint32_t head_pos);

/* Whether a reader at @pos has come to the end of the next hole. */
bool holes_reached(const struct ring *ring, uint32_t pos);

/* Passes the holes that end by @pos. Returns when the last of them was noted, or 0. */
uint64_t holes_pass(struct ring *ring, uint32_t pos);

/* Copies the latest holes, oldest first, and returns their number. It needs no lock of the ring. */
unsigned int holes_copy(const struct ring *ring, struct hole copies[MAX_HOLES]);

#endif
