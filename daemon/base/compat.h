/* SPDX-License-Identifier: MIT */
/* What the daemon and the command use, and musl or glibc 2.17 lacks. */
#ifndef WEFTD_BASE_COMPAT_H
#define WEFTD_BASE_COMPAT_H

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                   \
	({                                                         \
		long result_;                                      \
		while ((result_ = (call)) == -1 && errno == EINTR) \
			;                                          \
		result_;                                           \
	})
#endif

#ifndef F_OFD_SETLK
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#define F_OFD_SETLKW 38
#endif

#ifndef CLONE_NEWCGROUP
#define CLONE_NEWCGROUP 0x02000000
#endif

/* A process group of its own keeps a child from the terminal's signals too. */
#ifndef POSIX_SPAWN_SETSID
#define POSIX_SPAWN_SETSID POSIX_SPAWN_SETPGROUP
#endif

#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 26
#include <linux/random.h>
#include <sys/syscall.h>

#define getrandom(bytes, size_bytes, flags) syscall(__NR_getrandom, bytes, size_bytes, flags)

static inline void *reallocarray(void *old, size_t count, size_t size_bytes)
{
	return __builtin_mul_overflow(count, size_bytes, &size_bytes) ? NULL :
									realloc(old, size_bytes);
}
#else
#include <sys/random.h>
#endif

#endif
