/* SPDX-License-Identifier: MIT */
/* Finding and creating arenas. Programs and daemons share this, so they agree on every name. */
#ifndef WEFT_INSTANCE_H
#define WEFT_INSTANCE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include <uapi/arena.h>

#include "lib/shared/sys.h"

#define WEFT_DEFAULT_RUNDIR "/dev/shm"
#define WEFT_MAX_RUNDIR 200
#define WEFT_MAX_PATH (WEFT_MAX_RUNDIR + 56)

/* The name of the run folder of one "weft record" starts with this. */
#define WEFT_PRIVATE_PREFIX "weft-record-"

/* The 1 is WEFT_ARENA_VERSION, so that programs of different releases never meet in one file. */
#define WEFT_ARENA_PREFIX "weft-1-"
#define WEFT_ARENA_SUFFIX ".arena"

/*
 * A daemon's mark exists while the daemon records programs, so the first programs of a new arena
 * wait for it. The daemon renews the mark's time as it works.
 */
#define WEFT_MARK_NAME_BYTES 32

/* A program that gets no arena leaves an empty file, with the name of a mark and this suffix. */
#define WEFT_UNATTACHED_SUFFIX ".unattached"

/* The path of a daemon's socket, from the run folder and a uid. */
#define WEFT_SOCKET_FORMAT "%s/weft-1-%u.socket"

/*
 * The folder in which a daemon leaves its state for the next one, from the run folder and a uid.
 * The 1 is the version of its files. The command looks for the file of sessions there.
 */
#define WEFT_STATE_FOLDER_FORMAT "%s/weft-1-%u.state"
#define WEFT_STATE_SESSIONS "sessions"

/*
 * A file that only "weft record --malloc" makes, in its state folder so that it goes with that. The
 * helper appends the path, and a null byte, of each program that defines malloc() or "new" itself.
 */
#define WEFT_RECORDING_STATE "record.state"
#define WEFT_OWN_ALLOCATORS WEFT_RECORDING_STATE "/own-allocators"

/* The exit status of weftd when the user already has a daemon in the instance. */
#define WEFT_EXIT_DAEMON_RUNNING 3

struct weft_instance {
	char rundir[WEFT_MAX_RUNDIR + 1];
	uint64_t id; /* for the module */
	bool one_user; /* nobody else can enter the folder */
};

/* The module's name for a run folder. A path would differ from one container to the next. */
static inline uint64_t weft_instance_id(const struct stat *st)
{
	return ((uint64_t)st->st_dev << 40 ^ (uint64_t)st->st_ino) | 1ULL << 63;
}

/* A program locks this byte of its arena file, so /proc/locks tells which instance it is in. */
static inline uint32_t weft_instance_lock_offset(uint64_t id)
{
	return (uint32_t)id;
}

/* All of these return a negative errno on failure. @rundir is NULL for the default instance. */

/* Makes a run folder that does not exist yet, for this user alone. */
HIDDEN COLD int weft_rundir_make(const char *rundir);

HIDDEN COLD int weft_instance_init(struct weft_instance *instance, const char *rundir);

/*
 * Return a descriptor for the arena of @uid (WEFT_UID_SELF), or for the caller's file arena. With
 * @create, a fresh file also takes the place of a spent one.
 */
HIDDEN COLD int weft_module_arena_open(const struct weft_instance *instance, uint32_t uid,
				       uint32_t flags);
HIDDEN COLD int weft_file_arena_open(const struct weft_instance *instance, bool create);

/* Whether nobody but its owner can enter a folder. */
HIDDEN COLD bool weft_folder_has_one_user(const struct stat *st);

/* Gives the name of the mark of root's daemon, or of this user's. */
HIDDEN COLD void weft_mark_name(char name[WEFT_MARK_NAME_BYTES], enum weft_adopter adopter,
				bool one_user);

HIDDEN COLD bool weft_file_arena_is_named(const char *name);

/* Whether a file could be an arena that only its owner can reach. */
HIDDEN COLD bool weft_file_arena_is_private(const struct stat *st);

/* Leaves @text as it is if /proc does not tell. */
HIDDEN COLD void weft_boot_id_read(char text[40]);

/* Whether the file holds the events of an earlier boot, which nothing may write over. */
HIDDEN COLD bool weft_file_arena_is_stale(int fd);

/* Gives a new file its size and header. Any number of processes may do so, even at once. */
HIDDEN COLD int weft_file_arena_prepare(int fd);

#endif
