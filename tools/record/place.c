// SPDX-License-Identifier: MIT
#include "tools/record/place.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>

#include <uapi/device.h>

#include "daemon/base/shared-folder.h"
#include "lib/shared/instance.h"
#include "tools/cli/control.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* A recorded command may itself run "weft record", whose folder is then within the first. */
#define MAX_DEPTH 4

#define MAX_LINKS 40 /* as in the kernel */

/* Returns the mapping of the process's arena. @instance is set only if that is the module's. */
static const struct mapping *arena_find(const struct process *process, bool *is_module,
					unsigned long long *instance)
{
	for (size_t i = 0; i < process->nr_mappings; i++) {
		const struct mapping *mapping = &process->mappings[i];
		unsigned int version, uid;
		int count;

		if (mapping->offset != WEFT_STATE_OFFSET || *mapping->path != '/')
			continue;
		/* NOLINTNEXTLINE(cert-err34-c): the module wrote these numbers. */
		count = sscanf(mapping->path, "/" WEFT_BASE_NAME, &version, instance, &uid);
		*is_module = count == 3;
		if (*is_module ? version == WEFT_ARENA_VERSION :
				 !strncmp(strrchr(mapping->path, '/') + 1, WEFT_ARENA_PREFIX,
					  strlen(WEFT_ARENA_PREFIX)))
			return mapping;
	}
	return NULL;
}

bool target_uses_weft(const struct target *target)
{
	unsigned long long instance;
	struct process process;
	bool is_module, found;

	process_read(target->tid, &process);
	found = arena_find(&process, &is_module, &instance);
	process_free(&process);
	return found;
}

/* Returns the path of the folder with this id, if it is @path or one that Weft has made in there.
 */
static char *folder_search(const char *path, uint64_t id, int depth)
{
	const struct dirent *entry;
	char *found = NULL;
	struct stat st;
	DIR *folder;

	if (!stat(path, &st) && S_ISDIR(st.st_mode) && weft_instance_id(&st) == id)
		return realpath(path, NULL);
	folder = depth < MAX_DEPTH ? opendir(path) : NULL;
	while (folder && !found && (entry = readdir(folder))) {
		AUTO_FREE char *inner = format_text("%s/%s", path, entry->d_name);

		if (entry->d_type != DT_LNK &&
		    (!strncmp(entry->d_name, WEFT_PRIVATE_PREFIX, strlen(WEFT_PRIVATE_PREFIX)) ||
		     !strncmp(entry->d_name, SHARED_FOLDER_PREFIX, strlen(SHARED_FOLDER_PREFIX))))
			found = folder_search(inner, id, depth + 1);
	}
	if (folder)
		closedir(folder);
	return found;
}

static char *path_search(const char *likely, uint64_t id)
{
	char *path = likely && *likely == '/' ? folder_search(likely, id, MAX_DEPTH) : NULL;

	path = path ? path : folder_search(client_rundir(), id, 0);
	return path ? path : folder_search(WEFT_DEFAULT_RUNDIR, id, 0);
}

/* The kernel would follow a container's absolute link from our root, to a folder of ours. */
static int rooted_walk(int root_fd, int from_fd, const char *path, int *nr_links)
{
	AUTO_FREE char *names = must(strdup(path));
	int fd = fcntl(*path == '/' ? root_fd : from_fd, F_DUPFD_CLOEXEC, 0);
	struct stat root, st;
	char *rest = names;

	for (const char *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		AUTO_FREE char *link = zeros_alloc(PATH_MAX);
		AUTO_CLOSE int parent_fd = fd;

		if (!*name || (!strcmp(name, "..") && !fstat(root_fd, &root) && !fstat(fd, &st) &&
			       is_same_file(&root, &st)))
			name = ".";
		fd = openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0 && ++*nr_links <= MAX_LINKS &&
		    readlinkat(parent_fd, name, link, PATH_MAX - 1) > 0)
			fd = rooted_walk(root_fd, parent_fd, link, nr_links);
	}
	return fd;
}

