// SPDX-License-Identifier: MIT
/* Emits events whose order is known: each is caused by the one whose turn came before. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_EVENT(order, turn, (u64, n));

static uint64_t token, nr_turns;
static int cpus[CPU_SETSIZE];

static void *take_turns(void *arg)
{
	const int *cpu = arg;

	pin(0, *cpu);
	for (uint64_t n = (uint64_t)(cpu - cpus); n < nr_turns; n += 2) {
		while (__atomic_load_n(&token, __ATOMIC_ACQUIRE) != n)
			;
		weft_trace(order, turn, n);
		__atomic_store_n(&token, n + 1, __ATOMIC_RELEASE);
	}
	return NULL;
}

static void pass_token(char **args)
{
	pthread_t other;

	nr_turns = 2 * number(args[0]);
	CHECK(cpus_allowed(cpus) >= 2);
	CHECK(!pthread_create(&other, NULL, take_turns, &cpus[1]));
	take_turns(&cpus[0]);
	CHECK(!pthread_join(other, NULL));
}

static void call_getppid(char **args)
{
	unsigned int nr_cpus = cpus_allowed(cpus);
	uint64_t nr_calls = number(args[0]);

	for (uint64_t n = 0; n < nr_calls; n++) {
		weft_trace(order, turn, n);
		if (n % 100 == 0)
			pin(0, cpus[n / 100 % nr_cpus]);
		CHECK(getppid() > 0);
	}
	weft_trace(order, turn, nr_calls);
}

/* A 32-bit count of nanoseconds wraps in 4.3 s, and a short time stamp in less. */
static void call_after_idling(char **args)
{
	static const unsigned int idle_ms[] = { 200, 5000, 10000 };
	uint64_t n = 0;

	for (size_t i = 0; i < ARRAY_SIZE(idle_ms); i++) {
		CHECK(!poll(NULL, 0, (int)idle_ms[i]));
		weft_trace(order, turn, n++);
		CHECK(getppid() > 0);
		weft_trace(order, turn, n++);
		CHECK(getppid() > 0);
	}
	weft_trace(order, turn, n);
}

static void take_turn(char **args)
{
	weft_trace(order, turn, number(args[0]));
}

/* Turns 1 and 2 are taken a day ahead: after a fork, and after an exec. */
static void enter_time_namespace(char **args)
{
	static const char offsets[] = "monotonic 86400 0\n";
	int fd;
	pid_t child;

	weft_trace(order, turn, 0);
	CHECK(!unshare(CLONE_NEWTIME));
	fd = open("/proc/self/timens_offsets", O_WRONLY | O_CLOEXEC);
	CHECK(fd >= 0 && write(fd, offsets, strlen(offsets)) > 0 && !close(fd));
	child = fork_flushed();
	if (!child) {
		weft_trace(order, turn, 1);
		execl("/proc/self/exe", "order", "turn", "2", NULL);
		err(1, "exec");
	}
	CHECK(wait_for(child) == 0);
	weft_trace(order, turn, 3);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "token", pass_token, 1 },
		{ "getppid", call_getppid, 1 },
		{ "idle", call_after_idling, 0 },
		{ "turn", take_turn, 1 },
		{ "time-namespace", enter_time_namespace, 0 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
