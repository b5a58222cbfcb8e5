// SPDX-License-Identifier: MIT
/* Usage: called SCENE... Each scene leaves calls in another way. See called.h. */
#undef _FORTIFY_SOURCE /* it refuses a jump to another stack */
#include "called.h"

#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define NR_RECORDS 4096
#define STACK_BYTES (256 * 1024L)
#define DECLARE(name) long name(long id)
#define DEFINE(name)   \
	DECLARE(name); \
	PROBED DECLARE(name)

static struct record {
	const char *name;
	long long ns[3];
} records[NR_RECORDS];
static long last_id;
static bool is_quiet;

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

PROBED long call_open(const char *name)
{
	long id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);

	records[id % NR_RECORDS] = (struct record){ name, { now_ns() } };
	return id;
}

PROBED void call_enter(long id)
{
	records[id % NR_RECORDS].ns[1] = now_ns();
}

PROBED long call_leave(long id)
{
	records[id % NR_RECORDS].ns[2] = now_ns();
	return id + 1;
}

void call_close(long id, const char *how)
{
	const struct record *record = &records[id % NR_RECORDS];
	long long ns = now_ns();

	if (!is_quiet)
		dprintf(1, "call %s %ld %s %lld %lld %lld %lld\n", record->name, id, how,
			record->ns[0], record->ns[1], record->ns[2], ns);
}

static void result_check(long id, long result, const char *how)
{
	if (result != id + 1)
		errx(1, "the call %ld has returned %ld", id, result);
	call_close(id, how);
}

void call_check(long id, long result)
{
	result_check(id, result, "returned");
}

/* Says so, and waits for a line or for the end of the input. */
static void scene_wait(void)
{
	char byte;

	dprintf(1, "waiting\n");
	if (read(0, &byte, 1) < 0)
		err(1, "read");
}

static volatile long zero;

DEFINE(plain)
{
	call_enter(id);
	return call_leave(id) + zero;
}

static void scene_plain(void)
{
	CALL(plain);
}

DEFINE(recurses)
{
	static __thread int depth;

	call_enter(id);
	if (++depth < 5) {
		CALL(recurses);
		CALL(recurses);
	}
	depth--;
	return call_leave(id) + zero;
}

static void scene_recursion(void)
{
	CALL(recurses);
}

DEFINE(tails)
{
	call_enter(id);
	return call_leave(id);
}

DEFINE(tails_far)
{
	call_enter(id);
	return far_away(id, call_leave);
}

static long (*volatile pointer)(long id) = call_leave;

DEFINE(tails_pointer)
{
	call_enter(id);
	return pointer(id);
}

static long (*volatile handler_pointer)(long id);

DEFINE(tails_unnamed)
{
	call_enter(id);
	return pointer(id);
}

static long chained_id;

DEFINE(chained)
{
	call_enter(id);
	call_leave(chained_id);
	call_leave(id);
	return id + 1 + zero;
}

/* Both calls return the inner one's result. */
DEFINE(chains)
{
	call_enter(chained_id = id);
	return chained(call_open("chained"));
}

static void scene_tail(void)
{
	long id;

	CALL(tails);
	/* This returns at the same instruction, with the same stack pointer. */
	call_leave(0);
	CALL(tails_far);
	CALL(tails_pointer);
	handler_pointer = tails_unnamed;
	id = call_open("tails_unnamed");
	/* A static program has too many calls through pointers to probe them all. */
	result_check(id, handler_pointer(id), getauxval(AT_BASE) ? "returned" : "returned,unseen");
	id = call_open("chains");
	call_close(chains(id) - 1, "returned");
	call_close(id, "returned:any");
}

/* Nothing shows beforehand where this call returns to. */
static PROBED void pointed_call(const char *how)
{
	long id = call_open("tails_pointer");

	result_check(id, far_away(id, tails_pointer), how);
}

static void scene_pointed(void)
{
	pointed_call("returned,unseen");
}

static void scene_pointed_again(void)
{
	pointed_call("returned");
}

static __thread sigjmp_buf landing;

DEFINE(jumps)
{
	call_enter(id);
	if (call_leave(id))
		siglongjmp(landing, 1);
	return 0;
}

static __thread long inner_id;

DEFINE(passes_jump)
{
	call_enter(id);
	call_leave(id);
	return jumps(inner_id = call_open("jumps")) + zero;
}

DEFINE(takes_jump)
{
	volatile long outer_id;

	call_enter(id);
	outer_id = call_open("passes_jump");
	if (!sigsetjmp(landing, 0))
		passes_jump(outer_id);
	call_close(inner_id, "unwound");
	call_close(outer_id, "unwound");
	return call_leave(id) + zero;
}

static void scene_jump(void)
{
	CALL(takes_jump);
}

static __attribute__((unused)) void *bare_landing[5];

DEFINE(vanishes)
{
	call_enter(id);
	if (call_leave(id))
#ifdef __clang__
		abort();
#else
		__builtin_longjmp(bare_landing, 1);
#endif
	return 0;
}

