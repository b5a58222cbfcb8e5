/* SPDX-License-Identifier: MIT */
/* The cursor of one stream of a trace of Weft's, which may lie in several files. */
#ifndef WEFT_DECODE_STREAM_H
#define WEFT_DECODE_STREAM_H

#include "tools/decode/seek.h"

/* The event @index of the packet @sequence. */
struct event_place {
	uint64_t sequence;
	size_t index;
};

/* For one packet: damage or lost packets before it, and lost events. */
#define MAX_PENDING_LOSSES 2

struct direct_stream {
	struct cursor cursor;
	struct stream_facts facts;
	struct stream_file *const *files; /* in order of time */
	size_t nr_files;

	/* overlap.c sets these, for a stream of a snapshot. */
	struct event_place stop; /* a later snapshot has this event and all after it */
	bool hides_losses; /* a later snapshot counts them too */
	GHashTable *dumped; /* see dump_is_repeat(); or NULL */

	bool has_started, has_ended;
	size_t nr_opened;
	struct packet_head
		last; /* the last packet that was read; its channel is NULL before that */
	struct packet_body body; /* that packet's */
	size_t nr_given; /* of its marks */

	/* The job fetches the next packet. It reads @last, and has what follows to itself. */
	struct ahead_job job;
	struct packets packets;
	struct seek seek;
	enum packet_result result;

	struct trace_loss pending[MAX_PENDING_LOSSES];
	unsigned int nr_pending;
	/* Damage that no sound packet has followed yet. */
	struct trace_loss gap;
	bool has_gap;
	char *gap_detail;
};

/* @files must last as long as the stream, which closes their kept descriptors. */
struct direct_stream *direct_stream_new(struct reading *reading, struct stream_file *const *files,
					size_t nr_files);

#endif
