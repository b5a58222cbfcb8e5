// SPDX-License-Identifier: MIT
/*
 * When an arena is truncated, the daemon's SIGBUS handler maps zeroes over the missing page. The
 * kernel does that in one step, but ThreadSanitizer takes it for a plain write that races with
 * every reader. No other mapping of the daemon is MAP_FIXED, so only that one is hidden.
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

__typeof__(mmap64) __real_mmap64, __wrap_mmap64;

void *__wrap_mmap64(void *address, size_t size_bytes, int rights, int flags, int fd, off64_t offset)
{
	if (flags & MAP_FIXED)
		return (void *)syscall(SYS_mmap, address, size_bytes, rights, flags, fd, offset);
	return __real_mmap64(address, size_bytes, rights, flags, fd, offset);
}
