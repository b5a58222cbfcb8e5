/* SPDX-License-Identifier: MIT */
/*
 * The sink that writes traces into an output folder. A stream is a file of packets and its index,
 * both made when the first packet comes.
 */
#ifndef WEFTD_CTF_FILES_H
#define WEFTD_CTF_FILES_H

#include "daemon/ctf/metadata-file.h"
#include "daemon/ctf/sink.h"

struct file_sink {
	struct sink sink;
	struct output *output; /* claimed before anything is written */
	struct metadata_files metadata;
	bool withholds_metadata; /* without it, readers do not take a folder for a trace */

	/* These are for compressed.h. */
	struct compressor *compressor; /* NULL unless it compresses */
	const uint64_t *keep_bytes; /* the session's limit on its archives, or NULL */

	struct packet_pipe *pipe; /* see pipe.h; or NULL */

	/* These are for repair.h. */
	struct notes *notes; /* or NULL */
	bool is_watched; /* atomic; if not set, only a new packet leads to a check */
	pthread_mutex_t reclaim_lock;
};

void file_sink_init(struct file_sink *files, struct output *output);

/* It waits. The sink's streams must be closed, and its traces must not be destroyed yet. */
void file_sink_end(struct file_sink *files);

/* The sink's put_metadata(). */
int files_put_metadata(struct sink *sink, struct trace *trace);

/*
 * It waits until the segments that streams have ended are compressed, as far as they can be. If
 * they hold more than @most_bytes, it returns at once.
 */
void file_sink_catch_up(struct file_sink *files, uint64_t most_bytes);

/*
 * It waits until all that the sink has stored would survive a power cut. Returns a negative errno,
 * and also leaves it as the sink's write_errno. Draining may go on meanwhile. A sink that has been
 * synced or rotated may have a thread, so it must be synced after its last write.
 */
int file_sink_sync(struct file_sink *files);

/* The same, for the traces that a rotation has moved to @path within the output. */
int file_sink_sync_moved(struct file_sink *files, const char *path);

/* It waits until readers find the latest metadata. See metadata-file.h. */
void file_sink_settle(struct file_sink *files);

/* It waits. If the folder has the trace from an earlier daemon, the trace goes on from there. */
void file_sink_resume_trace(struct file_sink *files, struct trace *trace);

#endif
