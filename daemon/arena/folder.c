// SPDX-License-Identifier: MIT
#include "daemon/arena/folder.h"

#include <err.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include <uapi/device.h>

#include "daemon/arena/served.h"
#include "daemon/arena/missed.h"
#include "daemon/base/clock.h"
#include "lib/shared/spent.h"
#include "daemon/base/wake.h"

/* A container may fill its folder with files, so one update reads only this many of them. */
#define MAX_ENTRIES_PER_UPDATE 1024

/* This many reads empty a queue of the default length. A flood could keep it from ever emptying. */
#define MAX_NEWS_READS 256

#define MAX_UNOPENED 1024

#define NAME_LOST (IN_DELETE | IN_MOVED_FROM)

CDS_LIST_HEAD(folders);

static struct {
	int poll_fd;
	int inotify_fd;
	bool transient;
	bool has_removal;
} news;

static int poll_add(int fd)
{
	return epoll_ctl(news.poll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN });
}

int folders_init(int poll_fd, bool transient)
{
	news.poll_fd = poll_fd;
	news.transient = transient;
	news.inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (news.inotify_fd < 0 || poll_add(news.inotify_fd))
		return -1;
	/* The module may be loaded later, and udev sets the device's mode later still. */
	inotify_add_watch(news.inotify_fd, "/dev", IN_CREATE | IN_ATTRIB | IN_MASK_ADD);
	return 0;
}

void folders_watch_removals(const char *path)
{
	inotify_add_watch(news.inotify_fd, path, IN_DELETE | IN_ONLYDIR | IN_MASK_ADD);
}

bool folders_take_removals(void)
{
	bool has_removal = news.has_removal;

	news.has_removal = false;
	return has_removal;
}

static int folder_init(struct folder *folder, const char *path)
{
	uint32_t mask = IN_CREATE | IN_MOVED_TO | NAME_LOST | IN_ONLYDIR | IN_MASK_ADD;
	int fd, flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	struct stat st;

	errno = -weft_instance_init(&folder->instance, path);
	if (errno)
		return -1;
	fd = open(folder->instance.rundir, flags | (folder->shared ? O_NOFOLLOW : 0));
	if (fd < 0 || fstat(fd, &st) || !(folder->entries = fdopendir(fd))) {
		close_at(&fd);
		return -1;
	}
	folder->owner = st.st_uid;
	folder->place = (struct arena_place){ st.st_dev, st.st_ino, folder->instance.id };
	/* The name may have been a link for a moment, to lend this folder another's instance. */
	errno = ESTALE;
	if (path && folder->instance.id != weft_instance_id(&st))
		return -1;
	folder->watch = inotify_add_watch(news.inotify_fd, folder->instance.rundir,
					  mask | (folder->shared ? IN_DONT_FOLLOW : 0));
	return folder->watch < 0 ? -1 : 0;
}

struct folder *folder_open(const char *path, bool shared)
{
	struct folder *folder = NEW(struct folder);
	int cause;

	*folder = (struct folder){ .shared = shared, .module_fd = -1, .read_due = true };
	if (!folder_init(folder, path)) {
		folder->unopened = json_object();
		return folder;
	}
	cause = errno;
	if (folder->entries)
		closedir(folder->entries);
	free(folder);
	errno = cause;
	return NULL;
}

void folder_close(struct folder *folder, const struct folder *heir)
{
	bool instance_lasts = heir && heir->place.instance == folder->place.instance;
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (arena->instance != folder->place.instance || (arena->module && instance_lasts))
			continue;
		/* Nothing else would ever free an arena of the module that has no folder. */
		if (arena_is_on_device(arena))
			ioctl(arena->fd, WEFT_IOC_REMOVE);
		served_mark_removed(arena);
	}
	missed_end(folder);
	inotify_rm_watch(news.inotify_fd, folder->watch);
	close_at(&folder->module_fd);
	closedir(folder->entries);
	json_decref(folder->unopened);
	cds_list_del(&folder->link);
	free(folder);
}

