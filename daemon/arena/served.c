// SPDX-License-Identifier: MIT
#include "daemon/arena/served.h"

#include "daemon/arena/slot.h"

/* A user needs one arena of each kind in a folder, and has more only after removing an arena. */
#define MAX_ARENAS_PER_USER 16

/* Folders come and go, and the arenas of those that have gone may stay. */
#define MAX_ARENAS_PER_USER_IN_ALL 128

/* A container may have thousands of uids. */
#define MAX_ARENAS_PER_SHARED_FOLDER 64

CDS_LIST_HEAD(arenas);
struct arena_hooks arena_hooks;

/* These arenas are no longer served, but stay mapped until their slots have retired. */
static CDS_LIST_HEAD(leaving);

static uint64_t nr_past_programs;

struct arena *served_find(const struct arena_origin *origin)
{
	struct arena *arena;

	/* A removed file may since have been counted to a new folder of the same name. */
	cds_list_for_each_entry(arena, &arenas, link) {
		if (arena->module == origin->module && arena->inode == origin->inode &&
		    (arena->module ? arena->instance == origin->instance :
				     arena->device == origin->device))
			return arena;
	}
	return NULL;
}

static void leaving_reap(void)
{
	struct arena *arena, *next;

	cds_list_for_each_entry_safe(arena, next, &leaving, link) {
		if (!slots_give_up(arena))
			continue;
		cds_list_del(&arena->link);
		arena_close(arena);
	}
}

static void arena_drop(struct arena *arena)
{
	nr_past_programs += READ_ONCE(arena->view.state->nr_programs);
	WRITE_ONCE(arena->deserted, true);
	arena_hooks.forget(arena);
	cds_list_del(&arena->link);
	cds_list_add(&arena->link, &leaving);
}

static bool folder_is_full(const struct cds_list_head *list, const struct arena_origin *origin)
{
	unsigned int nr_of_folder = 0, nr_of_user = 0;
	const struct arena *arena;

	cds_list_for_each_entry(arena, list, link) {
		nr_of_folder += arena->instance == origin->instance;
		nr_of_user += arena->instance == origin->instance && arena->uid == origin->uid;
	}
	return nr_of_user >= MAX_ARENAS_PER_USER ||
	       (origin->shared && nr_of_folder >= MAX_ARENAS_PER_SHARED_FOLDER);
}

static bool list_is_full(const struct cds_list_head *list, const struct arena_origin *origin)
{
	const struct arena *arena;
	unsigned int count = 0;

	cds_list_for_each_entry(arena, list, link)
		count += arena->uid == origin->uid;
	return count >= MAX_ARENAS_PER_USER_IN_ALL || folder_is_full(list, origin);
}

/* Returns the user's oldest removed arena that no program uses and that makes room, or NULL. */
static struct arena *unused_find(const struct arena_origin *origin, bool may_hold_events)
{
	bool any_folder = !folder_is_full(&arenas, origin);
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if ((any_folder || arena->instance == origin->instance) &&
		    arena->uid == origin->uid && arena->removed && !arena->witness_pid &&
		    !arena_is_held(arena) && (may_hold_events || !arena_hooks.holds_events(arena)))
			return arena;
	}
	return NULL;
}

bool served_make_room(const struct arena_origin *origin)
{
	struct arena *unused;

	if (!list_is_full(&arenas, origin))
		return true;
	leaving_reap();
	if (list_is_full(&leaving, origin))
		return false;
	unused = unused_find(origin, false);
	unused = unused ? unused : unused_find(origin, true);
	if (unused)
		arena_drop(unused);
	return unused;
}

struct arena *served_add(const struct arena_origin *origin, struct error *error)
{
	struct arena *arena = arena_open(origin, error);

	if (!arena)
		return NULL;
	cds_list_add_tail(&arena->link, &arenas);
	if (arena_hooks.reserve)
		arena_hooks.reserve(arena);
	slots_take_over(arena);
	arena_hooks.adopt(arena);
	return arena;
}

void served_mark_removed(struct arena *arena)
{
	if (!arena->removed)
		arena->used_ns = weft_now_ns();
	arena->removed = true;
}

/*
 * The module knows all users of its arenas. A file's lock is not proof enough, since a mapping on
 * overlayfs keeps none. So any other arena goes only after a search has found no program in it.
 */
static unsigned int removed_review(struct arena *arena, uint64_t searched_ns)
{
	if (arena->witness_pid || arena_is_held(arena)) {
		arena->used_ns = weft_now_ns();
		return SWEEP_AGAIN;
	}
	if (!arena_is_on_device(arena) && searched_ns <= arena->used_ns)
		return SWEEP_AGAIN | SWEEP_SEARCH;
	if (!arena_hooks.holds_events(arena))
		arena_drop(arena);
	return SWEEP_AGAIN;
}

unsigned int served_sweep(uint64_t searched_ns)
{
	struct arena *arena, *next;
	unsigned int needs = 0;

	leaving_reap();
	cds_list_for_each_entry_safe(arena, next, &arenas, link) {
		if (arena->removed)
			needs |= removed_review(arena, searched_ns);
	}
	return needs | (cds_list_empty(&leaving) ? 0 : SWEEP_AGAIN);
}

uint64_t served_count_programs(void)
{
	uint64_t count = nr_past_programs;
	const struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link)
		count += READ_ONCE(arena->view.state->nr_programs);
	return count;
}
