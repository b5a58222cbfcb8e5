/* SPDX-License-Identifier: MIT */
/*
 * Finds out whether somebody has removed or changed the files that a session is writing. What is
 * left is made into a trace that opens again, and what has gone is noted as a gap. All of these
 * wait, and do nothing for a file sink that has no notes.
 */
#ifndef WEFTD_CTF_REPAIR_H
#define WEFTD_CTF_REPAIR_H

#include "daemon/ctf/files.h"

/* If the output folder was removed, claims a new one at its path. */
void repair_output(struct file_sink *files);

/* Also stores the trace's folders and metadata again. No rotation may be moving them. */
void repair_trace(struct trace *trace);

/* Notes the gap of packets that somebody has removed. This one does not wait. */
void repair_note_removal(const struct trace *trace, uint64_t begin_ns, uint64_t end_ns);

/* Notes a gap if more of the files that the stream has filled are absent than the last time. */
void repair_check_filled(struct stream *stream,
			 bool (*file_is_absent)(const struct stream *stream, uint64_t serial,
						void *arg),
			 void *arg);

/* The check() of a file sink that does not compress. */
int repair_stream(struct stream *stream, enum stream_check occasion);

#endif
