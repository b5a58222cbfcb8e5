/* SPDX-License-Identifier: MIT */
/*
 * One CTF stream: the packets of one ring, numbered and in order of time. One thread at a time may
 * use a stream. All functions but the first may wait for the sink, so none may be called with the
 * control lock held.
 */
#ifndef WEFTD_CTF_STREAM_H
#define WEFTD_CTF_STREAM_H

#include "daemon/ctf/trace.h"

/* The ledger keeps this, so its layout is part of the state folder's format. */
struct stream_progress {
	uint64_t nr_files; /* that were filled and closed */
	uint64_t size_bytes; /* of the open file */
	uint64_t file_packets;
	uint64_t nr_packets;
	uint64_t last_ns;
	uint64_t discarded; /* the total of losses in the latest packet */
};

/* When a stream has packets, which matters to live readers. */
enum stream_habit {
	STREAM_STEADY, /* an online CPU's ring */
	STREAM_RARE, /* a spare ring, or an offline CPU's */
	STREAM_ON_DEMAND, /* the daemon's own events */
};

struct stream {
	struct trace *trace;
	char *name;
	uint32_t class_id;
	uint32_t instance_id; /* CTF's name for the stream's number within its class */
	uint32_t cpu;
	enum stream_habit habit;
	const struct channel_config *owner; /* it counts the events; may be NULL */
	bool has_ledger; /* stream_settle() follows each write */
	uint64_t file_limit_bytes; /* if not 0, the stream is a row of numbered files */
	uint64_t most_files; /* if not 0, the numbers wrap, and a file replaces the oldest */
	struct stream_progress done;

	/* These are the sink's. */
	int fd;
	int index_fd;
	uint64_t file_begin_ns; /* of the open file; 0 if another daemon began it */
	uint64_t nr_absent_files; /* filled ones that were found removed */
	void *sink_data;
};

/*
 * Encoded events. @bytes starts with room for a struct ctf_packet, which @size_bytes includes, and
 * has room for a trailer after that size.
 */
struct packet {
	uint8_t *bytes;
	size_t size_bytes;
	uint64_t nr_events;
	uint64_t begin_ns;
	uint64_t end_ns;
	uint32_t cpu;
	uint32_t ring_pos;
	uint8_t event_ids[CTF_ID_SET_BYTES]; /* see id_set_add() */
};

/* Takes over @name. @trace may be NULL, and set before the first write. */
void stream_init(struct stream *stream, struct trace *trace, char *name, uint32_t class_id,
		 uint32_t instance_id);
void stream_close(struct stream *stream);

/* Removes what the sink has stored. The stream starts again with its next packet. */
void stream_clear(struct stream *stream);

/* Leaves what is stored. The stream starts again with its next packet, in new files. */
void stream_restart(struct stream *stream);

/* Has the sink go on from the stream's progress, which is that of a daemon that was killed. */
enum stream_remains stream_resume(struct stream *stream, bool rotated);

/* Has the sink repair what others did to the stream's files. Its progress may go back. */
int stream_check(struct stream *stream, enum stream_check occasion);

/* Writes the whole packet, or nothing. @discarded is the running total of lost events. */
int stream_write(struct stream *stream, const struct packet *packet, uint64_t discarded);

/* Tells the sink that the next daemon would not write the stream's packets again. Never waits. */
void stream_settle(const struct stream *stream);

/*
 * Promises live readers that the stream's later packets have no event before @from_ns, and makes it
 * so. STREAM_SILENT promises no more packets, until a promise of 0 takes that back.
 */
#define STREAM_SILENT UINT64_MAX
void stream_promise(struct stream *stream, uint64_t from_ns);

#endif
