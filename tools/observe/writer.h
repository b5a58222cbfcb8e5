/* SPDX-License-Identifier: MIT */
/* Writes the observer's events, as a trace of programs. Documentation/reference/formats.md lists
 * them. */
#ifndef WEFT_OBSERVE_WRITER_H
#define WEFT_OBSERVE_WRITER_H

#include "daemon/event/description.h"
#include "tools/observe/observer.h"

#define WRITER_MAX_PAYLOAD_BYTES (60 * KIB)

struct moment {
	uint64_t ns;
	uint32_t cpu;
};

/* The contexts of each event, as the thread itself sees them. */
struct writer_ids {
	int32_t vpid;
	int32_t vtid;
	char procname[16];
	uint64_t pid_ns;
};

enum writer_lane {
	LANE_CALLS, /* spans, probes and switches; a stream for each CPU */
	LANE_STACKS, /* the same, and a loss there takes only stacks */
	LANE_NAMES, /* one stream */
	NR_LANES
};

int writer_open(const struct observer_config *config, struct error *error);
void writer_close(struct observer_totals *totals);

/* Returns the id of a new kind of event. It keeps no pointer to its arguments. */
uint32_t writer_declare(enum writer_lane lane, const char *name, const struct field *fields,
			unsigned int nr_fields);

/*
 * @payload has the fields in order, with no padding: a string with its NUL, and a sequence after
 * its length in 32 bits. An event that is earlier than the last of its stream gets that one's time.
 */
void writer_put(enum writer_lane lane, uint32_t id, struct moment at, const struct writer_ids *ids,
		const void *payload, size_t payload_bytes);

/* Counts events that are missing from the stream, since its last event and until @at. */
void writer_lose(enum writer_lane lane, struct moment at, uint64_t count);

/* Hears that every event before @ns has been put, and writes those that have waited for long. */
void writer_pass(uint64_t ns);

#endif