int folder_watch_module(struct folder *folder)
{
	struct weft_watch_request request = {
		.instance = folder->instance.id,
		.flags = news.transient ? WEFT_WATCH_TRANSIENT : 0,
	};
	int fd, err;

	if (folder->module_fd >= 0)
		return 0;
	fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	if (fd < 0 || ioctl(fd, WEFT_IOC_WATCH, &request) || poll_add(fd)) {
		err = -errno;
		close_at(&fd);
		return err;
	}
	/* If we are killed, the next daemon needs the arenas. Without an anchor it has a gap. */
	if (news.transient)
		ioctl(fd, WEFT_IOC_ANCHOR,
		      &(struct weft_anchor_request){ .folder_fd = dirfd(folder->entries) });
	folder->module_fd = fd;
	return 0;
}

/* Returns whether the name was that of a served arena. A later file may have had the same name. */
static bool served_lose_name(const struct folder *folder, const char *name)
{
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (arena->instance != folder->place.instance || arena->name_is_lost ||
		    strcmp(arena->name, name) != 0)
			continue;
		arena->name_is_lost = true;
		return true;
	}
	return false;
}

/* If the file's programs have ended too, nothing else shows that they ran. */
static void unopened_note(const struct folder *folder, const char *name)
{
	AUTO_FREE char *subject = format_text("programs in %s/%s", folder->instance.rundir, name);
	uid_t uid = folder->instance.one_user ?
			    folder->owner :
			    (uid_t)strtoul(name + strlen(WEFT_ARENA_PREFIX), NULL, 10);

	/* A container names its files after the uids that it sees. */
	if (folder->shared && !folder->instance.one_user)
		uid = geteuid() ? geteuid() : GAP_ANY_USER;
	if (geteuid() == 0 || uid == geteuid())
		missed_note(&folders, GAP_ARENA_UNREACHABLE, uid, folder->read_ns, subject);
}

static void name_follow(struct folder *folder, const struct inotify_event *event)
{
	if (event->mask & IN_CREATE && json_object_size(folder->unopened) < MAX_UNOPENED)
		json_object_set_new_nocheck(folder->unopened, event->name, json_null());
	if (event->mask & NAME_LOST) {
		bool was_served = served_lose_name(folder, event->name);

		if (!json_object_del(folder->unopened, event->name) && !was_served &&
		    event->mask & IN_DELETE)
			unopened_note(folder, event->name);
	}
}

static bool event_take(const struct inotify_event *event)
{
	bool overflow = event->mask & IN_Q_OVERFLOW, lost = overflow || event->mask & NAME_LOST;
	struct folder *folder;
	bool ours = false;

	/* A worker may be reading this, and the main thread repairs what was removed. */
	if (lost && !news.has_removal)
		wake_main_thread();
	news.has_removal |= lost;
	if (!overflow && (!event->len || !weft_file_arena_is_named(event->name)))
		return false;
	cds_list_for_each_entry(folder, &folders, link) {
		if (!overflow && folder->watch != event->wd)
			continue;
		if (!overflow)
			name_follow(folder, event);
		folder->read_due = true;
		folder->lost_names |= lost;
		ours = true;
	}
	return ours && lost;
}

bool folders_read_news(void)
{
	char events[4096] __attribute__((aligned(8)));
	ssize_t size_bytes;
	bool lost = false;

	for (int i = 0;
	     i < MAX_NEWS_READS && (size_bytes = read(news.inotify_fd, events, sizeof(events))) > 0;
	     i++) {
		for (char *at = events; at < events + size_bytes;) {
			const struct inotify_event *event = (const void *)at;

			lost |= event_take(event);
			at += sizeof(*event) + event->len;
		}
	}
	return lost;
}

static void arena_refuse(struct folder *folder, uid_t uid, const char *cause)
{
	AUTO_FREE char *subject = format_text("new programs of user %u in %s (%s)", uid,
					      folder->instance.rundir, cause);

	folder->troubled = true;
	missed_note(folder, GAP_ARENA_REFUSED, uid, folder->read_ns, subject);
}

static struct arena_origin origin_in(const struct folder *folder, uid_t uid)
{
	return (struct arena_origin){ .fd = -1,
				      .zone_fd = -1,
				      .uid = uid,
				      .instance = folder->place.instance,
				      .device = folder->place.device,
				      .shared = folder->shared };
}

