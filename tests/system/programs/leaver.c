// SPDX-License-Identifier: MIT
/*
 * Usage: leaver main|worker|child|vfork MILLISECONDS PROGRAM ARGUMENT
 * Has a block, two open spans and a thread that waits for a lock. After that time, the thread or
 * the child that is named runs PROGRAM with no environment, unless KEEP_ENVIRONMENT is set. A
 * process that survives this hangs for 300 ms, and ends with no exit().
 */
#include <pthread.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_SPAN(leaver, request);
WEFT_SPAN(leaver, job);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t began;
static char **args;
static void *volatile block;

static void program_run(void)
{
	execle(args[3], args[3], args[4], NULL,
	       getenv("KEEP_ENVIRONMENT") ? environ : (char *[]){ NULL });
}

static void __attribute__((noreturn)) leave(void)
{
	usleep((useconds_t)number(args[2]) * 1000);
	if (strcmp(args[1], "vfork") != 0) {
		program_run();
	} else if (!vfork()) { /* NOLINT(*vfork) */
		program_run(); /* NOLINT(*Vfork) */
		_exit(1);
	}
	usleep(300 * 1000);
	_exit(0);
}

static void *lock_await(void *unused)
{
	weft_scope(leaver, job);
	pthread_barrier_wait(&began);
	pthread_mutex_lock(&lock);
	return NULL;
}

static void *work(void *unused)
{
	leave();
}

int main(int argc, char **argv)
{
	pthread_t thread;

	CHECK(argc == 5);
	args = argv;
	if (!strcmp(args[1], "child")) {
		/* A watcher has the time to know the parent. */
		usleep(700 * 1000);
		if (fork())
			return wait(NULL) < 0;
	}
	weft_scope(leaver, request);
	block = malloc(4242);
	pthread_mutex_lock(&lock);
	pthread_barrier_init(&began, NULL, 2);
	CHECK(!pthread_create(&thread, NULL, lock_await, NULL));
	pthread_barrier_wait(&began);
	if (strcmp(args[1], "worker") != 0)
		leave();
	CHECK(!pthread_create(&thread, NULL, work, NULL));
	pause();
}
