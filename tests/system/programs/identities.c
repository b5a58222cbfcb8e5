// SPDX-License-Identifier: MIT
/* Begins and ends spans in all the ways that give them different identities. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <weft/weft.h>

#include "testing.h"

#ifdef __GLIBC__
#include <ucontext.h>
#endif

#define NOINLINE __attribute__((noinline))
#define STACK_BYTES (256UL * 1024)

/* Each span of a scenario has its own n. */
WEFT_SPAN(id, span, (u32, n));
WEFT_SPAN(id, other, (u32, n));

static sigjmp_buf landing;

static NOINLINE void block(uint32_t n)
{
	weft_scope(id, span, n);
}

static void thread_run(void *(*run)(void *), void *arg, void *stack)
{
	pthread_attr_t attributes;
	pthread_t thread;

	CHECK(!pthread_attr_init(&attributes));
	CHECK(!stack || !pthread_attr_setstack(&attributes, stack, STACK_BYTES));
	CHECK(!pthread_create(&thread, &attributes, run, arg));
	CHECK(!pthread_join(thread, NULL));
}

static NOINLINE void recurse(uint32_t n, uint32_t last, void (*then)(void))
{
	weft_scope(id, span, n);

	if (n < last)
		recurse(n + 1, last, then);
	else if (then)
		then();
}

static void run_recursion(char **args)
{
	recurse(0, number(args[0]) - 1, NULL);
	block(9999);
}

static void jump(void)
{
	siglongjmp(landing, 1);
}

/* Leaves @nr_left blocks, numbered from 1000, by a jump. */
static NOINLINE void leave(uint32_t nr_left)
{
	if (!sigsetjmp(landing, 0))
		recurse(1000, 1000 + nr_left - 1, jump);
}

static NOINLINE void block_far_below(uint32_t n)
{
	volatile char filled[8192];

	for (size_t i = 0; i < sizeof(filled); i++)
		filled[i] = 0;
	block(n + filled[0]);
}

static uint32_t nr_left;

static void leave_and_go_on(void)
{
	leave(nr_left);
	block(2000);
	leave(nr_left);
	block_far_below(2001);
	leave(nr_left);
}

/* A jump lands within so many blocks, and leaves so many. */
static void run_jumps(char **args)
{
	nr_left = number(args[1]);
	recurse(0, number(args[0]) - 1, leave_and_go_on);
	block(2002);
}

static void leave_and_exit(void)
{
	if (nr_left)
		leave(nr_left);
	exit(0);
}

static void run_exit(char **args)
{
	nr_left = number(args[1]);
	recurse(0, number(args[0]) - 1, leave_and_exit);
}

static NOINLINE void jump_from_below(size_t padding_bytes)
{
	volatile char *padding = alloca(padding_bytes + 1);

	*padding = 0;
	recurse(0, 0, jump);
}

/* The frames of exit() then lie over the guard, but need not have written to it. */
static void run_return(char **args)
{
	if (!sigsetjmp(landing, 0))
		jump_from_below(number(args[0]));
}

static void *task_end(void *span)
{
	weft_end(id, span, *(weft_span_t *)span);
	return NULL;
}

static void run_tasks(char **args)
{
	weft_scope(id, span, 0);
	weft_span_t first = weft_begin(id, span, 1), second = weft_begin(id, span, 2);

	block(3);
	weft_end(id, span, first);
	thread_run(task_end, &second, NULL);
	weft_end(id, span, 0);
	weft_trace(id, span_begin, 4);
	weft_trace(id, span_end);
}

static void run_fork(char **args)
{
	weft_scope(id, span, 0);
	weft_span_t task = weft_begin(id, span, 1);
	pid_t child = fork_flushed();

	if (child)
		CHECK(!wait_for(child));
	block(child ? 3 : 2);
	weft_end(id, span, task);
}

static void *block_run(void *n)
{
	block((uintptr_t)n);
	return NULL;
}

/* The child's first thread is on the stack of a thread that had no span before. */
static void *fork_run(void *unused)
{
	pid_t child = fork_flushed();

	if (!child) {
		block(3);
		_exit(0);
	}
	CHECK(!wait_for(child));
	return NULL;
}

static void run_threads(char **args)
{
	uint8_t *allocated = malloc(STACK_BYTES + 64);
	weft_scope(id, span, 0);

	thread_run(block_run, (void *)1, NULL);
	thread_run(block_run, (void *)2, allocated + 64);
	thread_run(fork_run, NULL, NULL);
	free(allocated);
}

static NOINLINE void descend(size_t nr_megabytes)
{
	volatile char megabyte[1 << 20];

	for (size_t i = sizeof(megabyte); i; i -= 1024)
		megabyte[i - 1] = 0;
	if (nr_megabytes)
		descend(nr_megabytes - 1);
	else
		block(0);
	megabyte[0] = 0;
}

