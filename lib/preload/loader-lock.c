// SPDX-License-Identifier: MIT
/* Each helper has its own copy of this. */
#include "loader-lock.h"

#include <link.h>
#include <pthread.h>

static uint32_t nr_uses;

void loader_use_begin(void)
{
	__atomic_add_fetch(&nr_uses, 1, __ATOMIC_SEQ_CST);
}

void loader_use_end(void)
{
	__atomic_sub_fetch(&nr_uses, 1, __ATOMIC_SEQ_CST);
}

#ifdef __GLIBC__

static struct {
	struct __pthread_mutex_s *lock; /* NULL if it was not found */
	pid_t judged_pid; /* the process of which the next two tell */
	pid_t owner;
	bool is_stuck;
} loader;

static int count_read(struct dl_phdr_info *info, size_t info_bytes, void *lock)
{
	return (int)READ_ONCE(((struct __pthread_mutex_s *)lock)->__count);
}

/*
 * The lock has no public name. It is the recursive mutex among the loader's data which this thread
 * has, and whose count rises in a nested call.
 */
static int lock_seek(struct dl_phdr_info *info, size_t info_bytes, void *unused)
{
	if (info->dlpi_addr != _r_debug.r_ldbase || !*info->dlpi_name)
		return 0;
	for (const ElfW(Phdr) *segment = info->dlpi_phdr;
	     segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		uintptr_t at = info->dlpi_addr + segment->p_vaddr, end = at + segment->p_filesz;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		for (at = ALIGN_UP(at, sizeof(long)); at + sizeof(*loader.lock) <= end;
		     at += sizeof(long)) {
			struct __pthread_mutex_s *lock = (void *)at;
			int count = (int)lock->__count;

			if (lock->__kind == PTHREAD_MUTEX_RECURSIVE &&
			    lock->__owner == syscall(SYS_gettid) &&
			    dl_iterate_phdr(count_read, lock) == count + 1)
				WRITE_ONCE(loader.lock, lock);
		}
	}
	return 0;
}

bool loader_is_stuck(void)
{
	const struct __pthread_mutex_s *lock = READ_ONCE(loader.lock);
	int saved_errno;
	pid_t pid, owner;

	if (!lock || !READ_ONCE(lock->__lock))
		return false;
	pid = getpid();
	owner = READ_ONCE(lock->__owner);
	/* Only fork() runs child_start(), and an earlier fork handler may come here first. */
	if (load_acquire(&loader.judged_pid) != pid) {
		saved_errno = errno;
		WRITE_ONCE(loader.is_stuck, syscall(SYS_tgkill, pid, owner, 0) != 0);
		WRITE_ONCE(loader.owner, owner);
		/* Pairs with the acquire above, which could otherwise take the parent's verdict. */
		store_release(&loader.judged_pid, pid);
		errno = saved_errno;
	}
	/* The owner may have let go and ended, or another copy may have freed the lock. */
	if (READ_ONCE(lock->__owner) != READ_ONCE(loader.owner))
		WRITE_ONCE(loader.is_stuck, false);
	return READ_ONCE(loader.is_stuck);
}

/*
 * Untraced, the helper would not have had the lock, so the child gets it back. If the helper was
 * only waiting for the lock, that is harmless too, unless dlclose() has left the list half changed.
 */
static void child_start(void)
{
	loader.judged_pid = 0;
	loader.is_stuck = loader_is_stuck();
	if (loader.is_stuck && nr_uses && _r_debug.r_state != RT_DELETE) {
		*loader.lock = (struct __pthread_mutex_s){ .__kind = PTHREAD_MUTEX_RECURSIVE };
		loader.is_stuck = false;
	}
	nr_uses = 0;
	loader.judged_pid = getpid();
}

static __attribute__((constructor(101))) void lock_find(void)
{
	loader.judged_pid = getpid();
	dl_iterate_phdr(lock_seek, NULL);
	if (loader.lock)
		pthread_atfork(NULL, NULL, child_start);
}

#else

bool loader_is_stuck(void)
{
	return false;
}

#endif
