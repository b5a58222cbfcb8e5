/* SPDX-License-Identifier: MIT */
/*
 * Finds in /proc the programs of an instance, and the arenas that they map. That also works for an
 * arena which has no name any more, because its file was removed or the module was unloaded.
 */
#ifndef WEFTD_BASE_ARENA_USERS_H
#define WEFTD_BASE_ARENA_USERS_H

#include <sys/stat.h>

#include <uapi/arena.h>

#include "daemon/base/removed-mounts.h"
#include "daemon/base/survey.h"

/* A folder in which the instance's programs make their arenas. */
struct arena_place {
	dev_t device;
	ino_t inode;
	uint64_t instance; /* the module's name for the folder */
};

/* One process, and one arena that it maps. */
struct arena_user {
	struct program program;
	pid_t pid; /* 0 if only a lock shows that there is such a process */
	bool module;
	bool deleted; /* the arena is a file that has been removed */
	bool displaced; /* the module's arena is of an earlier folder that had the place's path */
	bool stranded; /* it has no arena here, but a mount of a folder that was removed */
	struct removed_mount mount; /* that mount */
	dev_t device;
	uint64_t inode; /* of the file, or of the base of the module's arena; or unique to the mount
			 */
	uint64_t instance; /* of the place */
	uid_t uid; /* the arena's; but the process's for a file that was not opened */
	int fd; /* of the file or the base; -1 unless it was opened */
	int zone_fds[WEFT_NR_SIDES]; /* the same, for the zones of the module's arena */
};

struct arena_query {
	pid_t pid; /* the one process to look at, or 0 for all */
	uint64_t open_inode; /* the arena to open, which only root can; or 0 */
	const char *rundir;
	const struct arena_place *places;
	size_t nr_places;
};

/* It waits. Anyone but root finds only their own programs. survey_free() closes the descriptors. */
void arena_users_find(struct survey *survey, const struct arena_query *query);

/* Returns a text such as "process 12 (app)", which the caller frees. */
char *arena_user_text(const struct arena_user *user);

/* Turns a program of such a survey into its whole structure. NULL stays NULL. */
static inline struct arena_user *arena_user_of(struct program *program)
{
	return (struct arena_user *)(void *)program;
}

#endif
