// SPDX-License-Identifier: MIT
#include "daemon/base/arena-users.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include <uapi/device.h>

#include "daemon/base/control-lock.h"
#include "lib/shared/instance.h"

/* A process has one arena for each copy of the library. */
#define MAX_ARENAS_PER_PROCESS 8

/* With this, a mount's number is no arena's inode. */
#define MOUNT_FLAG (1ULL << 63)

#define DELETED " (deleted)"

/* A survey's thread may outlive the call, so it gets this copy of the query. */
struct search {
	uint64_t open_inode;
	dev_t shmem_device; /* of the kernel's own tmpfs, which holds the module's arenas */
	struct mount_source run_folder;
	size_t nr_places;
	struct arena_place places[];
};

static bool is_place(const struct stat *st, const struct arena_place *place)
{
	return st->st_dev == place->device && st->st_ino == place->inode;
}

/* Looks up a path of the process's mappings. It counts from our root if we share its mounts. */
static int path_stat(pid_t pid, const char *path, struct stat *st)
{
	AUTO_FREE char *mounts = format_text("/proc/%d/ns/mnt", pid);
	AUTO_FREE char *within = format_text("/proc/%d/root%s", pid, path);
	struct stat ours, theirs;

	if (stat("/proc/self/ns/mnt", &ours) || stat(mounts, &theirs))
		return -1;
	return stat(ours.st_ino == theirs.st_ino ? path : within, st);
}

/* A container has another name for our folder, and may have another folder under our name. */
static bool file_recognize(const struct search *search, const struct mapping *mapping,
			   struct arena_user *user)
{
	const char *name = strrchr(mapping->path, '/');
	AUTO_FREE char *folder = NULL;
	struct stat st;

	if (!name || strncmp(name + 1, WEFT_ARENA_PREFIX, strlen(WEFT_ARENA_PREFIX)) != 0)
		return false;
	folder = must(strndup(mapping->path, (size_t)(name + 1 - mapping->path)));
	for (size_t i = 0; i < search->nr_places; i++) {
		const struct arena_place *place = &search->places[i];

		if (place->device != mapping->device || path_stat(user->pid, folder, &st) ||
		    !is_place(&st, place))
			continue;
		user->instance = place->instance;
		user->deleted = strstr(name, DELETED);
		return true;
	}
	return false;
}

/*
 * To the module, every default instance is number 0, even that of a container with a /dev/shm of
 * its own. A daemon in such a container must leave the host's programs alone.
 */
static bool default_instance_has(const struct arena_place *place, pid_t pid)
{
	struct stat st;

	return (!path_stat(pid, WEFT_DEFAULT_RUNDIR, &st) && is_place(&st, place)) ||
	       (!path_stat(1, WEFT_DEFAULT_RUNDIR, &st) && is_place(&st, place));
}

/* Whether the process was started with a WEFT_RUNDIR that now leads to one of the places. */
static bool rundir_is_place(const struct search *search, pid_t pid)
{
	AUTO_FREE char *path = process_variable(pid, "WEFT_RUNDIR");
	struct stat st;

	if (!path || *path != '/' || path_stat(pid, path, &st))
		return false;
	for (size_t i = 0; i < search->nr_places; i++) {
		if (is_place(&st, &search->places[i]))
			return true;
	}
	return false;
}

static bool module_recognize(const struct search *search, const struct mapping *mapping,
			     struct arena_user *user)
{
	unsigned long long instance;
	unsigned int version, uid;

	/* NOLINTNEXTLINE(cert-err34-c): the module wrote these numbers. */
	if (sscanf(mapping->path, "/" WEFT_BASE_NAME, &version, &instance, &uid) != 3 ||
	    version != WEFT_ARENA_VERSION)
		return false;
	user->module = true;
	user->instance = instance;
	user->uid = uid;
	for (size_t i = 0; i < search->nr_places; i++) {
		if (search->places[i].instance == instance)
			return instance || default_instance_has(&search->places[i], user->pid);
	}
	/* The module names an instance after its folder's inode, which a new folder does not have.
	 */
	user->displaced = true;
	return instance && rundir_is_place(search, user->pid);
}

/* The process can map another file there at any time, so the file is checked before it is opened.
 */
