// SPDX-License-Identifier: MIT
#include "daemon/base/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "daemon/base/control-lock.h"
#include "daemon/base/rights.h"

#define MAX_LINKS 40 /* as in the kernel */
#define MOUNT_NOSYMFOLLOW 0x2000

const char *path_strerror(int cause)
{
	return cause == EPROCLINK ?
		       "the path leads through a link of /proc, which Weft does not follow" :
		       strerror(cause);
}

static int result_of(int result)
{
	return result < 0 ? -errno : result;
}

/* This is the kernel's rule of fs.protected_symlinks, for folders such as /tmp. */
static bool link_is_planted(int folder_fd, const struct stat *link)
{
	struct stat folder;

	if (fstatat(folder_fd, "", &folder, AT_EMPTY_PATH))
		return true;
	return folder.st_mode & S_ISVTX && folder.st_mode & S_IWOTH &&
	       link->st_uid != folder.st_uid && link->st_uid != (uid_t)setfsuid((uid_t)-1);
}

static int walk(int folder_fd, const char *path, bool makes, int *nr_links);

/* Resolves a name that is not a folder's. */
static int leaf_find(int folder_fd, const char *name, int *nr_links)
{
	AUTO_CLOSE int fd = openat(folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	AUTO_FREE char *target = zeros_alloc(PATH_MAX);
	struct statfs mount;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) || fstatfs(fd, &mount))
		return -errno;
	if (!S_ISLNK(st.st_mode))
		return result_of(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (mount.f_type == PROC_SUPER_MAGIC)
		return rights_are_entered() ?
			       -EPROCLINK :
			       result_of(openat(folder_fd, name, O_PATH | O_CLOEXEC));
	if (++*nr_links > MAX_LINKS || mount.f_flags & MOUNT_NOSYMFOLLOW)
		return -ELOOP;
	if (link_is_planted(folder_fd, &st))
		return -EACCES;
	if (readlinkat(fd, "", target, PATH_MAX - 1) < 0)
		return -errno;
	return walk(folder_fd, target, false, nr_links);
}

static int name_find(int folder_fd, const char *name, int *nr_links)
{
	/* Without O_DIRECTORY, the kernel would not mount a folder of an automounter. */
	int fd = openat(folder_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 && errno == ENOTDIR ? leaf_find(folder_fd, name, nr_links) : result_of(fd);
}

static int walk(int folder_fd, const char *path, bool makes, int *nr_links)
{
	AUTO_FREE char *names = must(strdup(path));
	int fd = name_find(folder_fd, *path == '/' ? "/" : ".", nr_links);
	char *rest = names;

	for (const char *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		AUTO_CLOSE int parent_fd = *name ? fd : -1;

		if (!*name)
			continue;
		fd = name_find(parent_fd, name, nr_links);
		if (fd != -ENOENT || !makes)
			continue;
		fd = mkdirat(parent_fd, name, FOLDER_MODE) && errno != EEXIST ?
			     -errno :
			     name_find(parent_fd, name, nr_links);
	}
	return fd;
}

int path_find(int folder_fd, const char *path)
{
	return walk(folder_fd, path, false, &(int){ 0 });
}

int path_find_parent(int folder_fd, const char *path, const char **name)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *parent = must(strndup(path, slash ? (size_t)(slash + 1 - path) : 0));

	*name = path + strlen(parent);
	return path_find(folder_fd, parent);
}

int path_open(int folder_fd, const char *path, int flags)
{
	const char *name;
	AUTO_CLOSE int parent_fd = path_find_parent(folder_fd, path, &name);

	flags |= O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	return parent_fd < 0 ? parent_fd : result_of(openat(parent_fd, name, flags, FILE_MODE));
}

int path_open_folder(int folder_fd, const char *path)
{
	AUTO_CLOSE int fd = path_find(folder_fd, path);

	return fd < 0 ? fd : result_of(openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

bool path_exists(int folder_fd, const char *path)
{
	AUTO_CLOSE int fd = path_open(folder_fd, path, O_PATH);

	return fd >= 0;
}

int path_unlink(int folder_fd, const char *path)
{
	const char *name;
	AUTO_CLOSE int parent_fd = path_find_parent(folder_fd, path, &name);

	return parent_fd < 0 ? parent_fd : result_of(unlinkat(parent_fd, name, 0));
}

int path_rename(int folder_fd, const char *from, const char *to)
{
	AUTO_CLOSE int from_fd = path_find_parent(folder_fd, from, &from);
	AUTO_CLOSE int to_fd = path_find_parent(folder_fd, to, &to);

	if (from_fd < 0 || to_fd < 0)
		return from_fd < 0 ? from_fd : to_fd;
	return result_of(renameat(from_fd, from, to_fd, to));
}

int path_hide(int folder_fd, const char *path)
{
	const char *name;
	AUTO_CLOSE int parent_fd = path_find_parent(folder_fd, path, &name);

	for (unsigned int i = 0; parent_fd >= 0; i++) {
		AUTO_FREE char *hidden =
			i ? format_text(".%s.%u", name, i) : format_text(".%s", name);

		if (!path_exists(parent_fd, hidden))
			return path_rename(parent_fd, name, hidden);
	}
	return parent_fd;
}

int folders_make(int folder_fd, const char *path)
{
	MAY_WAIT;
	AUTO_CLOSE int fd = walk(folder_fd, path, true, &(int){ 0 });

	return fd < 0 ? fd : 0;
}

/* @prefix is empty, or ends with a slash. */
static void matches_add(json_t *paths, int folder_fd, const char *prefix, const char *pattern)
{
	AUTO_FREE char *first = must(strndup(pattern, strcspn(pattern, "/")));
	const char *rest = pattern + strlen(first);
	int fd = path_open_folder(folder_fd, prefix);
	DIR *folder = fd < 0 ? NULL : must(fdopendir(fd));

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		AUTO_FREE char *path = format_text("%s%s%.1s", prefix, entry->d_name, rest);

		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
		    fnmatch(first, entry->d_name, 0))
			continue;
		if (*rest)
			matches_add(paths, folder_fd, path, rest + 1);
		else
			json_array_append_new(paths, json_string_nocheck(path));
	}
	if (folder)
		closedir(folder);
}

json_t *path_glob(int folder_fd, const char *pattern)
{
	json_t *paths = json_array();

	matches_add(paths, folder_fd, "", pattern);
	return paths;
}
