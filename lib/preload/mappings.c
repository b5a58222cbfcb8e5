// SPDX-License-Identifier: MIT
#include "mappings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Enough for the numbers of a line of /proc/PID/maps, and the start of its path. */
#define LINE_BYTES 160
#define READ_BYTES 1024

/* A line is "START-END rw-s OFFSET MAJOR:MINOR INODE PATH". Returns whether it has @address. */
static bool line_parse(char *at, uintptr_t address, struct mapping *mapping)
{
	uintptr_t start = strtoul(at, &at, 16), end = strtoul(at + 1, &at, 16);
	struct mapping_place *place = &mapping->place;
	struct stat namespace = { 0 };
	unsigned int major, minor;

	if (address < start || address >= end)
		return false;
	*mapping = (struct mapping){ .start = start, .end = end };
	if (at[strlen(" rw-")] != 's')
		return true;
	place->offset = strtoull(at + strlen(" rw-s"), &at, 16);
	major = (unsigned int)strtoul(at, &at, 16);
	minor = (unsigned int)strtoul(at + 1, &at, 16);
	place->device = makedev(major, minor);
	place->inode = strtoull(at, &at, 10);
	if (!major && !strncmp(at + strspn(at, " "), "/SYSV", strlen("/SYSV"))) {
		stat("/proc/thread-self/ns/ipc", &namespace);
		place->device = MAPPING_SYSTEM_V | namespace.st_ino;
		place->inode++;
	}
	return true;
}

static bool lines_search(long fd, uintptr_t address, struct mapping *mapping)
{
	char text[READ_BYTES], line[LINE_BYTES];
	size_t length = 0;
	long count;

	while ((count = syscall(SYS_read, fd, text, sizeof(text))) > 0) {
		for (long i = 0; i < count; i++) {
			if (text[i] != '\n') {
				line[length] = text[i];
				length += length < sizeof(line) - 1;
				continue;
			}
			line[length] = '\0';
			length = 0;
			if (line_parse(line, address, mapping))
				return true;
		}
	}
	return false;
}

/* libc's open() and read() are cancellation points, and taking a lock is not. */
bool mapping_find(uintptr_t address, struct mapping *mapping)
{
	int saved_errno = errno;
	/* The process's own file is empty once its first thread has ended. */
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	bool found;

	if (fd >= 0) {
		found = lines_search(fd, address, mapping);
		syscall(SYS_close, fd);
	} else {
		found = errno != EMFILE && errno != ENFILE && errno != ENOMEM;
		*mapping = (struct mapping){ .end = found ? UINTPTR_MAX : 0 };
	}
	errno = saved_errno;
	return found;
}
