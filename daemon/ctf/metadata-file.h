/* SPDX-License-Identifier: MIT */
/*
 * Replaces the file "metadata" of the traces in one output folder.
 *
 * A rename is enough until a command has called some of the output written. From then on, new
 * metadata must reach the disk before it takes the old one's name, or a power cut could leave an
 * empty file beside packets that were promised. The thread that drains cannot wait for that. So it
 * leaves the text as the trace's next metadata, and another thread syncs and renames it. If the
 * daemon is killed in between, the next daemon or `weft recover` does so.
 */
#ifndef WEFTD_CTF_METADATA_FILE_H
#define WEFTD_CTF_METADATA_FILE_H

#include <pthread.h>

#include "daemon/base/output.h"

struct metadata_files {
	struct output *output;
	int *write_errno; /* gets the other thread's failures */
	bool is_promised; /* it is written under @lock, and read atomically */

	pthread_mutex_t lock; /* guards what follows, and is held for each rename but for no sync */
	pthread_cond_t idle;
	bool has_work;
	bool has_thread;
};

void metadata_files_init(struct metadata_files *files, struct output *output, int *write_errno);

/* The rest of these wait. Those that return int give a negative errno. */

/* It waits for no sync. */
int metadata_files_put(struct metadata_files *files, const char *trace_folder, const char *text,
		       size_t size_bytes);

/* From here on, metadata is synced before it gets its name. */
void metadata_files_promise(struct metadata_files *files);

/* Puts in place the next metadata of each trace of the recording at @path within the output. */
int metadata_files_settle(struct metadata_files *files, const char *path);

/* Returns once the other thread has ended. */
void metadata_files_await(struct metadata_files *files);

/* Whether the latest metadata, of @size_bytes, has gone or has another size. No put may overlap. */
bool metadata_file_has_changed(struct output *output, const char *trace_folder, size_t size_bytes);

/* Settles one trace that no daemon writes to. Returns 1 if it had a next metadata. */
int metadata_file_mend(int trace_fd);

#endif
