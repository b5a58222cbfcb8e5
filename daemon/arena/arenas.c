// SPDX-License-Identifier: MIT
#include "daemon/arena/arenas.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include <uapi/device.h>

#include "daemon/arena/slot.h"
#include "daemon/base/clock.h"
#include "lib/shared/instance.h"

/* A user needs one arena of each kind, and has more only after removing an arena. */
#define MAX_ARENAS_PER_USER 16

CDS_LIST_HEAD(arenas);

/* These arenas are no longer served, but stay mapped until their slots have retired. */
static CDS_LIST_HEAD(leaving);

static struct {
	struct arenas_config config;
	struct weft_instance instance;
	DIR *folder;
	int poll_fd;
	int inotify_fd;
	int module_fd;
	const char *fallback_cause;
} finder = { .module_fd = -1 };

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

static bool arena_is_removed(const struct arena *arena)
{
	const struct arena *other;
	struct stat st;

	if (!arena->module)
		return !fstat(arena->fd, &st) && !st.st_nlink;
	/* The module keeps one arena for each user, so a newer arena replaces this one. */
	for (other = arena; other->link.next != &arenas;) {
		other = cds_list_entry(other->link.next, struct arena, link);
		if (other->module && other->uid == arena->uid)
			return true;
	}
	return false;
}

/* Closes the leaving arenas whose slots are free. Returns how many of @uid's arenas remain. */
static unsigned int leaving_reap(uid_t uid)
{
	struct arena *arena, *next;
	unsigned int count = 0;

	cds_list_for_each_entry_safe(arena, next, &leaving, link) {
		if (!slots_give_up(arena)) {
			count += arena->uid == uid;
			continue;
		}
		cds_list_del(&arena->link);
		arena_close(arena);
	}
	return count;
}

/*
 * Drops one of the user's removed arenas. Programs may still run in such an arena, so the daemon
 * keeps it until the user reaches the limit on arenas.
 */
static bool removed_arena_drop(uid_t uid)
{
	struct arena *arena;

	if (leaving_reap(uid) >= MAX_ARENAS_PER_USER)
		return false;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (arena->uid != uid || !arena_is_removed(arena))
			continue;
		finder.config.forget(arena);
		cds_list_del(&arena->link);
		cds_list_add(&arena->link, &leaving);
		return true;
	}
	return false;
}

static bool arena_is_new(bool module, uid_t uid, ino_t inode)
{
	unsigned int count = 0;
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (!module && !arena->module && arena->inode == inode)
			return false;
		count += arena->uid == uid;
	}
	return count < MAX_ARENAS_PER_USER || removed_arena_drop(uid);
}

static int arena_add(int fd, bool module, uid_t uid, struct error *error)
{
	struct arena *arena = arena_open(fd, module, uid, error);

	if (!arena)
		return -1;
	cds_list_add_tail(&arena->link, &arenas);
	if (finder.config.reserve)
		finder.config.reserve(arena);
	slots_take_over(arena);
	finder.config.adopt(arena);
	return 0;
}

static bool file_is_ours_to_serve(const struct stat *st)
{
	return weft_file_arena_is_private(st) && (geteuid() == 0 || st->st_uid == geteuid()) &&
	       arena_is_new(false, st->st_uid, st->st_ino);
}

/*
 * Renames an arena of an earlier boot. That frees its name, and "weft recover" can still read it.
 */
static void stale_set_aside(int fd, const char *name)
{
	AUTO_FREE char *aside = NULL;
	char boot_id[9] = "";

	if (pread(fd, boot_id, sizeof(boot_id) - 1, offsetof(struct weft_arena_header, boot_id)) >
	    0)
		boot_id[strspn(boot_id, "0123456789abcdef")] = '\0';
	aside = format_text("%s.boot-%s", name, boot_id);
	renameat(dirfd(finder.folder), name, dirfd(finder.folder), aside);
	close(fd);
}

static void file_consider(const char *name)
{
	int folder_fd = dirfd(finder.folder), fd;
	struct error error;
	struct stat st;

	if (!weft_file_arena_is_named(name) || fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) ||
	    !file_is_ours_to_serve(&st))
		return;
	fd = openat(folder_fd, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	/* The name may belong to another file by now, so check the descriptor again. */
	if (fd < 0 || fstat(fd, &st) || !file_is_ours_to_serve(&st))
		close_at(&fd);
	else if (weft_file_arena_is_stale(fd))
		stale_set_aside(fd, name);
	else if (arena_add(fd, false, st.st_uid, &error))
		warnx("%s", error.text);
}

