/* SPDX-License-Identifier: MIT */
/*
 * The sink that writes traces into an output folder. A stream is a file of packets and its index,
 * both made when the first packet comes.
 */
#ifndef WEFTD_CTF_FILES_H
#define WEFTD_CTF_FILES_H

#include "daemon/base/output.h"
#include "daemon/ctf/sink.h"

struct file_sink {
	struct sink sink;
	struct output *output; /* claimed before anything is written */
};

void file_sink_init(struct file_sink *files, struct output *output);

/* It waits. If the folder has the trace from an earlier daemon, the trace goes on from there. */
void file_sink_resume_trace(struct file_sink *files, struct trace *trace);

#endif
