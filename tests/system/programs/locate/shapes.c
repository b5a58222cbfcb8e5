// SPDX-License-Identifier: MIT
/* Functions that end in each way that a compiler knows. The tests build it with many flags. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define SHAPE __attribute__((noinline, used))

static volatile int sink;
static jmp_buf way_back;

SHAPE int leaf(int n)
{
	return n * 3 + sink;
}

SHAPE void empty(void)
{
	__asm__ volatile("");
}

SHAPE __attribute__((cold)) int seldom(int n)
{
	return fprintf(stderr, "%d\n", n) + 1;
}

SHAPE int tail(int n)
{
	return leaf(n + 1);
}

SHAPE int tail_twice(int n)
{
	return n > 5 ? tail(n) : n;
}

SHAPE int tail_import(const char *text)
{
	return puts(text);
}

SHAPE int tail_pointer(int (*function)(int), int n)
{
	return function(n + 1);
}

static int (*const handlers[])(int) = { leaf, tail, tail_twice, seldom };

SHAPE int tail_table(unsigned int n)
{
	return handlers[n % 4](7);
}

/* Only its table leads to its cold part, which tail-calls. */
SHAPE int cases(int n)
{
	switch (n) {
	case 0:
		return sink + 1;
	case 1:
		return sink * 7;
	case 2:
		return seldom(sink);
	case 3:
		return sink ^ 99;
	case 4:
		return sink << 3;
	case 5:
		return sink - 12;
	case 6:
		return sink / 5;
	default:
		__builtin_unreachable();
	}
}

SHAPE int with_cold(int n)
{
	if (n == 12345)
		return seldom(n) * 2 + seldom(sink);
	return n + 1;
}

SHAPE void spin(const volatile int *flag)
{
	while (*flag)
		;
}

/* On 32-bit ARM, its constants follow the call that never returns. They look like returns. */
SHAPE double with_literals(int n)
{
	sink = (int)0xe12fff1e;
	if (n < 0)
		abort();
	sink = (int)0xe8bd8010;
	return n * 1.2345678;
}

SHAPE void jumper(void)
{
	longjmp(way_back, 1);
}

static inline __attribute__((always_inline)) int only_inlined(int n)
{
	return n * sink + 5;
}

int also_inlined(int n)
{
	return n + sink;
}

static __attribute__((noinline)) int copied(int unused, int n)
{
	return n * sink;
}

static SHAPE int twin(int n)
{
	return n - sink;
}

int main(int argc, char **argv)
{
	if (!setjmp(way_back))
		jumper();
	sink = only_inlined(argc) + also_inlined(argc) + copied(1, argc) + copied(2, sink);
	sink = leaf(argc) + 1;
	sink = tail_twice(argc) + twin(argc);
	sink = tail_import(argv[0]) + puts("again");
	return 0;
}
