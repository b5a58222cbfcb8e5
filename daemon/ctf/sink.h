/* SPDX-License-Identifier: MIT */
/*
 * A sink is where a session's metadata and packets go: files, a relay, or nowhere. The code above
 * it, from a ring to a finished packet, is the same for every sink.
 */
#ifndef WEFTD_CTF_SINK_H
#define WEFTD_CTF_SINK_H

#include "daemon/base/notes.h"
#include "daemon/ctf/ctf.h"

struct channel_config;
struct packet;
struct sink;
struct stream;
struct trace;

/* What a new daemon finds of a stream that the last one was writing. */
enum stream_remains {
	STREAM_CONTINUES,
	STREAM_REMOVED, /* its file has gone, so it continues in a new one of the same name */
	STREAM_ARCHIVED, /* it ended with its chunk or its daemon, and starts afresh */
	STREAM_CHANGED, /* its file is no longer as it was left, so it needs another name */
};

/* When a sink is asked whether it still has what it stored of a stream. */
enum stream_check {
	CHECK_PACKET,
	CHECK_TIMER,
	CHECK_FLUSH, /* the only check that need not be cheap */
};

/*
 * Each operation may be NULL, and those that return int give a negative errno. Several threads call
 * them at once, but never two for one stream. All of a session's traces and streams share its sink.
 */
struct sink_ops {
	const char *name; /* for messages, such as "a relay" */

	/* Stores the trace's present metadata. Calls for one trace do not overlap. It may wait. */
	int (*put_metadata)(struct sink *sink, struct trace *trace);
	/* Stores the whole @packet, which starts with @header, or nothing. It may wait. */
	int (*put_packet)(struct stream *stream, const struct ctf_packet *header,
			  const struct packet *packet);
	/* Takes the stream's progress back to what is still stored. It may wait. */
	int (*check)(struct stream *stream, enum stream_check occasion);
	/* Hears that the ledger has all of the stream's packets so far. It must not wait. */
	void (*settle)(const struct stream *stream);

	/* Hears of one buffer's streams before their first packet. It must not wait. */
	void (*attach)(struct sink *sink, struct stream *const *streams, unsigned int count,
		       struct notes *notes);
	/* Lets go of what the sink holds for the stream. What is stored stays. */
	void (*close)(struct stream *stream);
	/* Removes what is stored of the stream. */
	void (*clear)(struct stream *stream);
	/* Cuts what is stored back to the stream's progress. @rotated: a chunk has ended since. */
	enum stream_remains (*resume)(struct stream *stream, bool rotated);

	/* See stream_promise(). */
	void (*promise)(struct stream *stream, uint64_t from_ns);

	/* See sink_flush_begin(). The first must not wait. */
	void (*flush_begin)(struct sink *sink);
	void (*flush_end)(struct sink *sink, bool for_good);
	/*
	 * Tells how much of what it took from the streams of @owner may never be stored. While the
	 * session is @recording, that is only what is overdue. It must not wait.
	 */
	void (*count_unconfirmed)(struct sink *sink, const struct channel_config *owner,
				  bool recording, uint64_t *nr_events, uint64_t *size_bytes);
};

struct sink {
	const struct sink_ops *ops;
	size_t packet_bytes; /* the most that it takes at once, or 0 for no limit */
	uint32_t live_us; /* if not 0, readers follow the streams and need a promise this often */
	bool compresses; /* a stream's last packets stay plain until it is checked for a flush */
	bool is_remote; /* a packet that it refuses counts as unsent, not as unwritten */

	/* These are read and written atomically. */
	int write_errno; /* why the latest write failed, if one has */
	uint64_t chunk_bytes; /* of the packets since the last rotation */
	uint64_t chunk_limit_bytes; /* if not 0, a chunk of this size wakes the main thread */
};

/* The sink of a session whose events stay in their rings. */
extern struct sink sink_none;

static inline bool sink_takes_packets(const struct sink *sink)
{
	return sink->ops->put_packet;
}

/*
 * A flush lies between these two, and flushes may nest. All waiting for the sink within a flush
 * ends by one deadline. The second waits until the sink has stored what it was given.
 */
void sink_flush_begin(struct sink *sink);
void sink_flush_end(struct sink *sink, bool for_good);

/* Adds a packet's size to the chunk, and wakes the main thread if a rotation is then due. */
void sink_grow_chunk(struct sink *sink, uint64_t size_bytes);

#endif
