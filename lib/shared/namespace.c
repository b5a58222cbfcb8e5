// SPDX-License-Identifier: MIT
#include "lib/shared/namespace.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/shared/sys.h"

uint32_t weft_namespace_id(const char *path)
{
	struct stat st;

	return stat(path, &st) ? 0 : (uint32_t)st.st_ino;
}

void weft_namespaces_read(const char *task, struct weft_context_namespaces *namespaces)
{
	static const char names[][8] = {
		"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"
	};
	char path[48], *end = stpcpy(stpcpy(path, task), "/ns/");
	uint32_t ids[ARRAY_SIZE(names)];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		memcpy(end, names[i], sizeof(names[i]));
		ids[i] = weft_namespace_id(path);
	}
	memcpy(namespaces, ids, sizeof(*namespaces));
}

void weft_read_time_offset(int64_t *offset_ns)
{
	static const char name[] = "monotonic";
	char text[128] = { 0 };
	long long seconds;
	char *rest;
	long fd;

	/* libc's open(), read() and close() are cancellation points, which a probe must not be. */
	fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);

	if (strncmp(text, name, strlen(name)) != 0)
		return;
	seconds = strtoll(text + strlen(name), &rest, 10);
	*offset_ns = seconds * (int64_t)NS_PER_S + strtoll(rest, NULL, 10);
}
