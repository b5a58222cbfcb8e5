/* SPDX-License-Identifier: MIT */
/* A ring in private memory, and its way through the encoder to babeltrace2. */
#ifndef WEFT_TESTS_RECORDING_H
#define WEFT_TESTS_RECORDING_H

#include "events.h"

#define MAX_EVENTS 3
#define BLOCK_BYTES WEFT_MIN_BLOCK_BYTES
#define RING_BYTES (4 * BLOCK_BYTES)

/* Far enough apart for a registry with the largest descriptions. */
#define EVENT_ID(index) (1 + 4200U * (index))

struct recording {
	struct description *events[MAX_EVENTS]; /* NULL for none */
	struct contexts contexts;
	bool spare;
	uint8_t *ring;
	uint32_t tail_pos;
	uint32_t head_pos;
	uint64_t ticks;
	bool damaged; /* so times and CPUs are no longer known */
};

struct tally {
	uint64_t recorded;
	uint64_t damaged;
	uint64_t too_large;
};

void recording_init(struct recording *recording);
void recording_free(struct recording *recording);

/* Writes a record as a probe would. Returns false if there is no room. */
bool recording_add(struct recording *recording, uint32_t index);

/* Chooses up to MAX_EVENTS events, and writes some records. Returns how many. */
uint32_t recording_fill(struct recording *recording);

/* Prints what a plain decoder finds in the ring, as trace_print() would. */
struct tally recording_print(FILE *out, const struct recording *recording);

struct losses {
	uint64_t nr_events, nr_packets;
};

struct trace;

/* Encodes the ring as a stream of its own class. Unless @losses is NULL, it makes up some. */
struct tally recording_encode(const struct recording *recording, struct trace *trace,
			      const char *name, struct losses *losses);

/*
 * Encodes the ring as the file "stream" of a trace in the scratch folder. Returns the trace's path.
 */
char *recording_write(const struct recording *recording, struct tally *tally);

/*
 * Encodes the ring, and requires that babeltrace2 reads from it just what a plain decoder finds in
 * the ring, and that the encoder has counted the rest.
 */
struct tally recording_check(const struct recording *recording);

#endif
