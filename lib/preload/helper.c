// SPDX-License-Identifier: MIT
/* Starts a helper, once in each process. */
#include "helper.h"

#include <pthread.h>
#include <sys/mman.h>

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

/* The linker puts these around the functions of HELPER_ON_START(). */
extern HIDDEN void (*const __start_weft_starts[])(void), (*const __stop_weft_starts[])(void);

/* It serves until there is a page that fork clears, and stays if the kernel gives none. */
static bool ready_in_place;
static pid_t started_pid;

bool helper_started, helper_is_confined, helper_has_vforked;
bool *helper_is_ready = &ready_in_place;
uint32_t helper_generation;

static void ready_move(void)
{
	bool *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return;
	madvise(page, 1, MADV_WIPEONFORK);
	*page = true;
	/* Pairs with the acquire in helper_start(), which could otherwise start a second time. */
	store_release(&helper_is_ready, page);
}

void helper_start_slowly(void)
{
	int saved_errno = errno;

	/* Until libc has set up the environment, there is no telling which instance to join. */
	if (!environ || exchange(load_acquire(&helper_is_ready), true))
		return;
	started_pid = getpid();
	add_relaxed(&helper_generation, 1);
	if (!exchange(&helper_started, true)) {
		ready_move();
		for (void (*const *start)(void) = __start_weft_starts; start != __stop_weft_starts;
		     start++)
			(*start)();
	}
	if (weft_process_announce)
		weft_process_announce();
	errno = saved_errno;
}

/* A sandbox or an emulator may ignore MADV_WIPEONFORK, and then only the pid tells a child. */
static void child_start(void)
{
	if (started_pid != getpid())
		WRITE_ONCE(*helper_is_ready, false);
	helper_start();
}

/* pthread_atfork() may allocate, so it cannot be part of an early start. */
static __attribute__((constructor(102))) void helper_construct(void)
{
	helper_start();
	pthread_atfork(NULL, NULL, child_start);
}