static bool room_make(struct folder *folder, const struct arena_origin *origin)
{
	if (served_make_room(origin))
		return true;
	arena_refuse(folder, origin->uid, "too many arenas");
	return false;
}

static struct arena *arena_add(struct folder *folder, const struct arena_origin *origin)
{
	struct error error;
	struct arena *arena = served_add(origin, &error);

	/* Programs pass over a file whose header is damaged, and so lose nothing by it. */
	if (!arena && errno != EPROTO)
		arena_refuse(folder, origin->uid, strerror(errno));
	else if (!arena && !folder->shared)
		warnx("%s", error.text);
	return arena;
}

/*
 * Renames an arena of an earlier boot. That frees its name, and "weft recover" can still read it.
 */
static void stale_set_aside(int folder_fd, int fd, const char *name)
{
	AUTO_FREE char *aside = NULL;
	char boot_id[9] = "";

	if (pread(fd, boot_id, sizeof(boot_id) - 1, offsetof(struct weft_arena_header, boot_id)) >
	    0)
		boot_id[strspn(boot_id, "0123456789abcdef")] = '\0';
	aside = format_text("%s.boot-%s", name, boot_id);
	/* The file's owner chooses both names, and the second may be another user's file. */
	syscall(SYS_renameat2, folder_fd, name, folder_fd, aside, RENAME_NOREPLACE);
	close(fd);
}

static bool file_is_ours_to_serve(const struct stat *st)
{
	return weft_file_arena_is_private(st) && (geteuid() == 0 || st->st_uid == geteuid());
}

/* Returns NULL unless the daemon now serves the file. */
static struct arena *file_add(struct folder *folder, const char *name, struct arena_origin origin)
{
	int folder_fd = dirfd(folder->entries);
	struct stat st;

	if (!room_make(folder, &origin))
		return NULL;
	origin.fd =
		openat(folder_fd, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (origin.fd < 0 && errno != ENOENT)
		arena_refuse(folder, origin.uid, strerror(errno));
	/* The name may belong to another file by now, and inotify will tell of that one. */
	if (origin.fd < 0 || fstat(origin.fd, &st) || !file_is_ours_to_serve(&st) ||
	    st.st_ino != origin.inode || st.st_uid != origin.uid) {
		close_at(&origin.fd);
		return NULL;
	}
	if (weft_file_arena_is_stale(origin.fd)) {
		stale_set_aside(folder_fd, origin.fd, name);
		return NULL;
	}
	return arena_add(folder, &origin);
}

static void file_consider(struct folder *folder, const char *name)
{
	struct arena_origin origin;
	struct arena *arena = NULL;
	struct stat st;

	if (fstatat(dirfd(folder->entries), name, &st, AT_SYMLINK_NOFOLLOW))
		return;
	if (file_is_ours_to_serve(&st)) {
		origin = origin_in(folder, st.st_uid);
		origin.inode = st.st_ino;
		arena = served_find(&origin);
		arena = arena ? arena : file_add(folder, name, origin);
	}
	if (arena || !fstatat(dirfd(folder->entries), name, &st, AT_SYMLINK_NOFOLLOW))
		json_object_del(folder->unopened, name);
	if (!arena)
		return;
	/* The file may have been renamed, or moved here from another of our folders. */
	arena->instance = folder->place.instance;
	arena->removed = arena->name_is_lost = false;
	snprintf(arena->name, sizeof(arena->name), "%s", name);
	/* Programs leave a spent arena that has channels to the daemon, which still drains it. */
	if (weft_spent_is_named(name) && arena->admitted && !arena_is_held(arena))
		unlinkat(dirfd(folder->entries), name, 0);
}

/* Takes over @fd. Unless the watch has just told of the arena, we may be serving it already. */
static void module_consider(struct folder *folder, int fd, uid_t uid, bool is_news)
{
	struct arena_origin origin = origin_in(folder, uid);
	struct weft_arena_status status = { 0 };
	struct arena *served;

	/* The module of an earlier release gives no status, and so no inode. */
	if (ioctl(fd, WEFT_IOC_SERVE, &status) && errno != ENOTTY)
		arena_refuse(folder, uid, strerror(errno));
	else if (status.inode || is_news)
		origin.fd = fd;
	origin.module = true;
	origin.inode = status.inode;
	served = status.inode ? served_find(&origin) : NULL;
	/* An arena that was found in /proc may turn out to be one that the module still offers. */
	if (served && !(status.flags & WEFT_ARENA_REMOVED))
		served->removed = false;
	if (origin.fd >= 0 && !served && room_make(folder, &origin))
		arena_add(folder, &origin);
	else
		close(fd);
}

/* Returns whether the watch had any news. */
static bool module_read(struct folder *folder, int watch_fd, bool is_news)
{
	bool any = false;
	uint32_t uid;

	while (read(watch_fd, &uid, sizeof(uid)) == sizeof(uid)) {
		int fd = weft_module_arena_open(&folder->instance,
						uid == geteuid() ? WEFT_UID_SELF : uid, 0);

		if (fd >= 0)
			module_consider(folder, fd, uid, is_news);
		else if (fd != -ENOENT)
			arena_refuse(folder, uid, strerror(-fd));
		any = true;
	}
	return any;
}

static void module_read_removed(struct folder *folder)
{
	struct weft_removed_request request = { .instance = folder->instance.id,
						.version = WEFT_ARENA_VERSION };
	int fd;

	while ((fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC)) >= 0 &&
	       !ioctl(fd, WEFT_IOC_OPEN_REMOVED, &request))
		module_consider(folder, fd, request.uid, false);
	close_at(&fd);
}