static int folder_open_within(const struct target *target, const char *path)
{
	AUTO_FREE char *root = format_text("/proc/%d/root", target->tid);
	AUTO_FREE char *cwd = format_text("/proc/%d/cwd", target->tid);
	AUTO_CLOSE int root_fd = open(root, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int cwd_fd = open(cwd, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int fd = rooted_walk(root_fd, cwd_fd, path, &(int){ 0 });

	return fd < 0 ? -1 : openat(fd, ".", FOLDER_FLAGS);
}

/* Keeps @fd as the place's folder if it is open, and on @device unless that is 0. */
static bool folder_take(struct place *place, int fd, dev_t device)
{
	if (fd >= 0 && !fstat(fd, &place->st) && (!device || place->st.st_dev == device))
		place->fd = fd;
	else
		close_at(&fd);
	return place->fd >= 0;
}

static void folder_drop(struct place *place)
{
	close(place->fd);
	place->fd = -1;
}

/* A mapping's path counts from our root if the process shares our mounts, as after a chroot. */
static void file_place_find(struct place *place, const struct target *target,
			    const struct mapping *mapping)
{
	const char *name = strrchr(mapping->path, '/');

	free(place->own_path);
	place->own_path = must(strndup(mapping->path, (size_t)(name + 1 - mapping->path)));
	if (!folder_take(place, folder_open_within(target, place->own_path), mapping->device))
		folder_take(place, open(place->own_path, FOLDER_FLAGS), mapping->device);
}

/* A server that sets its title has written over its environment, so the folder is also sought. */
static void module_place_find(struct place *place, const struct target *target, uint64_t instance)
{
	AUTO_FREE char *path = instance ? path_search(place->own_path, instance) :
					  must(strdup(WEFT_DEFAULT_RUNDIR));

	place->is_default = !instance;
	if (path) {
		free(place->own_path);
		place->own_path = must(strdup(path));
		folder_take(place, open(path, FOLDER_FLAGS), 0);
	} else if (folder_take(place, folder_open_within(target, place->own_path), 0) &&
		   weft_instance_id(&place->st) != instance) {
		folder_drop(place);
	}
}

/* A process can put any path in its environment, and must not have us make files just anywhere. */
static bool may_be_run_folder(const struct place *place, const struct target *target)
{
	struct statfs fs;

	if (is_at(&place->st, client_rundir()))
		return true;
	return place->st.st_uid == target->identity.credentials.euid ||
	       (place->st.st_mode & S_IWOTH && !fstatfs(place->fd, &fs) &&
		fs.f_type == TMPFS_MAGIC);
}

/* /proc shows the environment as a shell got it, and not what that has exported since. */
static void likely_place_find(struct place *place, const struct target *target)
{
	if (!folder_take(place, folder_open_within(target, place->own_path), 0))
		return;
	if (place->is_default && is_at(&place->st, WEFT_DEFAULT_RUNDIR) &&
	    strcmp(client_rundir(), WEFT_DEFAULT_RUNDIR) != 0) {
		folder_drop(place);
		free(place->own_path);
		place->own_path = path_absolute(client_rundir());
		place->is_default = false;
		folder_take(place, open(place->own_path, FOLDER_FLAGS), 0);
	} else if (!may_be_run_folder(place, target)) {
		folder_drop(place);
	}
}

void place_find(struct place *place, const struct target *target)
{
	const struct mapping *mapping;
	unsigned long long instance;
	struct process process;
	bool is_module;

	*place = (struct place){ .fd = -1,
				 .own_path = process_variable(target->tid, "WEFT_RUNDIR") };
	place->is_default = !place->own_path || !*place->own_path;
	if (place->is_default) {
		free(place->own_path);
		place->own_path = must(strdup(WEFT_DEFAULT_RUNDIR));
	}
	process_read(target->tid, &process);
	mapping = arena_find(&process, &is_module, &instance);
	place->has_arena = mapping;
	if (mapping && is_module)
		module_place_find(place, target, instance);
	else if (mapping)
		file_place_find(place, target, mapping);
	else
		likely_place_find(place, target);
	process_free(&process);
	if (place->fd >= 0)
		place->path = path_search(place->own_path, weft_instance_id(&place->st));
	place->is_default &= place->path && !strcmp(place->path, WEFT_DEFAULT_RUNDIR);
}

void place_free(struct place *place)
{
	close_at(&place->fd);
	free(place->path);
	free(place->own_path);
}