static void folder_for_each(void (*visit)(const char *name))
{
	struct dirent *entry;

	rewinddir(finder.folder);
	while ((entry = readdir(finder.folder)))
		visit(entry->d_name);
}

static void module_read(void)
{
	struct error error;
	uint32_t uid;

	while (finder.module_fd >= 0 && read(finder.module_fd, &uid, sizeof(uid)) == sizeof(uid)) {
		int fd = arena_is_new(true, uid, 0) ?
				 weft_module_arena_open(&finder.instance,
							uid == geteuid() ? WEFT_UID_SELF : uid, 0) :
				 -1;

		if (fd >= 0 && arena_add(fd, true, uid, &error))
			warnx("%s", error.text);
	}
}

static int poll_add(int fd)
{
	return epoll_ctl(finder.poll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN });
}

/* Returns a negative errno. */
static int module_listen(void)
{
	struct weft_watch_request request = {
		.instance = finder.instance.id,
		.flags = finder.config.transient ? WEFT_WATCH_TRANSIENT : 0,
	};
	int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC), own_fd;

	if (fd < 0)
		return -errno;
	own_fd = ioctl(fd, WEFT_IOC_WATCH, &request) || poll_add(fd) ?
			 -errno :
			 weft_module_arena_open(&finder.instance, WEFT_UID_SELF, WEFT_ARENA_CREATE);
	if (own_fd < 0) {
		close(fd);
		return own_fd;
	}
	close(own_fd);
	finder.module_fd = fd;
	clock_use_module(open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC));
	return 0;
}

void arenas_update(void)
{
	char events[4096] __attribute__((aligned(8)));

	/* Discard the inotify events and read the whole folder, which is cheap. */
	while (read(finder.inotify_fd, events, sizeof(events)) > 0)
		;
	if (finder.module_fd < 0 && finder.config.backend == BACKEND_AUTO &&
	    !finder.config.transient && !module_listen())
		finder.fallback_cause = NULL;
	module_read();
	folder_for_each(file_consider);
}

static int own_file_create(struct error *error)
{
	int fd = weft_file_arena_open(&finder.instance, true);

	if (fd == -EFBIG)
		return fail(
			error,
			"an arena is a sparse file of %s, which is past this user's limit on file size.\nRaise it with \"ulimit -f\".",
			SIZE_TEXT(WEFT_BASE_BYTES));
	if (fd < 0)
		return fail(
			error,
			"cannot make an arena in %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs with room.",
			finder.instance.rundir, strerror(-fd));
	close(fd);
	return 0;
}

int arenas_open(const struct arenas_config *config, struct error *error)
{
	int err = weft_instance_init(&finder.instance, config->rundir);

	finder.config = *config;
	if (err)
		return fail(error, "cannot use the folder %s: %s.", config->rundir, strerror(-err));
	finder.folder = opendir(finder.instance.rundir);
	if (!finder.folder)
		return fail(error, "cannot read %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs.",
			    finder.instance.rundir, strerror(errno));
	finder.poll_fd = epoll_create1(EPOLL_CLOEXEC);
	finder.inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (finder.inotify_fd < 0 || poll_add(finder.inotify_fd) ||
	    inotify_add_watch(finder.inotify_fd, finder.instance.rundir, IN_CREATE | IN_DELETE) < 0)
		return fail(error, "cannot watch %s: %s.\nSee the limits in /proc/sys/fs/inotify.",
			    finder.instance.rundir, strerror(errno));

	/* The module may be loaded later, and udev sets the device's mode later still. */
	if (!config->transient)
		inotify_add_watch(finder.inotify_fd, "/dev", IN_CREATE | IN_ATTRIB);

	if (config->backend == BACKEND_SHM)
		finder.fallback_cause = "as asked";
	else if ((err = module_listen()))
		finder.fallback_cause = module_trouble(-err);
	if (err && config->backend == BACKEND_MODULE)
		return fail(error, "--backend=module cannot work: %s.\n%s", finder.fallback_cause,
			    module_cure());
	if (finder.fallback_cause && own_file_create(error))
		return -1;
	arenas_update();
	return 0;
}

void arenas_for_each_folder(void (*visit)(int folder_fd, void *arg), void *arg)
{
	visit(dirfd(finder.folder), arg);
}

static void file_remove(const char *name)
{
	unlinkat(dirfd(finder.folder), name, 0);
}

void arenas_close(void)
{
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (!finder.config.transient)
			slots_settle(arena);
	}
	if (finder.config.transient && finder.folder)
		folder_for_each(file_remove);
}
