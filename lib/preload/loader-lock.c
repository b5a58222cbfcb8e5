// SPDX-License-Identifier: MIT
/* Each helper has its own copy of this. */
#include "loader-lock.h"

#include <link.h>
#include <pthread.h>

#include "helper.h"

static uint32_t nr_uses;

void loader_use_begin(void)
{
	__atomic_add_fetch(&nr_uses, 1, __ATOMIC_SEQ_CST);
}

/* A child that was forked within a use has already forgotten it. */
void loader_use_end(void)
{
	uint32_t old = READ_ONCE(nr_uses);

	while (old && !compare_and_swap(&nr_uses, &old, old - 1))
		;
}

#ifdef __GLIBC__

static struct {
	struct __pthread_mutex_s *lock; /* NULL if it was not found */
	uint32_t generation; /* of the process of which the next two tell */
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

static void verdict_store(bool is_stuck, pid_t owner)
{
	WRITE_ONCE(loader.is_stuck, is_stuck);
	WRITE_ONCE(loader.owner, owner);
	/* Pairs with the acquire in loader_is_stuck(), which could take the parent's verdict. */
	store_release(&loader.generation, READ_ONCE(helper_generation));
}

/* A seccomp filter may forbid the question, and then the answer is the one that cannot hang. */
static bool is_own_thread(pid_t tid)
{
	int saved_errno = errno;
	bool is_own = !READ_ONCE(helper_is_confined) && !syscall(SYS_tgkill, getpid(), tid, 0);

	errno = saved_errno;
	return is_own;
}

bool loader_is_stuck(void)
{
	const struct __pthread_mutex_s *lock = READ_ONCE(loader.lock);
	bool is_held;
	pid_t owner;

	if (!lock)
		return false;
	/* A child of vfork() keeps its parent's generation, since it shares the lock. */
	helper_start();
	is_held = READ_ONCE(lock->__lock);
	owner = READ_ONCE(lock->__owner);
	/* Only fork() runs child_start(), and an earlier fork handler may come here first. */
	if (load_acquire(&loader.generation) != READ_ONCE(helper_generation))
		verdict_store(is_held && !is_own_thread(owner), owner);
	/* The owner may have let go and ended, or another copy may have freed the lock. */
	if (READ_ONCE(loader.is_stuck) &&
	    (!READ_ONCE(lock->__lock) || READ_ONCE(lock->__owner) != READ_ONCE(loader.owner)))
		WRITE_ONCE(loader.is_stuck, false);
	return READ_ONCE(loader.is_stuck);
}

/*
 * Untraced, the helper would not have had the lock, so the child gets it back. If the helper was
 * only waiting for the lock, that is harmless too, unless dlclose() has left the list half changed.
 */
static void child_start(void)
{
	if (nr_uses && _r_debug.r_state != RT_DELETE)
		*loader.lock = (struct __pthread_mutex_s){ .__kind = PTHREAD_MUTEX_RECURSIVE };
	nr_uses = 0;
	/* Even the thread that has forked cannot unlock it, since its id has changed. */
	verdict_store(loader.lock->__lock, loader.lock->__owner);
}

/* After helper_construct(), so that a child has its new generation when child_start() runs. */
static __attribute__((constructor(103))) void lock_find(void)
{
	verdict_store(false, 0);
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
