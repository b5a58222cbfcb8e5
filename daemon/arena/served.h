/* SPDX-License-Identifier: MIT */
/* The arenas that the daemon serves. A removed arena stays for as long as a program uses it. */
#ifndef WEFTD_ARENA_SERVED_H
#define WEFTD_ARENA_SERVED_H

#include "daemon/arena/arena.h"

struct arena_hooks {
	/* Publishes the running sessions in an arena that has just joined the list. */
	void (*adopt)(struct arena *arena);
	/* Starts to let go of an arena that is about to leave the list. */
	void (*forget)(struct arena *arena);
	/* Reserves the slots of a new arena that must not be retired. This hook may be NULL. */
	void (*reserve)(struct arena *arena);
	/* Whether the arena's rings hold events that only a snapshot would write. */
	bool (*holds_events)(const struct arena *arena);
};

extern struct cds_list_head arenas;
extern struct arena_hooks arena_hooks;

struct arena *served_find(const struct arena_origin *origin);

/* Whether one more arena is within the limits. It may drop a removed arena that nothing uses. */
bool served_make_room(const struct arena_origin *origin);

/* Takes over the descriptors, even on failure. Returns NULL with errno set. */
struct arena *served_add(const struct arena_origin *origin, struct error *error);

/* Notes that no new program can find the arena. */
void served_mark_removed(struct arena *arena);

/* What served_sweep() asks of its caller. */
enum {
	SWEEP_AGAIN = 1 << 0, /* some arena is removed, or has yet to be closed */
	SWEEP_SEARCH = 1 << 1, /* an arena seems unused, and a search of /proc must confirm that */
};

/* Drops the removed arenas that nothing uses. The last whole search began at @searched_ns. */
unsigned int served_sweep(uint64_t searched_ns);

/* How many programs have started in the arenas, present and past. */
uint64_t served_count_programs(void);

#endif
