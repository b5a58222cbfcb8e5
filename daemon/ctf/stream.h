/* SPDX-License-Identifier: MIT */
/* One CTF stream: a file of packets and its index, both made when the first packet comes. */
#ifndef WEFTD_STREAM_H
#define WEFTD_STREAM_H

#include "daemon/ctf/trace.h"

struct stream_progress {
	uint64_t nr_files; /* that were filled and closed */
	uint64_t size_bytes; /* of the open file */
	uint64_t file_packets;
	uint64_t nr_packets;
	uint64_t last_ns;
	uint64_t discarded; /* as the latest packet has it */
};

struct stream {
	struct trace *trace;
	struct relay_stream *relayed; /* if its packets go there, and not to files */
	char *name;
	uint32_t class_id;
	uint32_t instance_id;
	uint64_t file_limit_bytes; /* if not 0, the stream is a row of numbered files */
	uint64_t most_files; /* if not 0, the numbers wrap, and a file replaces the oldest */
	int fd;
	int index_fd;
	struct stream_progress done;
};

/*
 * Events in CTF, between room for a struct ctf_packet, which the size includes, and for a trailer.
 */
struct packet {
	uint8_t *bytes;
	size_t size_bytes;
	uint64_t nr_events;
	uint64_t begin_ns;
	uint64_t end_ns;
	uint32_t cpu;
	uint32_t ring_pos;
};

/* Keeps @name. */
void stream_init(struct stream *stream, struct trace *trace, char *name, uint32_t class_id,
		 uint32_t instance_id);
void stream_close(struct stream *stream);

/* Removes the stream's files. It starts again with the next packet. */
void stream_clear(struct stream *stream);

/* Lets go of its files. It starts again with the next packet, in whatever folder is there then. */
void stream_restart(struct stream *stream);

/*
 * Opens the files that its progress describes, and cuts off what is beyond that. If they are
 * shorter, or another's, it fails, and the stream is to start again under another name.
 */
int stream_resume(struct stream *stream);

/* Whether the file that its progress describes is in the trace's folder. */
bool stream_is_in_place(const struct stream *stream);

/* Whether a packet of a sound size starts there. */
bool packet_header_read(int fd, uint64_t offset, struct ctf_packet *header);

static inline uint64_t index_offset(uint64_t nr_entries)
{
	return sizeof(struct ctf_index_header) + nr_entries * sizeof(struct ctf_index_entry);
}

/* Writes the entry of packet @number, which is at @offset; and before the first, the header. */
int index_append(int index_fd, uint64_t number, uint64_t offset, const struct ctf_packet *header);

/* Appends the whole packet, or nothing. @discarded is the running total of lost events. */
int stream_write(struct stream *stream, const struct packet *packet, uint64_t discarded);

#endif