static int mapping_open(pid_t pid, const struct mapping *mapping, struct stat *st)
{
	AUTO_FREE char *path = format_text("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
					   mapping->start, mapping->end);
	AUTO_CLOSE int path_fd = open(path, O_PATH | O_CLOEXEC);
	AUTO_FREE char *same = format_text("/proc/self/fd/%d", path_fd);

	if (path_fd < 0 || fstat(path_fd, st) || !S_ISREG(st->st_mode) ||
	    st->st_dev != mapping->device || st->st_ino != mapping->inode)
		return -1;
	return open(same, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

static int zone_open(const struct process *process, const struct mapping *base, unsigned int side)
{
	AUTO_FREE char *path =
		format_text("/" WEFT_ZONE_NAME DELETED, side, (unsigned long long)base->inode);
	struct stat st;

	for (size_t i = 0; i < process->nr_mappings; i++) {
		const struct mapping *mapping = &process->mappings[i];

		if (mapping->device == base->device && !strcmp(mapping->path, path))
			return mapping_open(process->pid, mapping, &st);
	}
	return -1;
}

static void user_open(struct arena_user *user, const struct process *process,
		      const struct mapping *mapping)
{
	struct stat st;

	user->fd = mapping_open(user->pid, mapping, &st);
	if (user->fd < 0)
		return;
	if (user->module) {
		for (unsigned int side = 0; side < WEFT_NR_SIDES; side++)
			user->zone_fds[side] = zone_open(process, mapping, side);
		return;
	}
	user->uid = st.st_uid;
	/* Apart from having no name, the file must be one that a daemon would serve. */
	st.st_nlink += !st.st_nlink;
	if (!weft_file_arena_is_private(&st)) {
		close(user->fd);
		user->fd = -1;
	}
}

static void user_release(struct program *program)
{
	struct arena_user *user = arena_user_of(program);

	close_at(&user->fd);
	for (unsigned int side = 0; side < WEFT_NR_SIDES; side++)
		close_at(&user->zone_fds[side]);
}

static bool user_recognize(const struct search *search, const struct mapping *mapping,
			   struct arena_user *user)
{
	const struct weft_context_credentials *ids = &user->program.identity.credentials;

	/* A daemon maps the same file, but only a program maps the state as a piece by itself. */
	if (mapping->offset != WEFT_STATE_OFFSET ||
	    !(mapping->device == search->shmem_device ? module_recognize :
							file_recognize)(search, mapping, user) ||
	    !process_identify(user->pid, &user->program.identity))
		return false;
	if (!user->module || geteuid() != 0)
		user->uid = ids->euid;
	return geteuid() == 0 || user->uid == geteuid();
}

static struct program *stranded_find(const struct search *search, pid_t pid)
{
	struct arena_user user = { .pid = pid, .stranded = true };
	struct removed_mount mounts[MAX_ARENAS_PER_PROCESS];
	size_t count = removed_mounts_find(pid, &search->run_folder, mounts, ARRAY_SIZE(mounts));

	if (!count || !process_identify(pid, &user.program.identity) ||
	    (geteuid() != 0 && user.program.identity.credentials.euid != geteuid()))
		return NULL;
	while (count--) {
		user.mount = mounts[count];
		user.inode = user.mount.id | MOUNT_FLAG;
		user.program.next = memcpy(NEW(struct arena_user), &user, sizeof(user));
	}
	return user.program.next;
}

static struct program *process_examine(const struct process *process, const void *context)
{
	const struct search *search = context;
	struct program *found = stranded_find(search, process->pid);
	unsigned int count = 0;

	for (size_t i = 0; i < process->nr_mappings && count < MAX_ARENAS_PER_PROCESS; i++) {
		const struct mapping *mapping = &process->mappings[i];
		struct arena_user user = { .program = { .next = found, .release = user_release },
					   .pid = process->pid,
					   .device = mapping->device,
					   .inode = mapping->inode,
					   .fd = -1,
					   .zone_fds = { -1, -1 } };

		if (!user_recognize(search, mapping, &user))
			continue;
		if (user.inode == search->open_inode)
			user_open(&user, process, mapping);
		found = memcpy(NEW(struct arena_user), &user, sizeof(user));
		count++;
	}
	return found;
}

/* Shared anonymous memory lies on the same file system. */
static dev_t shmem_device_find(void)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const struct mapping *mapping;
	struct process self;
	dev_t device;

	process_read(0, &self);
	mapping = process_mapping_at(&self, page);
	device = mapping ? mapping->device : 0;
	process_free(&self);
	munmap(page, 1);
	return device;
}

void arena_users_find(struct survey *survey, const struct arena_query *query)
{
	size_t places_bytes = query->nr_places * sizeof(*query->places);
	AUTO_FREE struct search *search = zeros_alloc(sizeof(*search) + places_bytes);
	MAY_WAIT;

	search->open_inode = query->open_inode;
	search->shmem_device = shmem_device_find();
	mount_source_find(&search->run_folder, query->rundir);
	search->nr_places = query->nr_places;
	memcpy(search->places, query->places, places_bytes);
	survey_search(survey, query->pid, process_examine, search, sizeof(*search) + places_bytes);
}

char *arena_user_text(const struct arena_user *user)
{
	if (!user->pid)
		return format_text("programs that /proc does not show");
	return format_text("process %d (%s)", user->pid, user->program.identity.procname);
}