/* No probe sees this kind of jump. */
DEFINE(loses_call)
{
	static long lost_id;

	call_enter(id);
	lost_id = call_open("vanishes");
#ifndef __clang__
	if (!__builtin_setjmp(bare_landing))
#endif
		vanishes(lost_id);
	call_close(lost_id, "unseen");
	return call_leave(id) + zero;
}

static void scene_vanish(void)
{
	CALL(loses_call);
}

static __thread bool handler_jumps;

static void handler(int signal_number)
{
	CALL(plain);
	if (handler_jumps)
		jumps(inner_id = call_open("jumps"));
}

DEFINE(signals)
{
	call_enter(id);
	call_leave(id);
	raise(SIGUSR1);
	return call_leave(id) + zero;
}

/* @inner_how is for the handler's call, which a jump leaves. */
static PROBED void signals_run(void *stack, const char *inner_how)
{
	volatile long id;

	sigaltstack(&(stack_t){ stack, stack ? 0 : SS_DISABLE, STACK_BYTES }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	handler_jumps = false;
	CALL(signals);
	handler_jumps = true;
	id = call_open("signals");
	if (!sigsetjmp(landing, 1))
		signals(id);
	call_close(inner_id, inner_how);
	call_close(id, "unwound");
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
}

DEFINE(owns_stack)
{
	char above[STACK_BYTES];

	call_enter(id);
	signals_run(above, "unwound,unseen");
	return call_leave(id) + zero;
}

static void scene_signal(void)
{
	static char below[STACK_BYTES];

	signals_run(NULL, "unwound");
	signals_run(below, "unwound");
	CALL(owns_stack);
}

static struct {
	ucontext_t home, contexts[3];
	sigjmp_buf home_jump, jumps[3];
	bool by_jumps;
	int current;
	char stacks[3][STACK_BYTES];
} fibers;

DEFINE(yields)
{
	call_enter(id);
	if (!fibers.by_jumps)
		swapcontext(&fibers.contexts[fibers.current], &fibers.home);
	else if (!sigsetjmp(fibers.jumps[fibers.current], 0))
		siglongjmp(fibers.home_jump, 1);
	/* The other fibers are within their calls, on stacks just below and above. */
	if (!fibers.by_jumps) {
		scene_throw();
		scene_jump();
	}
	return call_leave(id) + zero;
}

static void fiber_run(void)
{
	for (int i = 0; i < 3; i++) {
		long id = call_open("yields");

		/* A first switch by longjmp() looks like any other jump. */
		result_check(id, yields(id), fibers.by_jumps && !i ? "returned,left" : "returned");
	}
	if (fibers.by_jumps)
		siglongjmp(fibers.home_jump, 1);
	setcontext(&fibers.home);
}

static void *fibers_turn(void *is_first)
{
	for (fibers.current = 0; fibers.current < 3; fibers.current++) {
		if (fibers.by_jumps) {
			if (sigsetjmp(fibers.home_jump, 0))
				continue;
		}
		if (!fibers.by_jumps || is_first)
			swapcontext(&fibers.home, &fibers.contexts[fibers.current]);
		else
			siglongjmp(fibers.jumps[fibers.current], 1);
	}
	return NULL;
}

static void thread_run(void *(*run)(void *arg), void *arg)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, arg) || pthread_join(thread, NULL))
		errx(1, "cannot run a thread");
}

static void fibers_run(bool by_jumps)
{
	fibers.by_jumps = by_jumps;
	for (int i = 0; i < 3; i++) {
		getcontext(&fibers.contexts[i]);
		fibers.contexts[i].uc_stack = (stack_t){ fibers.stacks[i], 0, STACK_BYTES };
		makecontext(&fibers.contexts[i], fiber_run, 0);
	}
	fibers_turn(&fibers);
	fibers_turn(NULL);
	if (by_jumps)
		fibers_turn(NULL);
	else
		thread_run(fibers_turn, NULL);
	fibers_turn(NULL);
}

static void scene_fibers(void)
{
	fibers_run(false);
}

static void scene_jumping_fibers(void)
{
	fibers_run(true);
}

DEFINE(ends_thread)
{
	call_enter(id);
	if (call_leave(id))
		pthread_exit(NULL);
	return 0;
}

static void *thread_end(void *id)
{
	CALL(plain);
	ends_thread(*(long *)id = call_open("ends_thread"));
	return NULL;
}

static void scene_thread(void)
{
	long id;

	thread_run(thread_end, &id);
	call_close(id, "unwound");
}

DEFINE(exits)
{
	call_enter(id);
	call_close(id, "open");
	if (call_leave(id))
		exit(7);
	return 0;
}

static pid_t child;

DEFINE(forks)
{
	call_enter(id);
	child = fork();
	return call_leave(id) + zero;
}

static void child_await(int wanted)
{
	int status;

	if (waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
	    WEXITSTATUS(status) != wanted)
		errx(1, "the child has ended with the status %#x", status);
	last_id += 100;
}

static void scene_fork(void)
{
	long id = call_open("forks"), result = forks(id);

	if (!child) {
		CALL(plain);
		scene_throw();
		exits(call_open("exits"));
	}
	call_check(id, result);
	child_await(7);
}

