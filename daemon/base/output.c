// SPDX-License-Identifier: MIT
#include "daemon/base/output.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/base/lives-format.h"
#include "daemon/base/recording-files.h"

#define MAX_READ_BYTES (1 << 28)

#define IN_FOLDER(output) FILES_VISIT(&(output)->rights, !(output)->is_state_folder)

NOINLINE struct files_visit files_visit_begin(const struct rights *client, bool may_wait)
{
	bool held_lock = may_wait && wait_begin();

	return (struct files_visit){ rights_enter(client), held_lock };
}

NOINLINE void files_visit_end(const struct files_visit *visit)
{
	rights_leave(&visit->previous_rights);
	wait_end(&visit->held_lock);
}

/* Sets *@fd once the folder is open, even if it then fails. */
static int folder_claim(const struct output *output, bool resumes, int *fd, struct error *error)
{
	IN_FOLDER(output);
	const char *path = output->path;
	static const char signs[][16] = { "ust",      "kernel", "archives",
					  "metadata", "gaps",	OBSERVED_TRACE };
	int err = folders_make(AT_FDCWD, path);
	struct stat st;

	if (err)
		return fail(error,
			    "cannot make the output folder \"%s\": %s.\nChoose another with -o.",
			    path, path_strerror(-err));
	*fd = path_open_folder(AT_FDCWD, path);
	if (*fd < 0 || faccessat(*fd, ".", W_OK | X_OK, AT_EACCESS))
		return fail(
			error,
			"cannot write to the output folder \"%s\": %s.\nChoose another with -o.",
			path, path_strerror(*fd < 0 ? -*fd : errno));
	if (flock(*fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return fail(
			error,
			"another recording is writing to \"%s\".\nChoose another folder with -o.",
			path);
	for (size_t i = 0; !resumes && i < ARRAY_SIZE(signs); i++) {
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
	result = folder_claim(output, output->resumed, &fd, error);
	output->fd = fd;
	if (result)
		output_release(output);
	return result;
}

int output_reclaim(struct output *output, struct error *error)
{
	MAY_WAIT;
	AUTO_CLOSE int fd = -1;
	struct stat st;

	if (fstat(output->fd, &st) ? errno != ESTALE : st.st_nlink != 0)
		return 0;
	if (folder_claim(output, false, &fd, error))
		return -1;
	if (dup3(fd, output->fd, O_CLOEXEC) < 0)
		return fail(error, "cannot open \"%s\": %s.", output->path, strerror(errno));
	return 0;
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
	for (int serial = 2; path_exists(AT_FDCWD, path); serial++) {
		free(path);
		path = format_text("%s/%s-%s-%d", parent, name, date, serial);
	}
	return path;
}

int output_make_folder(struct output *output, const char *path)
{
	IN_FOLDER(output);
	return folders_make(output->fd, path);
}

int output_open(struct output *output, const char *path, int flags)
{
	IN_FOLDER(output);
	return path_open(output->fd, path, flags);
}

int output_stat(struct output *output, const char *path, struct stat *st)
{
	IN_FOLDER(output);
	AUTO_CLOSE int fd = path_open(output->fd, path, O_PATH);

	if (fd < 0)
		return fd;
	return fstat(fd, st) ? -errno : 0;
}

int output_create(struct output *output, const char *path)
{
	return output_open(output, path, O_WRONLY | O_CREAT | O_EXCL);
}

void *whole_file_read(int folder_fd, const char *path, size_t *size_bytes)
{
	AUTO_CLOSE int fd = path_open(folder_fd, path, O_RDONLY);
	off_t length = lseek(fd, 0, SEEK_END);
	char *bytes = length >= 0 && length < MAX_READ_BYTES ? calloc(1, (size_t)length + 1) : NULL;

	if (bytes && pread(fd, bytes, (size_t)length, 0) == length) {
		*size_bytes = (size_t)length;
		return bytes;
	}
	free(bytes);
	return NULL;
}

void *output_read(struct output *output, const char *path, size_t *size_bytes)
{
	IN_FOLDER(output);
	return whole_file_read(output->fd, path, size_bytes);
}

void output_remove(struct output *output, const char *path)
{
	IN_FOLDER(output);

	path_unlink(output->fd, path);
}

int output_rename(struct output *output, const char *from, const char *to)
{
	IN_FOLDER(output);

	return path_rename(output->fd, from, to);
}

int output_write(struct output *output, const char *path, const void *data, size_t size_bytes)
{
	IN_FOLDER(output);
	AUTO_CLOSE int fd = output_open(output, path, O_WRONLY | O_CREAT | O_TRUNC);
	int err = fd < 0 ? fd : output_append(fd, 0, data, size_bytes);

	if (err)
		output_remove(output, path);
	return err;
}

int output_replace(struct output *output, const char *folder, const char *name, const void *data,
		   size_t size_bytes)
{
	IN_FOLDER(output);
	/* Readers pass over a name that starts with a dot. */
	AUTO_FREE char *draft = format_text("%s/.%s", folder, name);
	AUTO_FREE char *path = format_text("%s/%s", folder, name);
	int err = output_write(output, draft, data, size_bytes);

	if (!err)
		err = output_rename(output, draft, path);
	if (err)
		output_remove(output, draft);
	return err;
}

int output_sync(struct output *output, const char *path)
{
	/* With the dot, a link is followed that the user has put in place of one of these. */
	static const char traces[][16] = { "kernel/.", "ust/.", "gaps/.", LIVES_FILE };
	IN_FOLDER(output);
	AUTO_CLOSE int fd = path_find(output->fd, path);
	int first_err = 0, err;

	if (fd < 0)
		return fd;
	for (size_t i = 0; i < ARRAY_SIZE(traces); i++) {
		err = tree_sync(fd, traces[i]);
		first_err = first_err ? first_err : err;
	}
	err = folder_sync_upwards(fd, ".");
	return first_err ? first_err : err;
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
