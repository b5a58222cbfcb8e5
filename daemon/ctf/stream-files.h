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

void stream_files_close(struct stream *stream);
void stream_files_remove(const struct stream *stream, uint64_t serial);

/* Closes and removes the open file and its index. */
void stream_files_discard(struct stream *stream);

#endif
