/* SPDX-License-Identifier: MIT */
/* Where the file sink keeps a stream: numbered files of packets, each with an index. */
#ifndef WEFTD_CTF_STREAM_FILES_H
#define WEFTD_CTF_STREAM_FILES_H

#include <urcu/compiler.h>

#include "daemon/ctf/files.h"
#include "daemon/ctf/stream.h"

static inline struct file_sink *files_of(const struct trace *trace)
{
	return caa_container_of(trace->sink, struct file_sink, sink);
}

static inline struct output *output_of(const struct trace *trace)
{
	return files_of(trace)->output;
}

/* Returns the path of the stream's file number @serial, or of its index. The caller frees it. */
char *stream_file_path(const struct stream *stream, uint64_t serial, bool index);

/* Whether the packet would take the stream's file past its limit. */
bool stream_file_is_full(const struct stream *stream, const struct ctf_packet *header);

/* Whether the open file still has a name and @size_bytes. This is cheap enough for each packet. */
bool stream_file_is_whole(const struct stream *stream, uint64_t size_bytes);

/* Writes a packet at @offset of the open file, and entry @number of its index; or neither. */
int stream_files_append(struct stream *stream, uint64_t offset, uint64_t number,
			const struct ctf_packet *header, const struct packet *packet);

/* Both close the descriptors. The second also starts the stream's progress on a new file. */
void stream_files_release(struct stream *stream);
void stream_files_close(struct stream *stream);

void stream_files_remove(const struct stream *stream, uint64_t serial);

/* Closes and removes the open file and its index. */
void stream_files_discard(struct stream *stream);

#endif
