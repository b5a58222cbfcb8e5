/* SPDX-License-Identifier: MIT */
/* The latest packets of every stream, in memory. Times are of the traces' clock, and not dates. */
#ifndef WEFT_SIEVE_BACKLOG_H
#define WEFT_SIEVE_BACKLOG_H

#include "daemon/ctf/ctf.h"
#include "tools/sieve/shapes.h"

/* Both ends are within it. */
struct interval {
	uint64_t from_ns, to_ns;
};

struct held_trace {
	struct held_trace *next;
	char *folder; /* within the recording */
	char *metadata;
	struct declarations declarations;
	uint64_t lost_until_ns; /* the end of its latest loss that may have taken a span's event */
};

struct held_packet {
	struct held_packet *next;
	uint64_t fresh_ns; /* a killed daemon had already sent the events before this time */
	bool gave_lasting; /* its lasting events are stored apart */
	size_t size_bytes;
	struct ctf_packet header; /* the events follow */
} __attribute__((packed, aligned(8)));

struct held_event {
	uint64_t ns;
	uint32_t id;
	const struct shape *shape; /* until the trace's metadata next changes */
	const uint8_t *start, *end; /* of its contexts and fields */
	uint64_t values[NR_SLOTS];
};

/* A place among a stream's packets. */
struct cursor {
	const struct held_packet *packet;
	const uint8_t *at; /* NULL at the packet's start */
	uint64_t ns; /* of the event before */
};

struct held_stream {
	struct held_stream *next;
	struct held_trace *trace;
	char *name;
	struct ctf_packet last; /* the header of its latest packet */
	struct held_packet *oldest, *newest;
	bool is_lasting; /* all its events are */
	bool has_spans; /* it may */

	struct cursor untimed; /* timing.c has taken all before this; it has no packet at the end */
	uint64_t nr_lasting_packets; /* belongs to lasting.c */
	struct losses *losses; /* belongs to losses.c */
	struct piece_file *files; /* belongs to pieces.c */
};

struct backlog {
	struct held_trace *traces;
	struct held_stream *streams;
	uint64_t size_bytes;
	uint64_t from_ns; /* it has every event since this time */
	uint64_t passed_ns; /* and every event before this one has come */
	bool has_unread; /* some packet did not agree with its metadata */
};

extern struct backlog backlog;

void backlog_take_metadata(const char *folder, const char *text);

/* @path is FOLDER/STREAM. Returns NULL if the trace has no metadata. */
struct held_stream *backlog_stream(const char *path);

/* Takes over the packet, which must have events. */
void backlog_add(struct held_stream *stream, struct held_packet *packet);

/* Returns the stream whose oldest packet ends first, or NULL. That packet is the next to drop. */
struct held_stream *backlog_oldest(void);
void backlog_drop(struct held_stream *stream);

/* About how many bytes it holds of that time. */
uint64_t backlog_bytes(struct interval interval);

/* The part of @size_bytes that falls within @part, if they are spread evenly over @whole. */
uint64_t interval_share(struct interval whole, uint64_t size_bytes, struct interval part);

/*
 * Reads the next event, and moves the cursor past it. Returns false after the last packet, and the
 * cursor then has none.
 */
bool cursor_read(struct cursor *cursor, const struct held_stream *stream, struct held_event *event);

#endif
