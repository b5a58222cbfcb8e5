// SPDX-License-Identifier: MIT
/*
 * Usage: hanger END MILLISECONDS
 * Hangs in a span on each of two threads. After that time it writes its ids and times to the file
 * "hung", as JSON, and ends in the way that END names.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_SPAN(hanger, request);
WEFT_SPAN(hanger, job);
WEFT_EVENT(hanger, step_begin, (u32, n));
WEFT_EVENT(hanger, step_end, (u32, n));

static pthread_barrier_t began;
static long worker_tid;

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *work(void *unused)
{
	weft_scope(hanger, job);
	/* No event has this name. */
	prctl(PR_SET_NAME, "a) b\nc");
	worker_tid = syscall(SYS_gettid);
	pthread_barrier_wait(&began);
	pause();
	return NULL;
}

static void hang(char **args)
{
	long long began_ns = now_ns();
	pthread_t worker;
	struct stat st;
	FILE *file;

	/* A test that has failed leaves nothing behind. */
	alarm(120);
	pthread_barrier_init(&began, NULL, 2);
	CHECK(!pthread_create(&worker, NULL, work, NULL));
	pthread_barrier_wait(&began);
	usleep((useconds_t)number(*args) * 1000);
	CHECK(!stat("/proc/self/ns/pid", &st) && (file = fopen(".hung", "w")));
	fprintf(file,
		"{ \"pid\": %d, \"worker\": %ld, \"pid_ns\": %llu, \"began\": %lld, \"ended\": %lld }\n",
		getpid(), worker_tid, (unsigned long long)st.st_ino, began_ns, now_ns());
	CHECK(!fclose(file) && !rename(".hung", "hung"));
}

static void end_exit(char **args)
{
	weft_scope(hanger, request);
	hang(args);
	_exit(0);
}

static void end_crash(char **args)
{
	weft_scope(hanger, request);
	hang(args);
	prctl(PR_SET_DUMPABLE, 0);
	raise(SIGSEGV);
}

static void end_never(char **args)
{
	weft_scope(hanger, request);
	hang(args);
	pause();
}

static void end_rename(char **args)
{
	weft_scope(hanger, request);
	hang(args);
	prctl(PR_SET_NAME, "last words");
	_exit(0);
}

static void end_exec(char **args)
{
	weft_scope(hanger, request);
	hang(args);
	execlp("sleep", "sleep", "1", NULL);
}

/* Forks once a watcher has had the time to know the parent, which then ends or waits. */
static void fork_and_hang(char **args, bool waits)
{
	usleep(700 * 1000);
	if (!fork())
		end_exit(args);
	if (waits)
		wait(NULL);
}

static void end_child(char **args)
{
	fork_and_hang(args, true);
}

static void end_orphan(char **args)
{
	fork_and_hang(args, false);
}

/* Fires that many pairs with no identity. Each makes a file, and lasts until a SIGUSR1. */
static void steps(char **args)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	alarm(120);
	for (uint32_t n = 0; n < number(*args); n++) {
		char name[32];

		weft_trace(hanger, step_begin, n);
		snprintf(name, sizeof(name), "step-%u", n);
		CHECK(!mknod(name, S_IFREG | 0666, 0));
		sigwaitinfo(&set, NULL);
		weft_trace(hanger, step_end, n);
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "exit", end_exit, 1 },     { "crash", end_crash, 1 },	  { "never", end_never, 1 },
		{ "rename", end_rename, 1 }, { "exec", end_exec, 1 },	  { "steps", steps, 1 },
		{ "child", end_child, 1 },   { "orphan", end_orphan, 1 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