static void run_raised_limit(char **args)
{
	struct rlimit limit;

	CHECK(!getrlimit(RLIMIT_STACK, &limit));
	limit.rlim_cur = 32 << 20;
	CHECK(!setrlimit(RLIMIT_STACK, &limit));
	descend(16);
}

static volatile sig_atomic_t nr_signals;

static void on_signal(int signal)
{
	weft_scope(id, other, nr_signals);

	weft_end(id, other, weft_begin(id, other, nr_signals));
	nr_signals++;
}

/* Until so many signals have come, at whichever instruction. */
static void run_signals(char **args)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM };
	struct itimerspec delay = { .it_value.tv_nsec = 20000 };
	timer_t timer;

	signal(SIGALRM, on_signal);
	CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	for (sig_atomic_t i = 0; i < (sig_atomic_t)number(args[0]); i++) {
		CHECK(!timer_settime(timer, 0, &delay, NULL));
		while (nr_signals == i)
			recurse(0, 1, NULL);
	}
	CHECK(!timer_delete(timer));
}

#ifdef __x86_64__
/* The CPU then raises SIGTRAP after each instruction, but not within the handler. */
static NOINLINE void stepping_toggle(void)
{
	__asm__ volatile("pushf; xorl $0x100, (%%rsp); popf" : : : "cc", "memory");
}

static void run_steps(char **args)
{
	weft_scope(id, span, 100);

	signal(SIGTRAP, on_signal);
	stepping_toggle();
	recurse(0, 1, NULL);
	stepping_toggle();
}
#endif

#ifdef __GLIBC__
static ucontext_t scheduler, fibers[3];

static void fiber_run(int n)
{
	weft_scope(id, span, n + 1);

	CHECK(!swapcontext(&fibers[n], &scheduler));
}

static NOINLINE void fiber_start(int n, void *stack)
{
	CHECK(!getcontext(&fibers[n]));
	fibers[n].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES / 4 };
	fibers[n].uc_link = &scheduler;
	makecontext(&fibers[n], (void (*)(void))fiber_run, 1, n);
	CHECK(!swapcontext(&scheduler, &fibers[n]));
}

static NOINLINE void fiber_resume(int n)
{
	CHECK(!swapcontext(&scheduler, &fibers[n]));
}

static void *fibers_run(void *mapped)
{
	static uint8_t fixed[STACK_BYTES];
	void *stacks[] = { fixed, malloc(STACK_BYTES / 4), mapped };

	for (int n = 0; n < 3; n++)
		fiber_start(n, stacks[n]);
	block(4);
	for (int n = 0; n < 3; n++)
		fiber_resume(n);
	free(stacks[1]);
	return NULL;
}

/* In a thread, the last fiber's stack ends just where that of the thread begins. */
static void run_fibers(char **args)
{
	uint8_t *mapped = mmap(NULL, STACK_BYTES / 4 + STACK_BYTES, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(mapped != MAP_FAILED);
	if (!strcmp(args[0], "thread"))
		thread_run(fibers_run, mapped, mapped + STACK_BYTES / 4);
	else
		fibers_run(mapped);
}
#endif

static void linger(void)
{
	usleep(1200000);
}

/* Only the last span is slow. A trigger that pairs by position takes each of the others for slow.
 */
static void run_quick(char **args)
{
	weft_span_t moved = weft_begin(id, span, 1);

	thread_run(task_end, &moved, NULL);
	leave(3);
	block(2);
	leave(1);
	recurse(0, 1, NULL);
	if (!fork_flushed()) {
		leave(2);
		exit(0);
	}
	wait(NULL);
	recurse(9999, 9999, linger);
}

/* The first is slow, and none of the ends that come before its own is its own. */
static void run_overlap(char **args)
{
	weft_span_t quick = weft_begin(id, span, 1), slow = weft_begin(id, span, 9999);

	weft_end(id, span, quick);
	weft_end(id, span, 0);
	if (!fork_flushed()) {
		weft_end(id, span, slow);
		exit(0);
	}
	wait(NULL);
	linger();
	weft_end(id, span, slow);
}

/* The first span is quick, if its end is that of the other name. */
static void run_crossed(char **args)
{
	block(1);
	weft_end(id, other, weft_begin(id, other, 2));
	recurse(9999, 9999, linger);
}

static const struct scenario scenarios[] = {
	{ "recursion", run_recursion, 1 }, { "jumps", run_jumps, 2 },
	{ "exit", run_exit, 2 },	   { "return", run_return, 1 },
	{ "tasks", run_tasks, 0 },	   { "fork", run_fork, 0 },
	{ "threads", run_threads, 0 },	   { "raised-limit", run_raised_limit, 0 },
	{ "signals", run_signals, 1 },
#ifdef __x86_64__
	{ "steps", run_steps, 0 },
#endif
#ifdef __GLIBC__
	{ "fibers", run_fibers, 1 },
#endif
	{ "quick", run_quick, 0 },	   { "overlap", run_overlap, 0 },
	{ "crossed", run_crossed, 0 },
};

int main(int argc, char **argv)
{
	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
