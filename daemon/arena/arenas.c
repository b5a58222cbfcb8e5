// SPDX-License-Identifier: MIT
#include "daemon/arena/arenas.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include <uapi/device.h>

#include "daemon/arena/folder.h"
#include "daemon/arena/slot.h"
#include "daemon/arena/strays.h"
#include "daemon/arena/missed.h"
#include "daemon/base/clock.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/shared-folder.h"

#define MAX_SHARED_FOLDERS_PER_USER 64

/* Nothing tells of the end of a mapping, so the daemon looks this often while it awaits one. */
#define REVIEW_PERIOD_NS (250 * NS_PER_MS)

static struct {
	struct arenas_config config;
	struct folder *run_folder;
	struct folder *foreign_folder;
	struct weft_instance instance; /* the run folder's, at an address that never changes */
	int poll_fd;
	int timer_fd;
	bool timer_is_set;
	bool has_new_folder;
	const char *fallback_cause;
} finder;

const char *arenas_folder(void)
{
	return finder.instance.rundir;
}

bool arenas_are_transient(void)
{
	return finder.config.transient;
}

const char *arenas_fallback_cause(void)
{
	return finder.fallback_cause;
}

int arenas_poll_fd(void)
{
	return finder.poll_fd;
}

void arenas_for_each_folder(void (*visit)(int folder_fd, void *arg), void *arg)
{
	struct folder *folder;

	cds_list_for_each_entry(folder, &folders, link)
		visit(dirfd(folder->entries), arg);
}

void arenas_for_each_folder_to_mark(void (*visit)(int folder_fd, void *arg), void *arg)
{
	struct folder *folder;

	cds_list_for_each_entry(folder, &folders, link) {
		if (!folder->shared || !folder->marked || !thread_is_shared())
			visit(dirfd(folder->entries), arg);
		folder->marked = true;
	}
}

static bool folder_is(const struct folder *folder, const struct stat *st)
{
	return folder->place.device == st->st_dev && folder->place.inode == st->st_ino;
}

static void shared_folder_consider(const char *name)
{
	AUTO_FREE char *path = NULL, *subject = NULL;
	unsigned int count = 0;
	struct folder *folder;
	struct stat st;

	if (finder.config.transient ||
	    strncmp(name, SHARED_FOLDER_PREFIX, strlen(SHARED_FOLDER_PREFIX)) != 0 ||
	    fstatat(dirfd(finder.run_folder->entries), name, &st, AT_SYMLINK_NOFOLLOW) ||
	    !S_ISDIR(st.st_mode))
		return;
	cds_list_for_each_entry(folder, &folders, link) {
		if (folder_is(folder, &st)) {
			folder->found = true;
			return;
		}
		count += folder->shared && folder->owner == st.st_uid;
	}
	/* Our user's programs can be in another's folder only if root has opened it to all. */
	if (geteuid() != 0 && st.st_uid != geteuid() && (st.st_uid || !(st.st_mode & S_IWOTH)))
		return;

	path = format_text("%s/%s", arenas_folder(), name);
	folder = count < MAX_SHARED_FOLDERS_PER_USER ? folder_open(path, true) : NULL;
	if (folder) {
		folder->found = true;
		cds_list_add_tail(&folder->link, &folders);
		finder.has_new_folder = true;
		strays_suspect();
		return;
	}
	subject = format_text("programs in %s (%s)", path,
			      count < MAX_SHARED_FOLDERS_PER_USER ? strerror(errno) :
								    "too many shared folders");
	missed_note(&finder, GAP_ARENA_REFUSED, GAP_ANY_USER, 0, subject);
}

static void run_folder_refuse(const char *cause)
{
	AUTO_FREE char *subject = format_text("new programs in %s (%s)", arenas_folder(), cause);

	missed_note(&finder, GAP_ARENA_REFUSED, GAP_ANY_USER, finder.run_folder->read_ns, subject);
}

/*
 * The run folder may have been removed and made again. A stranger's folder is not followed, and
 * neither is a link, which would have us make and remove files wherever it leads.
 */