DEFINE(executes)
{
	char next_id[24];

	call_enter(id);
	snprintf(next_id, sizeof(next_id), "%ld", id + 1);
	call_leave(id);
	call_close(id, "unwound:later");
	return execl("/proc/self/exe", "called", next_id, is_quiet ? "quiet" : "plain", "plain",
		     NULL) +
	       zero;
}

static void scene_exec(void)
{
	child = fork();
	if (!child)
		_exit((int)executes(call_open("executes")));
	child_await(0);
}

DEFINE(holds)
{
	call_enter(id);
	scene_wait();
	return call_leave(id) + zero;
}

/* The recording begins within the call. */
static void scene_early(void)
{
	long id = call_open("holds");

	result_check(id, holds(id), "absent");
}

DEFINE(stays)
{
	call_enter(id);
	call_close(id, "open");
	scene_wait();
	return call_leave(id) + zero;
}

/* The recording ends within the call. */
static void scene_late(void)
{
	stays(call_open("stays"));
}

DEFINE(floods)
{
	static int nr_calls;

	call_enter(id);
	scene_wait();
	for (long i = nr_calls++ ? 0 : 200000; i; i--)
		plain(0);
	return call_leave(id) + zero;
}

/* The end of one call is lost, and so is the entry of the next at the same place. */
static void scene_loss(void)
{
	for (volatile int i = 0; i < 2; i++) {
		long id = call_open("floods");

		result_check(id, floods(id), i ? "absent" : "lost");
	}
}

int takes_numbers(int8_t a, uint16_t b, double skipped, int32_t c, int64_t d, bool e, void *f,
		  uint32_t g, int64_t h, int16_t i, int32_t j, uint64_t k);
const char *takes_texts(const char *first, long between, const char *second);

PROBED int takes_numbers(int8_t a, uint16_t b, double skipped, int32_t c, int64_t d, bool e,
			 void *f, uint32_t g, int64_t h, int16_t i, int32_t j, uint64_t k)
{
	zero = (long)(a + b + skipped + c + d + e + !f + g + h + i + j + k) * zero;
	return c;
}

PROBED const char *takes_texts(const char *first, long between, const char *second)
{
	zero = !first * between * zero;
	return second;
}

static void scene_arguments(void)
{
	long page_bytes = sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, 4 * (size_t)page_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *edge = pages + 3 * page_bytes;

	munmap(edge, (size_t)page_bytes);
	zero *= takes_numbers(-1, 65535, 0.5, -3, -4000000000000, true, (void *)0x1234, 0xfeedface,
			      INT64_MAX, -9, -10, UINT64_MAX);
	zero *= !takes_texts("one \"two\"\n", 1, NULL);
	memset(pages, 'x', 2 * (size_t)page_bytes);
	zero *= !takes_texts(pages, 2, (const char *)16);
	zero *= !takes_texts(memcpy(edge - 8, "the end", 8), 3, "");
}

static void scene_quiet(void)
{
	is_quiet = true;
}

static void *rounds_run(void *stop)
{
	while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED)) {
		scene_cleanup();
		scene_jump();
		usleep(1000);
	}
	return NULL;
}

/* Checks its own results until the input ends, and answers each line with its count of rounds. */
static void scene_serve(void)
{
	bool stop = false;
	pthread_t thread;
	char byte;

	is_quiet = true;
	if (pthread_create(&thread, NULL, rounds_run, &stop))
		errx(1, "cannot start a thread");
	for (long round = 1;; round++) {
		scene_throw();
		scene_cleanup();
		scene_jump();
		scene_tail();
		scene_pointed();
		scene_signal();
		scene_thread();
		scene_fork();
		if (round % 8 == 0)
			scene_exec();
		if (poll(&(struct pollfd){ .events = POLLIN }, 1, 5) <= 0)
			continue;
		if (read(0, &byte, 1) <= 0)
			break;
		dprintf(1, "rounds %ld\n", round);
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	dprintf(1, "served\n");
}

/* clang-format off */
#define SCENE(name) { #name, scene_##name }
/* clang-format on */

static const struct scene {
	const char *name;
	void (*run)(void);
} scenes[] = {
	SCENE(plain),	       SCENE(recursion), SCENE(tail),	 SCENE(pointed),
	SCENE(pointed_again),  SCENE(throw),	 SCENE(cleanup), SCENE(method),
	SCENE(jump),	       SCENE(vanish),	 SCENE(signal),	 SCENE(fibers),
	SCENE(jumping_fibers), SCENE(thread),	 SCENE(fork),	 SCENE(exec),
	SCENE(early),	       SCENE(late),	 SCENE(loss),	 SCENE(arguments),
	SCENE(wait),	       SCENE(quiet),	 SCENE(serve),	 { 0 },
};

/* A number among the scenes is that of the latest call. */
int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const struct scene *scene = scenes;

		while (scene->name && strcmp(scene->name, argv[i]) != 0)
			scene++;
		if (scene->name)
			scene->run();
		else if (!(last_id = strtol(argv[i], NULL, 10)))
			errx(2, "\"%s\" is no scene", argv[i]);
	}
	return 0;
}
