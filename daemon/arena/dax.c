// SPDX-License-Identifier: MIT
#include "daemon/arena/dax.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include <uapi/arena.h>

#include "daemon/base/util.h"

/* Older C libraries lack these two. Their values are the same on x86 and ARM. */
#ifndef MAP_SYNC
#define MAP_SHARED_VALIDATE 0x03
#define MAP_SYNC 0x80000
#endif

/* On a small file system, the base leaves most of the room to the rings. */
#define BASE_ROOM_DIVISOR 4

static bool is_dax(int fd)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED_VALIDATE | MAP_SYNC, fd, 0);

	return page != MAP_FAILED && !munmap(page, 1);
}

int dax_commit(int fd, uint64_t offset, uint64_t size_bytes)
{
	size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), within = offset % page_bytes;
	size_t length = (size_t)size_bytes + within;
	uint8_t *pages;

	if (!is_dax(fd))
		return 0;
	/* With MAP_SYNC, each page would wait for a commit of its own. */
	pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		     (off_t)(offset - within));
	if (pages == MAP_FAILED)
		return -errno;
	/* An exchange, since a compiler may turn an atomic addition of 0 into a mere load. */
	for (size_t at = 0; at < length; at += page_bytes)
		__sync_bool_compare_and_swap((uint32_t *)(void *)(pages + at), 0, 0);
	munmap(pages, length);
	return fsync(fd) ? -errno : 0;
}

int dax_commit_base(int fd)
{
	struct statvfs fs;
	uint64_t size_bytes;
	int err;

	if (!is_dax(fd) || fstatvfs(fd, &fs))
		return 0;
	size_bytes = (uint64_t)fs.f_bavail * fs.f_frsize / BASE_ROOM_DIVISOR;
	size_bytes = MIN(MAX(size_bytes, WEFT_REGISTRY_OFFSET + WEFT_CHUNK_BYTES), WEFT_BASE_BYTES);
	err = -posix_fallocate(fd, 0, (off_t)size_bytes);
	return err ? err : dax_commit(fd, 0, size_bytes);
}
