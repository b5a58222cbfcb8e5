// SPDX-License-Identifier: MIT
#include "daemon/base/tracefs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include "daemon/base/compat.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/path.h"
#include "lib/shared/sys.h"

int kernel_fs_mount(const char *type)
{
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
	int fd;

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -errno;
	fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	return fd < 0 ? -errno : fd;
}

static int root_open(void)
{
	struct statfs fs;
	int fd;

	if (statfs(TRACEFS_PATH, &fs) || fs.f_type != TRACEFS_MAGIC)
		return kernel_fs_mount("tracefs");
	fd = open(TRACEFS_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int tracefs_root(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static int root_fd = -1;
	int fd;

	pthread_mutex_lock(&lock);
	fd = root_fd = root_fd < 0 ? root_open() : root_fd;
	pthread_mutex_unlock(&lock);
	return fd;
}

static __attribute__((format(printf, 2, 0))) char *file_read(int folder_fd, const char *path_format,
							     va_list args)
{
	size_t done = 0, capacity = 0;
	char path[PATH_MAX], *text = NULL;
	AUTO_CLOSE int fd = -1;
	ssize_t got = 1;

	vsnprintf(path, sizeof(path), path_format, args);
	fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	while (got > 0) {
		if (capacity - done < 2 * KIB)
			text = must(realloc(text, capacity = 2 * capacity + 4 * KIB));
		got = read(fd, text + done, capacity - done - 1);
		done += got > 0 ? (size_t)got : 0;
	}
	text[done] = '\0';
	if (!got)
		return text;
	free(text);
	return NULL;
}

char *kernel_file_read(int folder_fd, const char *path_format, ...)
{
	va_list args;
	char *text;

	va_start(args, path_format);
	text = file_read(folder_fd, path_format, args);
	va_end(args);
	return text;
}

char *tracefs_read(const char *path_format, ...)
{
	MAY_WAIT;
	int root = tracefs_root();
	va_list args;
	char *text;

	if (root < 0) {
		errno = -root;
		return NULL;
	}
	va_start(args, path_format);
	text = file_read(root, path_format, args);
	va_end(args);
	return text;
}

int kernel_file_write(int folder_fd, const char *path, const char *format, ...)
{
	MAY_WAIT;
	AUTO_CLOSE int fd = openat(folder_fd, path, O_WRONLY | O_APPEND | O_CLOEXEC);
	AUTO_FREE char *text = NULL;
	va_list args;
	int length;

	if (fd < 0)
		return -errno;
	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	must(length < 0 ? NULL : text);
	/* The kernel parses each write alone, so stdio's buffer would cut a number in two. */
	for (ssize_t done = 0, taken; done < length; done += taken) {
		taken = write(fd, text + done, (size_t)(length - done));
		if (taken <= 0)
			return taken ? -errno : -EIO;
	}
	return 0;
}

void kernel_folder_for_each(int folder_fd, const char *glob, void (*visit)(const char *name))
{
	MAY_WAIT;
	AUTO_JSON *paths = folder_fd < 0 ? NULL : path_glob(folder_fd, glob);

	for (size_t i = 0; i < json_array_size(paths); i++) {
		const char *path = json_string_value(json_array_get(paths, i));

		visit(strchr(path, '/') ? strrchr(path, '/') + 1 : path);
	}
}

uint64_t text_hash(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *text; text++)
		hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
	return hash;
}

/*
 * A name stands for one byte of a file that every tracefs has. Opening that file changes nothing,
 * and takes none of the locks of tracefs.
 */
static int name_lock(const char *name, int command, struct flock *byte)
{
	MAY_WAIT;
	int root = tracefs_root();
	int fd = root < 0 ? -1 : openat(root, "tracing_thresh", O_RDWR | O_CLOEXEC), err;

	byte->l_start = (off_t)(text_hash(name) >> 2);
	byte->l_len = 1;
	if (fd >= 0 && !fcntl(fd, command, byte))
		return fd;
	err = root < 0 ? root : -errno;
	close_at(&fd);
	return err;
}

int tracefs_claim(const char *name)
{
	return name_lock(name, F_OFD_SETLKW, &(struct flock){ .l_type = F_RDLCK });
}

int tracefs_seize(const char *name)
{
	return name_lock(name, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
}

bool tracefs_is_claimed(const char *name)
{
	struct flock byte = { .l_type = F_WRLCK };
	AUTO_CLOSE int fd = name_lock(name, F_OFD_GETLK, &byte);

	return fd >= 0 && byte.l_type == F_RDLCK;
}

unsigned int kernel_long_bytes(void)
{
	struct utsname system;

	if (sizeof(long) == 8 || uname(&system))
		return sizeof(long);
	return strstr(system.machine, "64") || !strcmp(system.machine, "armv8l") ? 8 : 4;
}
