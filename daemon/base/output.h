/* SPDX-License-Identifier: MIT */
/*
 * An output folder, which is used with its owner's rights. Every file and folder of a trace is
 * made through here. All that touches the file system waits, except in the state folder.
 */
#ifndef WEFTD_BASE_OUTPUT_H
#define WEFTD_BASE_OUTPUT_H

#include <sys/stat.h>

#include "daemon/base/control-lock.h"
#include "daemon/base/path.h"
#include "daemon/base/rights.h"
#include "daemon/base/tree.h"

struct output {
	char *path; /* NULL if there is no folder */
	struct rights rights;
	int fd; /* of the folder, once it is claimed */
	bool resumed; /* the traces in the folder are ours, from a daemon that was killed */
	bool is_state_folder; /* it lies beside the arenas, so it is as quick as they are */
};

/* What a thread had before it began to act on a client's files. */
struct files_visit {
	const struct rights *previous_rights;
	bool held_lock;
};

struct files_visit files_visit_begin(const struct rights *client, bool may_wait);
void files_visit_end(const struct files_visit *visit);

/* Until the end of the enclosing block, the thread may wait, and acts on files as @client. */
#define ON_FILES_OF(client) FILES_VISIT(client, true)
#define FILES_VISIT(client, may_wait)                                                            \
	const struct files_visit files_visit __attribute__((cleanup(files_visit_end), unused)) = \
		files_visit_begin(client, may_wait)

void output_init(struct output *output, const char *path, const struct rights *rights);
void output_free(struct output *output);

/*
 * Makes the folder and locks it, unless the output has done so already. A folder that holds a
 * trace, or that another recording has claimed, is refused.
 */
int output_claim(struct output *output, struct error *error);
void output_release(struct output *output);

/*
 * If the claimed folder has been removed, claims a new one at the same path. Other threads may go
 * on using the output meanwhile, but two of these calls must not overlap.
 */
int output_reclaim(struct output *output, struct error *error);

/* Returns @parent/@name-DATE-TIME, with a number after it if that exists. The caller frees it. */
char *output_dated_path(const char *parent, const char *name, const struct rights *rights);

/* These take a path within the folder, and return a negative errno. */
int output_make_folder(struct output *output, const char *path);
int output_create(struct output *output, const char *path);
int output_open(struct output *output, const char *path, int flags);
int output_stat(struct output *output, const char *path, struct stat *st);
int output_rename(struct output *output, const char *from, const char *to);
void output_remove(struct output *output, const char *path);

/* Returns the whole file, with a NUL after it, or NULL. The caller frees it. */
void *output_read(struct output *output, const char *path, size_t *size_bytes);

/* The same, with the caller's rights and from any folder. */
void *whole_file_read(int folder_fd, const char *path, size_t *size_bytes);

/* Writes a whole file, or leaves none. */
int output_write(struct output *output, const char *path, const void *data, size_t size_bytes);

/*
 * Replaces @folder/@name in one step: a reader finds the old contents, or the new. It syncs
 * nothing.
 */
int output_replace(struct output *output, const char *folder, const char *name, const void *data,
		   size_t size_bytes);

/*
 * Makes the recording in the folder @path survive a power cut: its traces, and each folder from it
 * upwards. Other files in that folder are not ours to wait for.
 */
int output_sync(struct output *output, const char *path);

/* Writes all of @data at @offset, or cuts the file back to there. It keeps the control lock. */
int output_append(int fd, uint64_t offset, const void *data, size_t size_bytes);

#endif
