/* SPDX-License-Identifier: MIT */
/* Finds the instance's arenas, both files and the module's, as programs create them. */
#ifndef WEFTD_ARENA_ARENAS_H
#define WEFTD_ARENA_ARENAS_H

#include "daemon/arena/served.h"
#include "daemon/base/gaps.h"
#include "daemon/base/module.h"

enum backend {
	BACKEND_AUTO,
	BACKEND_MODULE,
	BACKEND_SHM,
};

struct arenas_config {
	const char *rundir;
	const char *foreign_folder; /* another that it serves as a shared folder, or NULL */
	enum backend backend;
	bool transient; /* the instance ends with the daemon */
	struct arena_hooks hooks;
	/* Opens or closes a gap for programs that the daemon cannot serve. See missed.h. */
	void (*gap)(const struct gap *gap);
};

/* Fails for a shared folder, since two daemons of one user would overwrite each other's channels.
 */
int arenas_check_folder(const char *rundir, struct error *error);

/* Makes sure that the daemon's own user has an arena, and finds the other arenas. */
int arenas_open(const struct arenas_config *config, struct error *error);

/* Removes the arenas of a transient instance. Programs that still run keep their memory. */
void arenas_close(void);

/* Removes the daemon's own arenas that no program has ever used. */
void arenas_remove_unused(void);

/* The descriptor becomes readable when arenas_update() has work. */
int arenas_poll_fd(void);

/* Returns whether it has found a new folder, which then lacks the daemon's mark. */
bool arenas_update(void);

/* It waits until the programs whose arenas have no name are served, or have their gaps. */
void arenas_await_strays(void);

/* Calls @visit with each folder in which programs make their arenas. */
void arenas_for_each_folder(void (*visit)(int folder_fd, void *arg), void *arg);

/*
 * The same, except that the main thread leaves out the shared folders that are not new. It would
 * put a mark back as soon as "rm -r" had removed it, and the folder could then never be removed.
 */
void arenas_for_each_folder_to_mark(void (*visit)(int folder_fd, void *arg), void *arg);

const char *arenas_folder(void);
bool arenas_are_transient(void);

/* Returns why the daemon's own arena is a file, or NULL if that arena is the module's. */
const char *arenas_fallback_cause(void);

#endif
