// SPDX-License-Identifier: MIT
/*
 * A library to preload, which shows what a program does to its files and spoils its syncs. It is
 * steered by the files in the folder $WEFT_TEST_DISK:
 *
 *   log    gets the line "CALL THREAD FSUID CAPABILITIES PATH [PATH]" for each call, if it exists
 *   hang   while it exists, fsync() waits
 *   fail   fsync() fails with EIO on the paths that match the glob in it
 *   skip   fsync() does nothing
 *   hold   while it has a glob that matches "CALL PATH", pwrite() waits with half of its bytes
 *          written, and unlinkat() waits before it acts. Each logs "held" first.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int control_open(const char *name, int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("WEFT_TEST_DISK"), name);
	return open(path, flags | O_CLOEXEC);
}

static bool is_set(const char *name)
{
	int fd = control_open(name, O_RDONLY);

	return fd >= 0 && !close(fd);
}

#define PATH_OF(fd, name) path_of((char[PATH_MAX]){ 0 }, fd, name)

static const char *path_of(char path[PATH_MAX], int fd, const char *name)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, PATH_MAX - NAME_MAX - 2) > 0 && name)
		snprintf(strchr(path, '\0'), NAME_MAX + 2, "/%s", name);
	return path;
}

static void call_log(const char *call, const char *path, const char *second_path)
{
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	int fd = control_open("log", O_WRONLY | O_APPEND);
	char thread[16] = "", line[3 * PATH_MAX];
	int length;

	if (fd < 0)
		return;
	prctl(PR_GET_NAME, thread);
	syscall(SYS_capget, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 },
		sets);
	length = snprintf(line, sizeof(line), "%s %s %d %x %s %s\n", call, thread,
			  setfsuid((uid_t)-1), sets[0].effective | sets[1].effective, path,
			  second_path);
	if (write(fd, line, (size_t)length) != length)
		abort();
	close(fd);
}

static bool control_matches(const char *name, const char *text)
{
	int fd = control_open(name, O_RDONLY);
	char glob[PATH_MAX] = "";
	bool matches;

	if (fd < 0)
		return false;
	matches = read(fd, glob, sizeof(glob) - 1) > 0 && !fnmatch(strtok(glob, "\n"), text, 0);
	close(fd);
	return matches;
}

static bool is_held(const char *call, const char *path)
{
	char text[PATH_MAX + 16];

	snprintf(text, sizeof(text), "%s %s", call, path);
	return control_matches("hold", text);
}

static void hold_await(const char *call, const char *path)
{
	if (is_held(call, path))
		call_log("held", path, "");
	while (is_held(call, path))
		usleep(2000);
}

int fsync(int fd)
{
	const char *path = PATH_OF(fd, NULL);

	if (is_set("hang"))
		call_log("hang", path, "");
	while (is_set("hang"))
		usleep(2000);
	if (control_matches("fail", path)) {
		errno = EIO;
		return -1;
	}
	call_log("fsync", path, "");
	return is_set("skip") ? 0 : (int)syscall(SYS_fsync, fd);
}

ssize_t pwrite(int fd, const void *bytes, size_t size_bytes, off_t offset)
{
	const char *path = PATH_OF(fd, NULL);
	bool holds = size_bytes > 1 && is_held("pwrite", path);
	ssize_t result;

	call_log("pwrite", path, "");
	if (lseek(fd, offset, SEEK_SET) < 0)
		return -1;
	result = write(fd, bytes, holds ? size_bytes / 2 : size_bytes);
	if (holds)
		hold_await("pwrite", path);
	return result;
}

int unlinkat(int fd, const char *name, int flags)
{
	const char *path = PATH_OF(fd, name);
	int result;

	hold_await("unlinkat", path);
	result = (int)syscall(SYS_unlinkat, fd, name, flags);
	if (!result)
		call_log("unlinkat", path, "");
	return result;
}

int mkdirat(int fd, const char *name, mode_t mode)
{
	call_log("mkdirat", PATH_OF(fd, name), "");
	return (int)syscall(SYS_mkdirat, fd, name, mode);
}

int renameat(int from_fd, const char *from, int to_fd, const char *to)
{
	int result = (int)syscall(SYS_renameat2, from_fd, from, to_fd, to, 0);

	if (!result)
		call_log("renameat", PATH_OF(from_fd, from), PATH_OF(to_fd, to));
	return result;
}
