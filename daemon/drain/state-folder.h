/* SPDX-License-Identifier: MIT */
/*
 * The folder, beside the arenas, in which a daemon keeps what the next daemon needs. Only the
 * daemon's user can enter it, so unlike an arena it is trusted.
 */
#ifndef WEFTD_DRAIN_STATE_FOLDER_H
#define WEFTD_DRAIN_STATE_FOLDER_H

#include <pthread.h>
#include <urcu/list.h>

#include "daemon/base/clock.h"
#include "daemon/base/output.h"
#include "lib/shared/instance.h"

/* NULL if there is none. */
extern struct output *state_folder;

/* A file that the daemon holds open, so that it can put the file back if that is removed. Any
 * thread may use it. */
struct state_file {
	struct cds_list_head link;
	char *name;
	pthread_mutex_t lock; /* held to change the contents, and never across a wait */
	int fd; /* or -1 after a failure to write */
	void *address; /* or NULL if it is not mapped */
	size_t mapped_bytes;
};

static inline void state_file_unlock(struct state_file *const *file)
{
	pthread_mutex_unlock(&(*file)->lock);
}

/* Until the end of the enclosing block, the thread may store to the mapping of @file. */
#define CHANGING(file)                                                                          \
	struct state_file *const changing __attribute__((cleanup(state_file_unlock), unused)) = \
		(pthread_mutex_lock(&(file)->lock), file)

/* If this fails, the daemon has no state folder, and state_folder_trouble() says why. */
void state_folder_open(const char *path);
const char *state_folder_trouble(void);
void state_folder_empty(void);
void state_folder_remove(void);

/* Whether the folder and each of the files below are still in their places. */
bool state_folder_is_whole(void);

/* Puts back what was removed, with its present contents. Returns a negative errno. */
int state_folder_restore(void);

/* Maps a file, which it makes full of zeroes unless @keep. Returns NULL if it cannot. */
struct state_file *state_file_map(const char *name, size_t size_bytes, bool keep);

/* Returns a file that exists from the first state_file_replace() on. */
struct state_file *state_file_create(const char *name);

/* Returns a file that the last daemon has left. */
struct state_file *state_file_inherit(const char *name);

/* A replacement takes one step, or returns a negative errno. */
int state_file_replace(struct state_file *file, const void *data, size_t size_bytes);
void state_file_append(struct state_file *file, uint64_t offset, const void *data,
		       size_t size_bytes);

/* Replaces the file of sessions, in a state folder that exists. */
int state_sessions_replace(const char *text);

/* Removes the file too. @file may be NULL. */
void state_file_destroy(struct state_file *file);
void state_file_remove(const char *name);

/* Takes over the last daemon's clock pairs if @inherit, and from then on keeps ours in a file. */
void state_clock_open(bool inherit);

/* Takes a clock pair, so that rings which are read much later can be dated. For any thread. */
void state_note_clock(enum weft_clock_source source);

#endif
