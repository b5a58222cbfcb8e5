/* SPDX-License-Identifier: MIT */
/* Finds the instance's arenas, both files and the module's, as programs create them. */
#ifndef WEFTD_ARENA_ARENAS_H
#define WEFTD_ARENA_ARENAS_H

#include "daemon/arena/arena.h"
#include "daemon/base/module.h"

enum backend {
	BACKEND_AUTO,
	BACKEND_MODULE,
	BACKEND_SHM,
};

struct arenas_config {
	const char *rundir;
	enum backend backend;
	bool transient; /* the instance ends with the daemon */
	/* Publishes the running sessions in an arena that has just joined the list. */
	void (*adopt)(struct arena *arena);
	/* Starts to let go of an arena that is about to leave the list. */
	void (*forget)(struct arena *arena);
	/* Reserves the slots of a new arena that must not be retired. This hook may be NULL. */
	void (*reserve)(struct arena *arena);
};

extern struct cds_list_head arenas;

/* Makes sure that the daemon's own user has an arena, and finds the other arenas. */
int arenas_open(const struct arenas_config *config, struct error *error);

/* Removes the arenas of a transient instance. Programs that still run keep their memory. */
void arenas_close(void);

/* The descriptor becomes readable when arenas_update() has work. */
int arenas_poll_fd(void);
void arenas_update(void);

/* Calls @visit with each folder in which programs make their arenas. */
void arenas_for_each_folder(void (*visit)(int folder_fd, void *arg), void *arg);

const char *arenas_folder(void);
bool arenas_are_transient(void);

/* Returns why the daemon's own arena is a file, or NULL if that arena is the module's. */
const char *arenas_fallback_cause(void);

#endif
