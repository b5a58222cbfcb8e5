// SPDX-License-Identifier: MIT
/*
 * Usage: steps ROUND
 *
 * Each of four threads fires an event and makes a system call, in turn, until the machine stops.
 * Both tell the round, the thread and the step. The threads also count their steps in a page that
 * kills.py finds in the guest's memory, so the truth owes nothing to Weft.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <weft/weft.h>

#define NR_THREADS 4

WEFT_EVENT(box, step, (u32, round), (u32, thread), (u32, n), (string, text));

static struct truth {
	char mark[32];
	/* Twice the steps that are done, plus one between the event and the call. */
	volatile uint32_t halves[NR_THREADS];
} * truth;

static uint32_t round_number;

static void interrupt(int signal)
{
}

static void *walk(void *arg)
{
	static const char dots[] = "........................................";
	uint32_t thread = (uint32_t)(uintptr_t)arg;
	char text[80];
	cpu_set_t cpus;

	for (uint32_t n = 0;; n++) {
		/* Half of the threads keep moving between the CPUs. */
		if (thread % 2 && n % 64 == 0) {
			CPU_ZERO(&cpus);
			CPU_SET(n / 64 % 2, &cpus);
			sched_setaffinity(0, sizeof(cpus), &cpus);
		}
		snprintf(text, sizeof(text), "<%u %u %u%.*s>", round_number, thread, n,
			 (int)(n % sizeof(dots)), dots);
		weft_trace(box, step, round_number, thread, n, text);
		truth->halves[thread]++;
		syscall(SYS_dup3, 1000000 + round_number, 2000000 + thread, n);
		truth->halves[thread]++;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 2)
		return 2;
	round_number = (uint32_t)strtoul(argv[1], NULL, 10);
	truth = mmap(NULL, sizeof(*truth), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
	if (truth == MAP_FAILED)
		return 1;
	snprintf(truth->mark, sizeof(truth->mark), "truth of round %u;", round_number);

	/* Signals restart the sequences that write events. */
	signal(SIGALRM, interrupt);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL);
	for (uintptr_t i = 1; i < NR_THREADS; i++) {
		if (pthread_create(&thread, NULL, walk, (void *)i))
			return 1;
	}
	walk(NULL);
}