/* A new watch tells of each arena once more. */
static void module_read_again(struct folder *folder)
{
	struct weft_watch_request request = { .instance = folder->instance.id };
	AUTO_CLOSE int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	if (fd >= 0 && !ioctl(fd, WEFT_IOC_WATCH, &request))
		module_read(folder, fd, false);
}

static bool file_keeps_name(const struct folder *folder, const struct arena *arena)
{
	struct stat st;

	return !fstatat(dirfd(folder->entries), arena->name, &st, AT_SYMLINK_NOFOLLOW) &&
	       st.st_ino == arena->inode;
}

static void removals_note(struct folder *folder)
{
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (arena->instance != folder->place.instance || arena->removed)
			continue;
		if (arena->module ? arena_module_flags(arena) & WEFT_ARENA_REMOVED :
				    folder->lost_names && !file_keeps_name(folder, arena))
			served_mark_removed(arena);
	}
	folder->lost_names = false;
}

/* Returns whether it has come to the end. */
static bool entries_read(struct folder *folder, void (*visit)(const char *name))
{
	const struct dirent *entry;

	for (unsigned int i = 0; !folder->shared || i < MAX_ENTRIES_PER_UPDATE; i++) {
		entry = readdir(folder->entries);
		if (!entry)
			return true;
		if (weft_file_arena_is_named(entry->d_name))
			file_consider(folder, entry->d_name);
		else if (visit)
			visit(entry->d_name);
	}
	return false;
}

void folder_update(struct folder *folder, void (*visit)(const char *name))
{
	bool begins = !folder->reading && (folder->read_due || folder->troubled || visit);
	bool retries = begins && folder->troubled;
	uint64_t now_ns = clock_now_ns();

	if (begins) {
		folder->read_due = folder->troubled = false;
		rewinddir(folder->entries);
	}
	removals_note(folder);
	if (folder->module_fd >= 0) {
		if (module_read(folder, folder->module_fd, true) || retries || !folder->read_ns)
			module_read_removed(folder);
		if (retries)
			module_read_again(folder);
	}
	if (!begins && !folder->reading)
		return;
	folder->reading = !entries_read(folder, visit);
	if (folder->reading)
		return;
	missed_settle(folder);
	folder->read_ns = begins ? now_ns : folder->read_ns;
}

void folder_empty(struct folder *folder)
{
	const struct dirent *entry;

	rewinddir(folder->entries);
	while ((entry = readdir(folder->entries)))
		unlinkat(dirfd(folder->entries), entry->d_name, 0);
}
