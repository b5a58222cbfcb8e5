// SPDX-License-Identifier: MIT
#include "daemon/base/tracefs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <stdarg.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include "daemon/base/kernel-limits.h"
#include "daemon/base/module.h"

#define TRACEFS_PATH "/sys/kernel/tracing"

int kernel_fs_mount(const char *type)
{
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
	int fd;

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -errno;
	fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	return fd < 0 ? -errno : fd;
}

int tracefs_root(void)
{
	static int fd = -1;
	struct statfs fs;

	if (fd >= 0)
		return fd;
	if (statfs(TRACEFS_PATH, &fs) || fs.f_type != TRACEFS_MAGIC)
		return fd = kernel_fs_mount("tracefs");
	fd = open(TRACEFS_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int lockdown_refuse(struct error *error)
{
	if (module_probes())
		return fail_as(
			error, "no-kernel",
			LOCKDOWN_CAUSE
			", which leaves only the module's own probes on the scheduler, system calls, interrupts and packets.\n" LOCKDOWN_CURE);
	return fail_as(
		error, "no-kernel",
		LOCKDOWN_CAUSE
		", which closes tracefs.\n" LOCKDOWN_CURE
		" Or load a signed weft.ko, which still records the scheduler, system calls, interrupts and packets; see " SIGNING_PAGE
		".");
}

int tracefs_refuse(int err, struct error *error)
{
	if (kernel_lacks_tracing())
		return fail_as(
			error, "no-kernel",
			"this kernel was built without CONFIG_TRACING, so it has no events to record.\nBuild it with CONFIG_FTRACE and CONFIG_ENABLE_DEFAULT_TRACERS, which select that option.");
	/* With the module, what a user lacks first is root's rights. */
	if (lockdown_level() == LOCKDOWN_CONFIDENTIALITY && !(geteuid() && module_probes()))
		return lockdown_refuse(error);
	if ((err == -EACCES || err == -EPERM) && geteuid())
		return fail_as(
			error, "no-kernel",
			"only root may record kernel events.\nUse sudo, or join the group \"tracing\" and start weftd as root.");
	if (err == -EACCES || err == -EPERM || err == -EROFS)
		return fail_as(
			error, "no-kernel",
			"kernel events need the weft module or tracefs, and this process is denied tracefs: %s.\nRun it outside any container, or give that a writable " TRACEFS_PATH
			".",
			strerror(-err));
	return fail_as(
		error, "no-kernel",
		"most kernel events need tracefs, which does not work: %s.\nMount it at " TRACEFS_PATH
		", and see what dmesg says of tracing.",
		strerror(-err));
}

int tracefs_probes_check(bool user, struct error *error)
{
	if (!faccessat(tracefs_root(), user ? "uprobe_events" : "kprobe_events", F_OK, 0) ||
	    errno != ENOENT)
		return 0;
	return fail_as(
		error, "no-kernel",
		"this kernel was built without %s, so it cannot plant a probe in %s.\nBuild it with that option, which needs CONFIG_FTRACE and %s.",
		user ? "CONFIG_UPROBE_EVENTS" : "CONFIG_KPROBE_EVENTS",
		user ? "a program" : "its own code",
		user ? "CONFIG_PERF_EVENTS" : "CONFIG_KPROBES");
}

char *kernel_file_read(int folder_fd, const char *path_format, ...)
{
	size_t done = 0, capacity = 0;
	char path[PATH_MAX], *text = NULL;
	AUTO_CLOSE int fd = -1;
	ssize_t got = 1;
	va_list args;

	va_start(args, path_format);
	vsnprintf(path, sizeof(path), path_format, args);
	va_end(args);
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

int kernel_file_write(int folder_fd, const char *path, const char *format, ...)
{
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

unsigned int kernel_long_bytes(void)
{
	struct utsname system;

	if (sizeof(long) == 8 || uname(&system))
		return sizeof(long);
	return strstr(system.machine, "64") || !strcmp(system.machine, "armv8l") ? 8 : 4;
}
