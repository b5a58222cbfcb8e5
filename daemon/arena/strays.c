// SPDX-License-Identifier: MIT
#include "daemon/arena/strays.h"

#include <sys/param.h>

#include "daemon/arena/folder.h"
#include "daemon/arena/locks.h"
#include "daemon/arena/served.h"
#include "daemon/arena/missed.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/worker.h"

/* Any user can cause a search, so the pause after one is this many times as long as it took. */
#define PAUSE_FACTOR 20
#define MIN_PAUSE_NS (200 * NS_PER_MS)
#define MAX_PAUSE_NS (60 * NS_PER_S)

/* The end of any of these processes leads to a search, which also finds the end of the others. */
#define MAX_WITNESSES 256

/* A process that showed an arena to be in use, when nothing else did. */
struct witness {
	pid_t pid;
	uint64_t inode;
	bool needs_search; /* it has no pid, or its arena could be served but for the limit */
};

static struct {
	uint64_t suspected_ns;
	uint64_t searched_ns;
	uint64_t reviewed_ns; /* when the last review began, with or without a search */
	uint64_t pause_end_ns;
	uint64_t folder_seen_ns; /* of the first folder to go since the last search began; or 0 */
	bool busy;
	bool searching;
	bool passed_over; /* the last search could not read some process */
	struct witness witnesses[MAX_WITNESSES];
	size_t nr_witnesses;
} strays;

static const char *run_folder_path(void)
{
	return cds_list_first_entry(&folders, struct folder, link)->instance.rundir;
}

static void place_add(struct arena_place **places, size_t *count, struct arena_place place)
{
	*places = must(reallocarray(*places, *count + 1, sizeof(place)));
	(*places)[(*count)++] = place;
}

/* It waits. */
static void users_find(struct survey *survey, pid_t pid, uint64_t open_inode)
{
	struct arena_query query = { .pid = pid,
				     .open_inode = open_inode,
				     .rundir = run_folder_path() };
	AUTO_FREE struct arena_place *places = NULL;
	const struct folder *folder;
	const struct arena *arena;

	cds_list_for_each_entry(folder, &folders, link)
		place_add(&places, &query.nr_places, folder->place);
	/* Only a search tells whether such an arena is used, even once its folder has gone. */
	cds_list_for_each_entry(arena, &arenas, link) {
		if (arena->module && !arena_is_on_device(arena))
			place_add(&places, &query.nr_places,
				  (struct arena_place){ .instance = arena->instance });
	}
	query.places = places;
	arena_users_find(survey, &query);
	if (!pid)
		arena_locks_add(survey, &query);
}

static struct arena_user *user_in(const struct survey *survey, uint64_t inode)
{
	struct program *program = survey->programs;

	while (program && arena_user_of(program)->inode != inode)
		program = program->next;
	return arena_user_of(program);
}

static struct folder *folder_of(const struct arena_user *user)
{
	struct folder *folder;

	cds_list_for_each_entry(folder, &folders, link) {
		if (folder->place.instance == user->instance)
			return folder;
	}
	return NULL;
}

static struct arena_origin origin_of(const struct arena_user *user)
{
	const struct folder *folder = folder_of(user);

	return (struct arena_origin){ .fd = user->fd,
				      .zone_fd = user->zone_fds[arena_side_for(user->uid)],
				      .module = user->module,
				      .shared = folder && folder->shared,
				      .uid = user->uid,
				      .instance = user->instance,
				      .device = user->device,
				      .inode = user->inode };
}

/* The arena may have a name after all, and be so new that the main thread has yet to see it. */
static struct arena *arena_of(const struct arena_user *user)
{
	struct arena_origin origin = origin_of(user);
	struct arena *arena = served_find(&origin);
	struct folder *folder = folder_of(user);

	if (arena || !folder || user->deleted)
		return arena;
	folder->read_due = true;
	folder_update(folder, NULL);
	return served_find(&origin);
}

/* Returns NULL with errno set, to EMFILE if there is no room for the arena. */
static struct arena *opened_serve(struct arena_user *user)
{
	int *zone_fd = &user->zone_fds[arena_side_for(user->uid)];
	struct arena_origin origin = origin_of(user);
	struct arena *arena = served_find(&origin);
	struct error error;

	errno = EACCES;
	if (arena || user->fd < 0 || (user->module && *zone_fd < 0))
		return arena;
	if (!served_make_room(&origin)) {
		errno = EMFILE;
		return NULL;
	}
	user->fd = *zone_fd = -1;
	arena = served_add(&origin, &error);
	if (arena)
		served_mark_removed(arena);
	return arena;
}

/* It waits. Returns NULL with errno set, as opened_serve() does. */
static struct arena *stray_serve(const struct arena_user *stray)
{
	struct arena *arena = NULL;
	struct survey survey = { 0 };
	struct arena_user *opened;
	int cause = EACCES;

	/* Only its environment says that a displaced program is ours, and not another daemon's. */
	if (geteuid() == 0 && stray->pid && !stray->displaced)
		users_find(&survey, stray->pid, stray->inode);
	opened = user_in(&survey, stray->inode);
	if (opened) {
		arena = opened_serve(opened);
		cause = errno;
	}
	survey_free(&survey);
	errno = cause;
	return arena;
}

