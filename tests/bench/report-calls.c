// SPDX-License-Identifier: MIT
/*
 * Usage: report-calls N
 *
 * Works out the Nth number of Fibonacci the slow way. It is built with -finstrument-functions,
 * which both Weft and uftrace can record.
 */
#include <stdlib.h>

static __attribute__((noinline)) unsigned long fib(unsigned long n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

int main(int argc, char **argv)
{
	return argc != 2 || !fib(strtoul(argv[1], NULL, 10));
}
