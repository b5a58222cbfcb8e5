/* SPDX-License-Identifier: MIT */
/*
 * The trace of gaps: a small CTF trace beside the kernel's and the users'. It holds a recording's
 * gaps, and the losses that their own streams had no room to report.
 */
#ifndef WEFTD_CTF_GAP_TRACE_H
#define WEFTD_CTF_GAP_TRACE_H

#include "daemon/base/output.h"
#include "daemon/ctf/stream.h"

#define MAX_UNTOLD 64
#define UNTOLD_CHANNEL_BYTES 256

/* Events that are counted as lost, though no packet of their streams says so. */
struct untold {
	enum domain domain;
	uid_t uid; /* or GAP_ANY_USER */
	uint64_t count;
	uint64_t begin_ns;
	uint64_t end_ns;
	const char *channel;
};

struct gap_record {
	struct gap_list gaps; /* as gaps_select() gives them */
	struct untold untold[MAX_UNTOLD];
	size_t nr_untold;
};

/* All of these wait, and those that return int give a negative errno. */

/* Sets aside, in a hidden folder, the room that the next function needs even on a full disk. */
int gap_trace_reserve(struct output *output);

/* The same, even if a trace of gaps has taken that room, for a trace that is to be moved away. */
int gap_trace_reserve_anew(struct output *output);

/*
 * Makes the output's trace of gaps say exactly what @record says. An empty record leaves no such
 * trace. Of @identity it takes the name, the dates and the machine.
 */
int gap_trace_store(struct output *output, const struct trace_identity *identity,
		    const struct gap_record *record);

/* Adds @record to the output's trace of gaps, in a stream of its own if that trace exists. */
int gap_trace_add(struct output *output, const struct trace_identity *identity,
		  const struct gap_record *record);

/* Whether the output's trace of gaps has one of that cause and user that spans all of @gap. */
bool gap_trace_covers(struct output *output, const struct gap *gap, int64_t epoch_offset_ns);

/* Frees the room that is still set aside. */
void gap_trace_unreserve(struct output *output);

/* For a sink that can only append: makes a trace with one stream, which it attaches to @sink. */
void gap_stream_open(struct stream *stream, struct sink *sink,
		     const struct trace_identity *identity);
int gap_stream_write(struct stream *stream, const struct gap_record *record);
void gap_stream_close(struct stream *stream);

#endif
