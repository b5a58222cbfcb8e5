/* SPDX-License-Identifier: MIT */
/*
 * A folder in which programs make their arenas: the run folder, or a shared folder in it. Each
 * also has an instance in the module. What a folder holds is untrusted.
 */
#ifndef WEFTD_ARENA_FOLDER_H
#define WEFTD_ARENA_FOLDER_H

#include <dirent.h>

#include "daemon/arena/arena.h"
#include "daemon/base/arena-users.h"
#include "daemon/base/wire.h"
#include "lib/shared/instance.h"

struct folder {
	struct cds_list_head link;
	struct weft_instance instance; /* it has the path */
	struct arena_place place;
	uid_t owner;
	bool shared;
	DIR *entries;
	int watch; /* of inotify */
	int module_fd; /* the module's watch, or -1 */

	bool found; /* a shared folder was there when the run folder was last read */
	bool marked; /* it has been offered the daemon's mark */
	bool lost_names; /* an arena file may have been removed or renamed */
	bool read_due; /* the folder may have an arena that we do not serve */
	bool reading; /* the last read of a crowded folder stopped part way */
	bool troubled; /* an arena was refused, and is to be tried again */
	json_t *unopened; /* the names of new arena files that the daemon has yet to look at */
	uint64_t read_ns; /* we have seen each arena that was made before this time */
};

/* The run folder comes first. */
extern struct cds_list_head folders;

/* Makes the descriptor of inotify. Both it and the module's watches then wake @poll_fd. */
int folders_init(int poll_fd, bool transient);

/* Also wakes it when something is removed from @path. */
void folders_watch_removals(const char *path);

/* Whether folders_read_news() has read of a removal since the last call. */
bool folders_take_removals(void);

/* Returns a folder that is not yet in the list, or NULL with errno set. */
struct folder *folder_open(const char *path, bool shared);

/* The folder's arenas count as removed from then on, unless @heir has the same instance. */
void folder_close(struct folder *folder, const struct folder *heir);

/* Starts to watch the folder's instance in the module. Returns a negative errno. */
int folder_watch_module(struct folder *folder);

/*
 * Reads what inotify has to tell. Returns whether an arena file has lost its name. One that went
 * before the daemon had opened it opens a gap, with &folders as its finder.
 */
bool folders_read_news(void);

/* Serves the folder's new arenas. If it is not NULL, @visit sees every other name there. */
void folder_update(struct folder *folder, void (*visit)(const char *name));

/* Unlinks every file in the folder. */
void folder_empty(struct folder *folder);

#endif
