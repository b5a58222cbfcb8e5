// SPDX-License-Identifier: MIT
/*
 * Usage: leaps MODE
 *
 * Leaves outer() and inner() by a jump, sleeps for 50 ms, and exits without returning. With
 * LEAPS_CALL set, it makes one more call before it sleeps. Build it with -finstrument-functions.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include <weft/weft.h>

WEFT_SPAN(leaps, around);
WEFT_SPAN(leaps, within);

#define UNSEEN static __attribute__((no_instrument_function))
#define APART static __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

static const char *mode;
static sigjmp_buf landing;
static jmp_buf host_place, fiber_place;
static ucontext_t host, fiber;
static char other_stack[256 << 10];

UNSEEN int is(const char *name)
{
	return !strcmp(mode, name);
}

UNSEEN void finish(void)
{
	usleep(50000);
	puts("landed");
	exit(0);
}

UNSEEN void handler(int signal)
{
	siglongjmp(landing, 1);
}

APART void inner(void)
{
	weft_scope(leaps, within);

	if (is("longjmp"))
		longjmp(landing, 1);
	if (is("_longjmp"))
		_longjmp(landing, 1);
	if (is("handler") || is("alternate"))
		raise(SIGUSR1);
	siglongjmp(landing, 1);
}

APART void outer(void)
{
	inner();
}

/* Its frame reaches below those that were left. */
APART void large(void)
{
	char bytes[1000];

	__asm__ volatile("" : : "r"(bytes) : "memory");
}

INLINED void inlined(void)
{
	outer();
}

/* The second call comes through the same site as the one that is left. */
APART void lander(void)
{
	weft_scope(leaps, around);
	static void (*volatile next)(void) = outer;

	if (is("inlined")) {
		if (!sigsetjmp(landing, 0))
			inlined();
		finish();
	}
	if (sigsetjmp(landing, 1))
		next = large;
	if (next == outer || getenv("LEAPS_CALL"))
		next();
	if (is("fiber"))
		swapcontext(&fiber, &host);
	if (!is("returning"))
		finish();
}

APART void descend(int levels)
{
	if (levels > 1)
		descend(levels - 1);
	else
		lander();
}

APART void task(void)
{
	descend(3);
}

APART void switch_to(jmp_buf from, jmp_buf to)
{
	if (!_setjmp(from))
		_longjmp(to, 1);
}

APART void switcher(void)
{
	if (!_setjmp(fiber_place))
		setcontext(&host);
	switch_to(fiber_place, host_place);
}

UNSEEN void switcher_run(void)
{
	switcher();
	_longjmp(host_place, 1);
}

APART void fiber_start(void (*function)(void))
{
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) };
	makecontext(&fiber, function, 0);
	swapcontext(&host, &fiber);
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };

	mode = argv[1];
	sigaction(SIGUSR1, &action, NULL);
	if (is("alternate"))
		sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) },
			    NULL);
	if (is("fiber")) {
		fiber_start(task);
	} else if (is("switching")) {
		fiber_start(switcher_run);
		switch_to(host_place, fiber_place);
		usleep(50000);
		switch_to(host_place, fiber_place);
	} else {
		lander();
	}
	finish();
}
