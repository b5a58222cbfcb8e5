// SPDX-License-Identifier: MIT
/* Times whole processes, more finely than a shell can. */
#include <fcntl.h>
#include <spawn.h>

#include "tests/system/programs/testing.h"
#include "timing.h"

#define MAX_RUNS 1000

static char *program;

/* It fires one event. */
static void program_run(uint64_t count)
{
	char *argv[] = { program, (char[]){ "flood" }, (char[]){ "1" }, (char[]){ "1" }, NULL };
	posix_spawn_file_actions_t actions;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	CHECK(!posix_spawn(&pid, program, &actions, NULL, argv, environ) && !wait_for(pid));
	posix_spawn_file_actions_destroy(&actions);
}

/* RUNS TRACED UNTRACED: how many microseconds more the first takes, from its start to its end. */
static void start_up(char **args)
{
	static double costs[2][MAX_RUNS];
	uint64_t nr_runs = number(args[0]);

	CHECK(nr_runs && nr_runs <= MAX_RUNS);
	for (uint64_t i = 0; i < 2 * nr_runs; i++) {
		program = args[1 + i % 2];
		costs[i % 2][i / 2] = ns_per_event(program_run, 1);
	}
	printf("%.0f\n", (median(costs[0], nr_runs) - median(costs[1], nr_runs)) / 1000);
}

/* PID: the microseconds of CPU that it has had, with those of threads that have ended. */
static void cpu(char **args)
{
	struct timespec used;
	clockid_t clock;

	CHECK(!clock_getcpuclockid((pid_t)number(*args), &clock) && !clock_gettime(clock, &used));
	printf("%.0f\n", ns_between(&(struct timespec){ 0 }, &used) / 1000);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = { { "start-up", start_up, 3 },
						     { "cpu", cpu, 1 } };

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
