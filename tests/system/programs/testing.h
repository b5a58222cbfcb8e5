/* SPDX-License-Identifier: MIT */
/* What the programs of the system tests share. */
#ifndef TESTING_H
#define TESTING_H

#include <err.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define CHECK(condition) \
	((condition) ? (void)0 : err(1, "%s:%d: not true: %s", __FILE__, __LINE__, #condition))

struct scenario {
	const char *name;
	void (*run)(char **args);
	int nr_args;
};

static inline int scenario_run(const struct scenario *scenarios, size_t nr, int argc, char **argv)
{
	for (size_t i = 0; i < nr; i++) {
		if (argc == 2 + scenarios[i].nr_args && !strcmp(argv[1], scenarios[i].name)) {
			scenarios[i].run(argv + 2);
			return 0;
		}
	}
	for (size_t i = 0; i < nr; i++)
		warnx("usage: %s, with %d arguments", scenarios[i].name, scenarios[i].nr_args);
	return 2;
}

static inline uint64_t number(const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 0);

	if (end == text || *end)
		errx(2, "\"%s\" is not a number", text);
	return value;
}

/* The finaliser of SplitMix64: every bit of the result depends on every bit of @x. */
static inline uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

/* Fills @cpus with those that the caller may run on, and returns how many they are. */
static inline unsigned int cpus_allowed(int cpus[CPU_SETSIZE])
{
	unsigned int nr = 0;
	cpu_set_t set;

	CHECK(!sched_getaffinity(0, sizeof(set), &set));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &set))
			cpus[nr++] = cpu;
	}
	CHECK(nr);
	return nr;
}

static inline void pin(pid_t tid, int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(!sched_setaffinity(tid, sizeof(set), &set));
}

static inline pid_t fork_flushed(void)
{
	pid_t pid;

	fflush(stdout);
	pid = fork();
	CHECK(pid >= 0);
	return pid;
}

/* Waits for @pid to end or stop, and returns its status. */
static inline int wait_for(pid_t pid)
{
	int status;

	CHECK(waitpid(pid, &status, WUNTRACED) == pid);
	return status;
}

#endif
