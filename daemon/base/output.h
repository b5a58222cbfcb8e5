/* SPDX-License-Identifier: MIT */
/* A session's output folder. Every file and folder of a trace is made through here. */
#ifndef WEFTD_OUTPUT_H
#define WEFTD_OUTPUT_H

#include <sys/types.h>

#include "daemon/base/rights.h"

struct output {
	struct relay *relay; /* if it has one, the path is its URL, and there are no files */
	char *path; /* NULL for a session that writes nothing */
	struct rights rights;
	int fd; /* once it is claimed */
	int write_errno; /* why the latest write failed, if one has */
	bool resumed; /* the traces in it are ours, from a daemon that was killed */
	uint64_t chunk_bytes; /* of packets since the last rotation; updated atomically */
};

/* As mkdir -p, with the caller's rights. Returns a negative errno. */
int folders_make(int parent_fd, const char *path);

/* As rm -r, and the sum of the sizes of what that would remove. For one thread at a time. */
void tree_remove(const char *path);
uint64_t tree_bytes(const char *path);

void output_init(struct output *output, const char *path, const struct rights *rights);
void output_free(struct output *output);

/* Makes the folder, unless it is ours already. One that holds a trace, or is in use, is refused. */
int output_claim(struct output *output, struct error *error);
void output_release(struct output *output);

/* Returns @parent/@name-DATE-TIME, or the like if that exists. The caller frees it. */
char *output_dated_path(const char *parent, const char *name, const struct rights *rights);

/* A path to @name that follows the claimed folder if it is moved. The caller frees it. */
char *output_path_to(const struct output *output, const char *name);

/* These take a path within the folder, and return a negative errno. */
int output_make_folder(struct output *output, const char *path);
int output_create(struct output *output, const char *path);
int output_open(struct output *output, const char *path, int flags);
int output_rename(struct output *output, const char *from, const char *to);
void output_remove(struct output *output, const char *path);

/* The whole file, with a NUL after it, or NULL. The caller frees it. */
void *output_read(struct output *output, const char *path, size_t *size_bytes);

/* Replaces @folder/@name in one step: a reader finds the old contents, or the new. */
int output_replace(struct output *output, const char *folder, const char *name, const void *data,
		   size_t size_bytes);

/* Writes all of @data at @offset, or cuts the file back to there. */
int output_append(int fd, uint64_t offset, const void *data, size_t size_bytes);

#endif
