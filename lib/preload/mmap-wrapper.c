// SPDX-License-Identifier: MIT
/*
 * Part of the lock helper, which must hear when the memory of a shared lock goes. It hears of an
 * unmapping before the call, since another thread may have a new lock there as soon as it is done.
 */
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "definitions.h"
#include "helper.h"
#include "shared-locks.h"

/* The type of mmap()'s offset, in a program that has not asked for large files. */
#ifdef __GLIBC__
typedef __off_t plain_offset;
#else
typedef off_t plain_offset;
#endif

/* The headers would give mmap() the name of mmap64(). */
WEFT_API void *plain_mmap(void *start, size_t size_bytes, int protection, int flags, int fd,
			  plain_offset offset) __asm__("mmap");

enum function {
	NEXT_plain_mmap,
	NEXT_mmap64,
	NEXT_munmap,
	NEXT_mremap,
	NEXT_shmat,
	NEXT_shmdt,
	NR_FUNCTIONS
};

static void *next[NR_FUNCTIONS];

/* Not by dlsym(), which may allocate, while the caller may be the allocator. */
static NOINLINE __attribute__((constructor)) void next_find(void)
{
	static const char *const names[] = {
		"mmap", "mmap64", "munmap", "mremap", "shmat", "shmdt"
	};
	struct definition found[NR_FUNCTIONS] = { 0 };

	definitions_find(names, NR_FUNCTIONS, found);
	for (size_t i = 0; i < NR_FUNCTIONS; i++)
		WRITE_ONCE(next[i], found[i].function);
}

static void *next_get(enum function function)
{
	if (unlikely(!READ_ONCE(next[function])))
		next_find();
	return READ_ONCE(next[function]);
}

#define NEXT(name) ((__typeof__(name) *)next_get(NEXT_##name))

/* The earlier memory may have gone unseen: by a raw system call, or by fork() and MADV_DONTFORK. */
static void *mapped(void *start, size_t size_bytes)
{
	if (start != MAP_FAILED)
		shared_locks_forget(start, size_bytes);
	return start;
}

void *plain_mmap(void *start, size_t size_bytes, int protection, int flags, int fd,
		 plain_offset offset)
{
	return mapped(NEXT(plain_mmap)(start, size_bytes, protection, flags, fd, offset),
		      size_bytes);
}

#ifdef __GLIBC__
WEFT_API void *mmap64(void *start, size_t size_bytes, int protection, int flags, int fd,
		      off64_t offset)
{
	return mapped(NEXT(mmap64)(start, size_bytes, protection, flags, fd, offset), size_bytes);
}
#endif

WEFT_API int munmap(void *start, size_t size_bytes)
{
	shared_locks_forget(start, size_bytes);
	return NEXT(munmap)(start, size_bytes);
}

WEFT_API void *mremap(void *old, size_t old_bytes, size_t size_bytes, int flags, ...)
{
	va_list arguments;
	void *wanted;

	va_start(arguments, flags);
	wanted = flags & ~MREMAP_MAYMOVE ? va_arg(arguments, void *) : NULL;
	va_end(arguments);
	shared_locks_forget(old, old_bytes);
	return mapped(NEXT(mremap)(old, old_bytes, size_bytes, flags, wanted), size_bytes);
}

WEFT_API void *shmat(int id, const void *wanted, int flags)
{
	void *start = NEXT(shmat)(id, wanted, flags);
	int saved_errno = errno;
	struct shmid_ds segment;

	if (start != MAP_FAILED && flags & SHM_REMAP && !shmctl(id, IPC_STAT, &segment))
		mapped(start, segment.shm_segsz);
	errno = saved_errno;
	return start;
}

WEFT_API int shmdt(const void *start)
{
	shared_locks_forget_segment(start);
	return NEXT(shmdt)(start);
}
