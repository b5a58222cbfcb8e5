// SPDX-License-Identifier: MIT
/*
 * A real-time program. It fails if a probe of its loop takes a page fault or makes a system call.
 */
#include <asm/unistd.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "sequence.h"

#define STACK_BYTES (256 * 1024UL)

static uint64_t nr_events;

#define ALLOW(call)                                      \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* From here on, a call that is not the test's own kills the process. */
static void calls_forbid(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(__NR_getrusage),
		ALLOW(__NR_write),
		ALLOW(__NR_exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_SIZE(steps), steps }));
}

static long faults(void)
{
	struct rusage used;

	CHECK(!getrusage(RUSAGE_THREAD, &used));
	return used.ru_minflt + used.ru_majflt;
}

static __attribute__((noinline)) void stack_touch(void)
{
	volatile char stack[STACK_BYTES / 4];

	for (size_t i = 0; i < sizeof(stack); i += 1024)
		stack[i] = 0;
}

static __attribute__((noreturn)) void loop(bool sandboxed)
{
	long nr_faults;

	sequence_list(getpid(), gettid(), nr_events, nr_events);
	fflush(stdout);
	stack_touch();
	CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE));
	if (sandboxed)
		calls_forbid();
	faults();
	nr_faults = -faults();
	for (uint64_t n = 0; n < nr_events; n++)
		sequence_emit(0, n);
	nr_faults += faults();
	if (nr_faults)
		warnx("%ld page faults", nr_faults);
	_exit(nr_faults != 0);
}

static void *prepare_and_loop(void *arg)
{
	weft_prepare_thread();
	loop(true);
}

static void in_main(char **args)
{
	loop(true);
}

static void unconfined(char **args)
{
	loop(false);
}

static void in_thread(char **args)
{
	pthread_attr_t attributes;
	pthread_t thread;

	CHECK(!pthread_attr_init(&attributes));
	CHECK(!pthread_attr_setstacksize(&attributes, STACK_BYTES));
	CHECK(!pthread_create(&thread, &attributes, prepare_and_loop, NULL));
	pthread_join(thread, NULL);
}

static void in_child(char **args)
{
	pid_t child = fork_flushed();

	if (!child)
		prepare_and_loop(NULL);
	CHECK(wait_for(child) == 0);
}

/* Waits for a session that starts after it. */
static void late(char **args)
{
	fputs("waiting\n", stderr);
	alarm(120);
	while (!weft_enabled(sequence, scalars) || !weft_enabled(sequence, text))
		usleep(2000);
	prepare_and_loop(NULL);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "main", in_main, 1 },	    { "unconfined", unconfined, 1 },
		{ "thread", in_thread, 1 }, { "child", in_child, 1 },
		{ "late", late, 1 },
	};

	nr_events = argc == 3 ? number(argv[2]) : 0;
	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