static void run_folder_follow(void)
{
	struct folder *old = finder.run_folder, *folder;
	struct stat st;

	if (stat(arenas_folder(), &st) || folder_is(old, &st) || lstat(arenas_folder(), &st))
		return;
	if (!S_ISDIR(st.st_mode) ||
	    (st.st_uid != old->owner && st.st_uid != geteuid() && st.st_uid != 0)) {
		run_folder_refuse("a link or a stranger has taken the name");
		return;
	}
	folder = folder_open(finder.config.rundir, false);
	if (!folder) {
		if (errno != ENOENT && errno != ESTALE)
			run_folder_refuse(strerror(errno));
		return;
	}
	cds_list_add(&folder->link, &folders);
	/* The name has changed hands again. Closing the folder wakes us for another look. */
	if (!folder_is(folder, &st) || folder->owner != st.st_uid) {
		folder_close(folder, old);
		return;
	}
	strays_lose_folder(old->read_ns);
	folder_close(old, folder);
	finder.run_folder = folder;
	finder.instance = folder->instance;
	finder.has_new_folder = true;
}

static int own_arena_make(bool module)
{
	int fd = module ? weft_module_arena_open(&finder.instance, WEFT_UID_SELF,
						 WEFT_ARENA_CREATE) :
			  weft_file_arena_open(&finder.instance, true);

	close_at(&fd);
	return fd < 0 ? fd : 0;
}

/* Returns a negative errno. */
static int module_use(void)
{
	int err = folder_watch_module(finder.run_folder);

	err = err ? err : own_arena_make(true);
	if (!err)
		clock_use_module(open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC));
	return err;
}

static bool arena_has_channel(const struct arena *arena)
{
	for (unsigned int i = 0; i < WEFT_SIDE_SLOTS; i++) {
		if (load_acquire(&arena->slots[i].use) == SLOT_TAKEN)
			return true;
	}
	return false;
}

/*
 * Whether to make an arena for the next program of the daemon's own user. A daemon with no channel
 * leaves that to the next command, and so lets the run folder be removed.
 */
static bool own_arena_is_due(void)
{
	bool wanted = !thread_is_shared();
	const struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (arena->own && !arena->removed && arena->module == !finder.fallback_cause)
			return false;
		wanted |= arena_has_channel(arena);
	}
	return wanted;
}

/* Whatever the backend, the daemon serves the programs that use the module. */
static void folders_update(void)
{
	uint64_t seen_ns = finder.run_folder->read_ns;
	struct folder *folder, *next;

	folder_watch_module(finder.run_folder);
	folder_update(finder.run_folder, shared_folder_consider);
	if (own_arena_is_due() && !own_arena_make(!finder.fallback_cause))
		folder_update(finder.run_folder, shared_folder_consider);
	missed_settle(&finder);

	cds_list_for_each_entry_safe(folder, next, &folders, link) {
		if (!folder->shared)
			continue;
		if (!folder->found && folder != finder.foreign_folder) {
			folder_close(folder, NULL);
			strays_lose_folder(seen_ns);
			continue;
		}
		folder->found = false;
		if (finder.run_folder->module_fd >= 0)
			folder_watch_module(folder);
		folder_update(folder, NULL);
	}
}

static bool folders_need_review(void)
{
	const struct folder *folder;

	cds_list_for_each_entry(folder, &folders, link) {
		if (folder->reading || folder->read_due || folder->troubled)
			return true;
	}
	return false;
}

static void review_schedule(void)
{
	if (!finder.timer_is_set)
		timerfd_settime(finder.timer_fd, 0,
				&(struct itimerspec){ .it_value.tv_nsec = REVIEW_PERIOD_NS }, NULL);
	finder.timer_is_set = true;
}

bool arenas_update(void)
{
	uint64_t nr_expirations;
	unsigned int needs;

	finder.has_new_folder = false;
	if (read(finder.timer_fd, &nr_expirations, sizeof(nr_expirations)) > 0)
		finder.timer_is_set = false;
	/* The file may have come and gone before we could open it. */
	if (folders_read_news())
		strays_suspect();
	run_folder_follow();
	if (finder.fallback_cause && finder.config.backend == BACKEND_AUTO &&
	    !finder.config.transient && !module_use())
		finder.fallback_cause = NULL;
	folders_update();

	needs = strays_search_is_running() ? SWEEP_AGAIN : served_sweep(strays_searched_ns());
	if (needs & SWEEP_SEARCH)
		strays_suspect();
	if (strays_update() || needs || folders_need_review())
		review_schedule();
	return finder.has_new_folder;
}

