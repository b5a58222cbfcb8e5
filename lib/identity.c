// SPDX-License-Identifier: MIT
#include "identity.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "lib/shared/namespace.h"
#include "lineage.h"
#include "rseq.h"
#include "stack.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

struct weft_process weft_process;

/* No process has this epoch, not even a child that has yet to take one. */
__thread struct weft_thread weft_thread WEFT_TLS_MODEL = { .epoch = UINT32_MAX };

/* Each child of fork() does this, since one with no events may yet have children with some. */
static NOINLINE void lineage_extend(void)
{
	uint32_t pid = (uint32_t)syscall(SYS_getpid);

	WRITE_ONCE(weft_process.pid, (int32_t)pid);
	WRITE_ONCE(weft_lineage[add_relaxed(&weft_process.last_epoch, 1) % WEFT_LINEAGE_KEYS],
		   weft_family_key(pid, READ_ONCE(weft_process.pid_namespace)));
}

/* Threads that race here store the same values. */
static uint32_t process_refresh(void)
{
	uint32_t epoch, winner = 0;

	WRITE_ONCE(weft_process.pid_namespace, weft_namespace_id("/proc/self/ns/pid"));
	weft_read_time_offset(&weft_process.time_offset_ns);
	lineage_extend();

	/* Pairs with the acquire in weft_identity_refresh(), which could take the parent's pid. */
	epoch = READ_ONCE(weft_process.last_epoch);
	return compare_and_swap(&weft_process.unforked->epoch, &winner, epoch) ? epoch : winner;
}

void weft_identity_refresh(void)
{
	uint32_t epoch = load_acquire(&weft_process.unforked->epoch);

	/* A child of vfork() goes by its parent's ids, and comes here for each event. */
	if (weft_thread.epoch == WEFT_EPOCH_LENT && epoch &&
	    weft_thread.ids.pid == READ_ONCE(weft_process.pid) &&
	    weft_thread.ids.tid != syscall(SYS_gettid)) {
		weft_rseq_set_aside();
		return;
	}
	if (!epoch)
		epoch = process_refresh();
	/* Or a signal handler could take a forked child with half of its new ids for one. */
	exchange(&weft_thread.epoch, UINT32_MAX);
	weft_thread.ids.pid = READ_ONCE(weft_process.pid);
	weft_thread.ids.tid = (int32_t)syscall(SYS_gettid);
	weft_thread.spare = (uint32_t)weft_thread.ids.tid;
	weft_thread.untracked[0] = weft_thread.untracked[1] = weft_thread.known_groups = 0;
	prctl(PR_GET_NAME, weft_thread.procname);
	weft_rseq_adopt();
	/*
	 * Last, so that a signal handler that fires a probe before this does it all again. It fails
	 * if another thread has renamed this one meanwhile, and the next event then comes here too.
	 */
	compare_and_swap(&weft_thread.epoch, &(uint32_t){ UINT32_MAX }, epoch);
}

static void wipe_in_child(void)
{
	memset(weft_process.unforked, 0, sizeof(*weft_process.unforked));
	lineage_extend();
}

bool weft_identity_init(void)
{
	size_t size_bytes = sizeof(*weft_process.unforked);
	void *page =
		mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return false;
	weft_process.unforked = page;
	/* A sandbox or an emulator may refuse; libc's own fork() can still tell us. */
	if (pthread_atfork(NULL, NULL,
			   madvise(page, size_bytes, MADV_WIPEONFORK) ? wipe_in_child :
									lineage_extend))
		return false;

	weft_rseq_init();
	weft_stack_init();
	process_refresh();
	return true;
}
