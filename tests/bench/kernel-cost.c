// SPDX-License-Identifier: MIT
/*
 * Usage: kernel-cost calls|switches|renames BURSTS COUNT
 * Prints the nanoseconds of a system call, a switch between two tasks, or a change of the task's
 * name, in the median burst.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/system/programs/testing.h"
#include "timing.h"

#define MAX_BURSTS 1000

static void make_calls(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		syscall(SYS_getppid);
}

/* Each goes to the partner and comes back. */
static void make_switches(uint64_t count)
{
	for (uint64_t i = 0; i < count; i += 2)
		sched_yield();
}

static void make_renames(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		prctl(PR_SET_NAME, "renamed");
}

static void bursts_time(char **args, void (*work)(uint64_t count))
{
	static double costs[MAX_BURSTS];
	uint64_t nr_bursts = number(args[0]);

	CHECK(nr_bursts && nr_bursts <= MAX_BURSTS);
	for (uint64_t i = 0; i < nr_bursts; i++)
		costs[i] = ns_per_event(work, number(args[1]));
	printf("%.3f\n", median(costs, nr_bursts));
}

static void calls(char **args)
{
	bursts_time(args, make_calls);
}

static void renames(char **args)
{
	bursts_time(args, make_renames);
}

/* Between tasks of one real-time priority on one CPU, every yield is a switch. */
static void switches(char **args)
{
	pid_t partner;

	pin(0, sched_getcpu());
	CHECK(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }));
	partner = fork_flushed();
	if (!partner) {
		for (;;)
			sched_yield();
	}
	bursts_time(args, make_switches);
	kill(partner, SIGKILL);
	wait_for(partner);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = { { "calls", calls, 2 },
						     { "switches", switches, 2 },
						     { "renames", renames, 2 } };

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
