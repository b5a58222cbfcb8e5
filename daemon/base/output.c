// SPDX-License-Identifier: MIT
#include "daemon/base/output.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define MAX_READ_BYTES (1 << 28)

#define IN_FOLDER(output)                        \
	MAY_WAIT_IF(!(output)->is_state_folder); \
	WITH_RIGHTS(&(output)->rights)

int folders_make(int parent_fd, const char *path)
{
	MAY_WAIT;
	AUTO_FREE char *partial = format_text("%s/", path);

	for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (faccessat(parent_fd, partial, F_OK, AT_EACCESS) &&
		    mkdirat(parent_fd, partial, FOLDER_MODE) && errno != EEXIST)
			return -errno;
		*slash = '/';
	}
	return 0;
}

static int entry_remove(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

void tree_remove(const char *path)
{
	MAY_WAIT;

	nftw(path, entry_remove, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* nftw() passes no argument to its visitor. */
static __thread uint64_t walked_bytes;

static int entry_count(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	walked_bytes += type == FTW_F ? (uint64_t)st->st_size : 0;
	return 0;
}

uint64_t tree_bytes(const char *path)
{
	MAY_WAIT;

	walked_bytes = 0;
	nftw(path, entry_count, 8, FTW_PHYS | FTW_MOUNT);
	return walked_bytes;
}

/* Sets *@fd once the folder is open, even if it then fails. */
static int folder_claim(const struct output *output, int *fd, struct error *error)
{
	IN_FOLDER(output);
	const char *path = output->path;
	static const char *const signs[] = { "ust", "kernel", "archives", "metadata" };
	int err = folders_make(AT_FDCWD, path);
	struct stat st;

	if (err)
		return fail(error,
			    "cannot make the output folder \"%s\": %s.\nChoose another with -o.",
			    path, strerror(-err));
	*fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (*fd < 0 || faccessat(*fd, ".", W_OK | X_OK, AT_EACCESS))
		return fail(
			error,
			"cannot write to the output folder \"%s\": %s.\nChoose another with -o.",
			path, strerror(errno));
	if (flock(*fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return fail(
			error,
			"another recording is writing to \"%s\".\nChoose another folder with -o.",
			path);
	for (size_t i = 0; !output->resumed && i < ARRAY_SIZE(signs); i++) {
		if (!fstatat(*fd, signs[i], &st, AT_SYMLINK_NOFOLLOW))
			return fail(
				error,
				"\"%s\" already holds a trace.\nChoose another folder with -o, or remove that one.",
				path);
	}
	return 0;
}

void output_init(struct output *output, const char *path, const struct rights *rights)
{
	*output = (struct output){ .path = path ? must(strdup(path)) : NULL,
				   .rights = *rights,
				   .fd = -1 };
}

void output_free(struct output *output)
{
	output_release(output);
	free(output->path);
}

int output_claim(struct output *output, struct error *error)
{
	int fd = -1, result;

	if (!output->path || output->fd >= 0)
		return 0;
	result = folder_claim(output, &fd, error);
	output->fd = fd;
	if (result)
		output_release(output);
	return result;
}

void output_release(struct output *output)
{
	int fd = output->fd;

	output->fd = -1;
	MAY_WAIT_IF(fd >= 0);
	close_at(&fd);
}

char *output_dated_path(const char *parent, const char *name, const struct rights *rights)
{
	ON_FILES_OF(rights);
	const char *date = DATE_STAMP();
	char *path;

	/* A session that was named for the date does not get the date twice. */
	if (!fnmatch("auto-2[0-9]*-[0-9]*", name, 0))
		name = "auto";
	path = format_text("%s/%s-%s", parent, name, date);
	for (int serial = 2; !faccessat(AT_FDCWD, path, F_OK, AT_EACCESS); serial++) {
		free(path);
		path = format_text("%s/%s-%s-%d", parent, name, date, serial);
	}
	return path;
}

char *output_path_to(const struct output *output, const char *name)
{
	return format_text("/proc/self/fd/%d/%s", output->fd, name);
}

int output_make_folder(struct output *output, const char *path)
{
	IN_FOLDER(output);
	return folders_make(output->fd, path);
}

int output_open(struct output *output, const char *path, int flags)
{
	IN_FOLDER(output);
	/* The folder is its owner's, who may have put a pipe there. */
	int fd = openat(output->fd, path, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
			FILE_MODE);

	return fd < 0 ? -errno : fd;
}

int output_create(struct output *output, const char *path)
{
	return output_open(output, path, O_WRONLY | O_CREAT | O_EXCL);
}

void *output_read(struct output *output, const char *path, size_t *size_bytes)
{
	MAY_WAIT_IF(!output->is_state_folder);
	AUTO_CLOSE int fd = output_open(output, path, O_RDONLY);
	off_t length = lseek(fd, 0, SEEK_END);
	char *bytes = length >= 0 && length < MAX_READ_BYTES ? calloc(1, (size_t)length + 1) : NULL;

	if (bytes && pread(fd, bytes, (size_t)length, 0) == length) {
		*size_bytes = (size_t)length;
		return bytes;
	}
	free(bytes);
	return NULL;
}

void output_remove(struct output *output, const char *path)
{
	IN_FOLDER(output);

	unlinkat(output->fd, path, 0);
}

int output_rename(struct output *output, const char *from, const char *to)
{
	IN_FOLDER(output);

	return renameat(output->fd, from, output->fd, to) ? -errno : 0;
}

int output_replace(struct output *output, const char *folder, const char *name, const void *data,
		   size_t size_bytes)
{
	MAY_WAIT_IF(!output->is_state_folder);
	/* Readers pass over a name that starts with a dot. */
	AUTO_FREE char *draft = format_text("%s/.%s", folder, name);
	AUTO_FREE char *path = format_text("%s/%s", folder, name);
	AUTO_CLOSE int fd = output_open(output, draft, O_WRONLY | O_CREAT | O_TRUNC);
	int err = fd < 0 ? fd : output_append(fd, 0, data, size_bytes);

	if (!err)
		err = output_rename(output, draft, path);
	if (err)
		output_remove(output, draft);
	return err;
}

int output_append(int fd, uint64_t offset, const void *data, size_t size_bytes)
{
	for (size_t done = 0; done < size_bytes;) {
		ssize_t written = pwrite(fd, (const char *)data + done, size_bytes - done,
					 (off_t)(offset + done));
		int err = written < 0 ? -errno : -EIO;

		if (written > 0)
			done += (size_t)written;
		else if (err != -EINTR)
			return done && ftruncate(fd, (off_t)offset) ? -errno : err;
	}
	return 0;
}
