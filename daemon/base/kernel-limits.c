// SPDX-License-Identifier: MIT
#include "daemon/base/kernel-limits.h"

#include <fcntl.h>
#include <string.h>

#include "daemon/base/tracefs.h"

static enum lockdown level_seen;

const char *lockdown_name(enum lockdown level)
{
	return level == LOCKDOWN_CONFIDENTIALITY ? "confidentiality" :
	       level == LOCKDOWN_INTEGRITY	 ? "integrity" :
						   "none";
}

/* Returns the highest level whose name follows @mark in @text. @text may be NULL. */
static enum lockdown level_find(const char *text, const char *mark)
{
	enum lockdown level = text ? LOCKDOWN_CONFIDENTIALITY : LOCKDOWN_NONE;

	for (; level != LOCKDOWN_NONE; level--) {
		AUTO_FREE char *wanted = format_text("%s%s", mark, lockdown_name(level));

		if (strstr(text, wanted))
			break;
	}
	return level;
}

static enum lockdown level_read(void)
{
	AUTO_FREE char *text = kernel_file_read(AT_FDCWD, "/sys/kernel/security/lockdown");
	AUTO_CLOSE int folder_fd = text ? -1 : kernel_fs_mount("securityfs");

	if (folder_fd >= 0)
		text = kernel_file_read(folder_fd, "lockdown");
	if (text || folder_fd >= 0)
		return level_find(text, "[");
	/* A process that may not mount securityfs can still see what the kernel was booted with. */
	text = kernel_file_read(AT_FDCWD, "/proc/cmdline");
	return level_find(text, "lockdown=");
}

enum lockdown lockdown_level(void)
{
	enum lockdown level = level_read();

	if (level > lockdown_level_seen())
		WRITE_ONCE(level_seen, level);
	return lockdown_level_seen();
}

enum lockdown lockdown_level_seen(void)
{
	return READ_ONCE(level_seen);
}

const char *kernel_signature_demand(void)
{
	AUTO_FREE char *enforced =
		kernel_file_read(AT_FDCWD, "/sys/module/module/parameters/sig_enforce");
	enum lockdown level = lockdown_level();

	if (level != LOCKDOWN_NONE)
		return level == LOCKDOWN_INTEGRITY ? "lockdown (integrity)" :
						     "lockdown (confidentiality)";
	return enforced && *enforced == 'Y' ? "module.sig_enforce" : NULL;
}

/* tracefs is built exactly when CONFIG_TRACING is set, and is registered even in lockdown. */
bool kernel_lacks_tracing(void)
{
	AUTO_FREE char *types = kernel_file_read(AT_FDCWD, "/proc/filesystems");

	return types && !strstr(types, "\ttracefs\n");
}

/* @witness is a file that always exists, unless /proc or /sys is missing. */
static bool is_absent(const char *path, const char *witness)
{
	return access(path, F_OK) && errno == ENOENT && !access(witness, F_OK);
}

/* A sandbox also answers perf_event_open() with ENOSYS, but does not hide this file. */
bool kernel_lacks_perf_events(void)
{
	return is_absent("/proc/sys/kernel/perf_event_paranoid", "/proc/self");
}

bool kernel_lacks_cpu_hotplug(void)
{
	return is_absent("/sys/devices/system/cpu/hotplug", "/sys/devices/system/cpu/online");
}
