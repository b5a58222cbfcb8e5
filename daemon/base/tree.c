// SPDX-License-Identifier: MIT
#include "daemon/base/tree.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/control-lock.h"
#include "daemon/base/path.h"

/* The tree is its owner's, and each level takes a descriptor. A trace has six levels. */
#define MAX_DEPTH 32

struct walk {
	/* It is called for a folder after all that is in it, and returns a negative errno. */
	int (*visit)(struct walk *walk, int parent_fd, const char *name, const struct stat *st);
	dev_t device;
	uint64_t size_bytes;
	int err; /* the first failure, except for a file that has gone */
};

static void failure_keep(struct walk *walk, int err)
{
	if (!walk->err && err < 0 && err != -ENOENT)
		walk->err = err;
}

static void entry_walk(struct walk *walk, int parent_fd, const char *name, int depth);

static int entries_walk(struct walk *walk, int parent_fd, const char *name, int depth)
{
	int fd = path_open(parent_fd, name, O_RDONLY | O_DIRECTORY), err;
	const struct dirent *entry;
	DIR *folder;

	if (fd < 0)
		return fd;
	folder = must(fdopendir(fd));
	for (errno = 0; (entry = readdir(folder)); errno = 0) {
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			entry_walk(walk, fd, entry->d_name, depth + 1);
	}
	err = -errno;
	closedir(folder);
	return err;
}

static void entry_walk(struct walk *walk, int parent_fd, const char *name, int depth)
{
	struct stat st;

	if (fstatat(parent_fd, name, &st, AT_SYMLINK_NOFOLLOW)) {
		failure_keep(walk, -errno);
		return;
	}
	if (!depth)
		walk->device = st.st_dev;
	/* Only folders are compared, since overlayfs gives a file the device of its layer. */
	if (S_ISDIR(st.st_mode) && st.st_dev != walk->device)
		return;
	if (S_ISDIR(st.st_mode) && depth < MAX_DEPTH)
		failure_keep(walk, entries_walk(walk, parent_fd, name, depth));
	failure_keep(walk, walk->visit(walk, parent_fd, name, &st));
}

static int tree_walk(struct walk *walk, int folder_fd, const char *path)
{
	MAY_WAIT;
	const char *name;
	AUTO_CLOSE int parent_fd = path_find_parent(folder_fd, path, &name);

	if (parent_fd >= 0)
		entry_walk(walk, parent_fd, name, 0);
	failure_keep(walk, parent_fd);
	return walk->err;
}

static int entry_remove(struct walk *walk, int parent_fd, const char *name, const struct stat *st)
{
	return unlinkat(parent_fd, name, S_ISDIR(st->st_mode) ? AT_REMOVEDIR : 0) ? -errno : 0;
}

void tree_remove_at(int folder_fd, const char *path)
{
	tree_walk(&(struct walk){ .visit = entry_remove }, folder_fd, path);
}

static int entry_count(struct walk *walk, int parent_fd, const char *name, const struct stat *st)
{
	walk->size_bytes += S_ISREG(st->st_mode) ? (uint64_t)st->st_size : 0;
	return 0;
}

uint64_t tree_bytes_at(int folder_fd, const char *path)
{
	struct walk walk = { .visit = entry_count };

	tree_walk(&walk, folder_fd, path);
	return walk.size_bytes;
}

int file_sync(int fd)
{
	MAY_WAIT;

	return fsync(fd) && errno != EINVAL ? -errno : 0;
}

static int entry_write_back(struct walk *walk, int parent_fd, const char *name,
			    const struct stat *st)
{
	AUTO_CLOSE int fd = S_ISREG(st->st_mode) ? path_open(parent_fd, name, O_RDONLY) : -1;

	/* This only starts the writing, so it leaves any error for fsync() to report. */
	if (fd >= 0)
		sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	return 0;
}

static int entry_sync(struct walk *walk, int parent_fd, const char *name, const struct stat *st)
{
	AUTO_CLOSE int fd = -1;

	if (!S_ISREG(st->st_mode) && !S_ISDIR(st->st_mode))
		return 0;
	fd = path_open(parent_fd, name, O_RDONLY);
	return fd < 0 ? fd : file_sync(fd);
}

int tree_sync(int folder_fd, const char *path)
{
	/* With all files on their way to the disk, one commit of the journal serves most of them.
	 */
	tree_walk(&(struct walk){ .visit = entry_write_back }, folder_fd, path);
	return tree_walk(&(struct walk){ .visit = entry_sync }, folder_fd, path);
}

int folder_sync(int folder_fd, const char *path)
{
	MAY_WAIT;
	AUTO_CLOSE int fd = path_open_folder(folder_fd, path);

	/* A folder that its user may not read cannot be opened, and so cannot be synced. */
	if (fd == -EACCES)
		return 0;
	return fd < 0 ? fd : file_sync(fd);
}

int folder_sync_upwards(int folder_fd, const char *path)
{
	MAY_WAIT;
	int fd = path_find(folder_fd, path), err = fd < 0 ? fd : 0;
	struct stat here, above;

	for (bool is_top = false; !err && !is_top;) {
		AUTO_CLOSE int below_fd = fd;

		err = folder_sync(below_fd, ".");
		fd = path_find(below_fd, "..");
		is_top = fd < 0 || fstat(below_fd, &here) || fstat(fd, &above) ||
			 above.st_dev != here.st_dev || above.st_ino == here.st_ino;
	}
	close_at(&fd);
	return err;
}
