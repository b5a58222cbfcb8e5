// SPDX-License-Identifier: MIT
/*
 * Usage: stacked WAY...
 *
 * Reaches one function in each of these ways, and computes and sleeps there. It prints a line for
 * each: the way, the thread's id, and the function's callers as libgcc's unwinder finds them.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#define APART __attribute__((noinline))
/* This keeps the call before it from being a tail call. */
#define STAY() __asm__ volatile("" ::: "memory")

#ifndef BUSY_NS
#define BUSY_NS 40000000
#endif

static const char *way;

static int offset_print(struct dl_phdr_info *binary, size_t size, void *arg)
{
	uintptr_t address = *(uintptr_t *)arg - binary->dlpi_addr, first = UINTPTR_MAX;
	bool is_within = false;

	for (int i = 0; i < binary->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &binary->dlpi_phdr[i];

		if (segment->p_type != PT_LOAD)
			continue;
		first = segment->p_vaddr < first ? segment->p_vaddr : first;
		is_within |= address - segment->p_vaddr < segment->p_memsz;
	}
	if (is_within)
		printf(" %#lx", (unsigned long)(address - first));
	return is_within;
}

static _Unwind_Reason_Code frame_print(struct _Unwind_Context *context, void *depth)
{
	int is_exact = 0;
	uintptr_t address = _Unwind_GetIPInfo(context, &is_exact);

	if (address && (*(int *)depth)++) {
		address -= !is_exact;
		dl_iterate_phdr(offset_print, &address);
	}
	return _URC_NO_REASON;
}

static long long thread_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static APART void arrive(void)
{
	long long end_ns = thread_ns() + BUSY_NS;
	struct timespec now;

	printf("%s %ld", way, syscall(SYS_gettid));
	_Unwind_Backtrace(frame_print, &(int){ 0 });
	printf("\n");
	fflush(stdout);
	while (thread_ns() < end_ns) {
		for (int i = 0; i < 2000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	}
	if (!strcmp(way, "held"))
		getchar();
	else
		usleep(20000);
	STAY();
}

static APART void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		arrive();
	STAY();
}

static APART void occupy(size_t frame_bytes)
{
	char *room = __builtin_alloca(frame_bytes);

	memset(room, 1, frame_bytes);
	__asm__ volatile("" ::"r"(room) : "memory");
	arrive();
	STAY();
}

static int compare(const void *a, const void *b)
{
	arrive();
	return *(const int *)a - *(const int *)b;
}

static void handle(int number)
{
	arrive();
	STAY();
}

static void *thread_run(void *unused)
{
	arrive();
	return unused;
}

static APART void take_way(void)
{
	pthread_t thread;

	if (!strcmp(way, "library")) {
		qsort((int[]){ 2, 1 }, 2, sizeof(int), compare);
	} else if (!strcmp(way, "recursion")) {
		descend(100);
	} else if (!strcmp(way, "large")) {
		occupy(24000);
	} else if (!strcmp(way, "held")) {
		occupy(300000);
	} else if (!strcmp(way, "signal")) {
		signal(SIGUSR1, handle);
		raise(SIGUSR1);
	} else if (!strcmp(way, "thread")) {
		pthread_create(&thread, NULL, thread_run, NULL);
		pthread_join(thread, NULL);
	} else if (!strcmp(way, "child") && fork()) {
		wait(NULL);
	} else {
		arrive();
		if (!strcmp(way, "child"))
			_exit(0);
	}
	STAY();
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		way = argv[i];
		take_way();
	}
	return 0;
}