void arenas_await_strays(void)
{
	/* If the module is loaded and we cannot watch it, only a search finds its programs. */
	if (finder.run_folder->module_fd < 0 && !finder.config.transient &&
	    !access("/sys/module/weft", F_OK))
		strays_suspect();
	strays_await();
	if (strays_update())
		review_schedule();
}

static int own_file_create(struct error *error)
{
	int err = own_arena_make(false);

	if (err == -EFBIG)
		return fail(
			error,
			"an arena is a sparse file of %s, which is past this user's limit on file size.\nRaise it with \"ulimit -f\".",
			SIZE_TEXT(WEFT_BASE_BYTES));
	if (err)
		return fail(
			error,
			"cannot make an arena in %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs with room.",
			arenas_folder(), strerror(-err));
	return 0;
}

static int run_folder_open(struct error *error)
{
	const char *path = finder.config.rundir ? finder.config.rundir : WEFT_DEFAULT_RUNDIR;

	finder.poll_fd = epoll_create1(EPOLL_CLOEXEC);
	finder.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (epoll_ctl(finder.poll_fd, EPOLL_CTL_ADD, finder.timer_fd,
		      &(struct epoll_event){ .events = EPOLLIN }) ||
	    folders_init(finder.poll_fd, finder.config.transient) ||
	    (!(finder.run_folder = folder_open(finder.config.rundir, false)) && errno == ENOSPC))
		return fail(error, "cannot watch %s: %s.\nSee the limits in /proc/sys/fs/inotify.",
			    path, strerror(errno));
	if (!finder.run_folder)
		return fail(error, "cannot read %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs.",
			    path, strerror(errno));
	cds_list_add(&finder.run_folder->link, &folders);
	finder.instance = finder.run_folder->instance;
	path = finder.config.foreign_folder;
	if (path && !(finder.foreign_folder = folder_open(path, true)))
		return fail(error, "cannot read %s: %s.", path, strerror(errno));
	if (path)
		cds_list_add_tail(&finder.foreign_folder->link, &folders);
	return 0;
}

int arenas_check_folder(const char *rundir, struct error *error)
{
	AUTO_FREE char *mark = format_text("%s/" SHARED_FOLDER_MARK, rundir);
	struct stat folder_st, mark_st;

	if (stat(rundir, &folder_st) || lstat(mark, &mark_st) || mark_st.st_uid != folder_st.st_uid)
		return 0;
	return fail(
		error,
		"%s is a shared folder, whose programs are recorded from outside.\nFor a daemon of your own, set WEFT_RUNDIR to another folder.",
		rundir);
}

int arenas_open(const struct arenas_config *config, struct error *error)
{
	int err = 0;

	finder.config = *config;
	arena_hooks = config->hooks;
	missed_hook = config->gap;
	if (run_folder_open(error))
		return -1;

	if (config->backend == BACKEND_SHM)
		finder.fallback_cause = "as asked";
	else if ((err = module_use()))
		finder.fallback_cause = module_trouble(-err);
	if (err && config->backend == BACKEND_MODULE)
		return fail(error, "--backend=module cannot work: %s.\n%s", finder.fallback_cause,
			    module_cure());
	if (finder.fallback_cause && own_file_create(error))
		return -1;
	folders_update();
	/* A transient instance is new, so no program can have strayed from it yet. */
	if (!config->transient) {
		strays_suspect();
		review_schedule();
	}
	return 0;
}

void arenas_remove_unused(void)
{
	const struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (!arena->own || arena->removed || READ_ONCE(arena->view.state->nr_programs))
			continue;
		if (arena->module)
			ioctl(arena->fd, WEFT_IOC_REMOVE);
		else if (!arena_is_held(arena))
			unlinkat(dirfd(finder.run_folder->entries), arena->name, 0);
	}
}

void arenas_close(void)
{
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (!finder.config.transient)
			slots_settle(arena);
	}
	if (finder.config.transient && finder.run_folder)
		folder_empty(finder.run_folder);
}