static void witness_add(const struct arena_user *user, bool lacks_room)
{
	if (strays.nr_witnesses < MAX_WITNESSES)
		strays.witnesses[strays.nr_witnesses++] =
			(struct witness){ user->pid, user->inode, lacks_room || !user->pid };
}

static void gap_open(const void *finder, enum gap_cause cause, const struct arena_user *user)
{
	AUTO_FREE char *subject = arena_user_text(user);

	missed_note(finder, cause, user->uid, 0, subject);
}

/* It waits. Returns the stray's arena, if that is served now. */
static struct arena *stray_take(const struct arena_user *stray)
{
	struct arena *arena = stray_serve(stray);
	bool lacks_room = !arena && errno == EMFILE;

	if (arena) {
		/* A session that was recording has missed the arena's events until now. */
		gap_open(arena, GAP_ARENA_UNREACHABLE, stray);
		missed_end(arena);
		return arena;
	}
	witness_add(stray, lacks_room);
	gap_open(&strays, lacks_room ? GAP_ARENA_REFUSED : GAP_ARENA_UNREACHABLE, stray);
	return NULL;
}

/* It waits. */
static void user_consider(const struct arena_user *user)
{
	struct arena *arena = arena_of(user);

	arena = arena ? arena : stray_take(user);
	if (!arena || !arena->removed || arena_is_on_device(arena))
		return;
	arena->used_ns = weft_now_ns();
	if (user->pid && !arena->witness_pid && !arena_is_held(arena)) {
		arena->witness_pid = user->pid;
		witness_add(user, false);
	}
}

static void stranded_note(const struct arena_user *user, uint64_t begin_ns)
{
	AUTO_FREE char *subject = format_text("new programs of the container of %s%s",
					      run_folder_path(), user->mount.name);

	witness_add(user, false);
	missed_note(&strays, GAP_FOLDER_REMOVED, GAP_ANY_USER, begin_ns, subject);
}

/* It waits. */
static void search_run(void)
{
	uint64_t began_ns = weft_now_ns(), folder_seen_ns = strays.folder_seen_ns;
	struct survey survey;
	struct arena *arena;

	strays.searching = true;
	strays.folder_seen_ns = 0;
	/* The gaps of files that went unopened end after a whole search, which finds their
	 * programs. */
	missed_settle(&folders);
	users_find(&survey, 0, 0);
	strays.nr_witnesses = 0;
	strays.passed_over = survey.silent_pid;
	cds_list_for_each_entry(arena, &arenas, link)
		arena->witness_pid = 0;
	for (struct program *program = survey.programs; program; program = program->next) {
		const struct arena_user *user = arena_user_of(program);

		if (!user->stranded)
			user_consider(user);
		else if (user == user_in(&survey, user->inode))
			stranded_note(user, folder_seen_ns);
	}
	survey_free(&survey);
	missed_settle(&strays);
	missed_settle(&folders);
	strays.searched_ns = began_ns;
	strays.searching = false;
}

/* It waits. Returns whether a search would find what the last one found. */
static bool witnesses_remain(void)
{
	for (size_t i = 0; i < strays.nr_witnesses; i++) {
		const struct witness *witness = &strays.witnesses[i];
		struct survey survey;
		bool remains;

		if (witness->needs_search)
			return false;
		users_find(&survey, witness->pid, 0);
		remains = survey.silent_pid || user_in(&survey, witness->inode);
		survey_free(&survey);
		if (!remains)
			return false;
	}
	return true;
}

static bool search_is_due(void)
{
	return strays.suspected_ns > strays.searched_ns;
}

/* The caller has set @busy. */
static void strays_review(void *arg)
{
	uint64_t began_ns = weft_now_ns(), now_ns;

	if (search_is_due() || !witnesses_remain())
		search_run();
	now_ns = weft_now_ns();
	strays.pause_end_ns =
		now_ns + MIN(MAX((now_ns - began_ns) * PAUSE_FACTOR, MIN_PAUSE_NS), MAX_PAUSE_NS);
	strays.reviewed_ns = began_ns;
	strays.busy = false;
	control_notify();
}

void strays_suspect(void)
{
	strays.suspected_ns = MAX(weft_now_ns(), strays.searched_ns + 1);
}

void strays_lose_folder(uint64_t seen_ns)
{
	/* What the first search finds may be older than this daemon. */
	if (strays.searched_ns && !strays.folder_seen_ns)
		strays.folder_seen_ns = seen_ns;
	strays_suspect();
}

bool strays_update(void)
{
	if (!strays.busy && !search_is_due() && !strays.nr_witnesses)
		return false;
	if (!strays.busy && weft_now_ns() >= strays.pause_end_ns)
		strays.busy = !worker_start(strays_review, NULL);
	return true;
}

void strays_await(void)
{
	uint64_t asked_ns;

	if (strays.passed_over)
		strays_suspect();
	asked_ns = weft_now_ns();
	/* A known stray may have ended just now, and must then leave no gap in what follows. */
	while (strays.reviewed_ns < asked_ns &&
	       (search_is_due() || strays.nr_witnesses || strays.busy)) {
		if (strays.busy) {
			control_await(NS_PER_S);
			continue;
		}
		strays.busy = true;
		strays_review(NULL);
	}
}

bool strays_search_is_running(void)
{
	return strays.searching;
}

uint64_t strays_searched_ns(void)
{
	return strays.searched_ns;
}
