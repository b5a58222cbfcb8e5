// SPDX-License-Identifier: MIT
/*
 * Usage: probe-cost SCENARIO BURSTS EVENTS
 * Fires BURSTS x EVENTS probes in each thread, and prints one figure. It rests between bursts so
 * that a daemon can keep up; a median leaves out the first lap's page faults.
 */
#include <pthread.h>

#include "lib/arch/arch.h"
#include "tests/system/programs/testing.h"
#include "timing.h"

#if defined(BENCH_LTTNG_MACROS)
#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "lttng-provider.h"
#define fire tracepoint
#elif defined(BENCH_UNTRACED)
#define fire(provider, name, field, ...) ((void)(field))
#else
#include <weft/weft.h>
WEFT_EVENT(bench, pair, (u64, a), (u64, b));
WEFT_EVENT(bench, text, (string, text));
#define fire weft_trace
#endif

#define MAX_BURSTS 1000
#define REST_US 3000

static char text[1024 + 1];
static uint64_t nr_bursts, nr_events;
static pthread_barrier_t together;

static NOINLINE void fire_pairs(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		fire(bench, pair, i, count);
}

static NOINLINE void fire_texts(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		fire(bench, text, text);
}

static NOINLINE void read_counter(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		__asm__ volatile("" : : "r"(weft_arch_ticks(true)));
}

/* The nanoseconds of @work in its median burst, less those of @floor if there is one. */
static double bursts_time(void (*work)(uint64_t count), void (*floor)(uint64_t count))
{
	double costs[MAX_BURSTS];

	for (uint64_t i = 0; i < nr_bursts; i++) {
		pthread_barrier_wait(&together);
		costs[i] = ns_per_event(work, nr_events);
		costs[i] -= floor ? ns_per_event(floor, nr_events) : 0;
		usleep(REST_US);
	}
	return median(costs, nr_bursts);
}

static void begin(char **args, unsigned int nr_threads)
{
	nr_bursts = number(args[0]);
	nr_events = number(args[1]);
	CHECK(nr_bursts && nr_bursts <= MAX_BURSTS && nr_events);
	pthread_barrier_init(&together, NULL, nr_threads);
	pin(0, sched_getcpu());
}

static void pairs(char **args)
{
	begin(args, 1);
	printf("%.3f\n", bursts_time(fire_pairs, NULL));
}

static void texts(char **args)
{
	begin(args, 1);
	memset(text, 'x', sizeof(text) - 1);
	printf("%.3f\n", bursts_time(fire_texts, NULL));
}

static void over_counter(char **args)
{
	begin(args, 1);
	printf("%.3f\n", bursts_time(fire_pairs, read_counter));
}

struct runner {
	int cpu;
	double cost;
};

static void *runner_run(void *arg)
{
	struct runner *runner = arg;

	pin(0, runner->cpu);
	runner->cost = bursts_time(fire_pairs, NULL);
	return NULL;
}

/* Prints the cost in the slower of the two. */
static void two_threads(char **args)
{
	struct runner first, second;
	int cpus[CPU_SETSIZE];
	pthread_t thread;

	CHECK(cpus_allowed(cpus) >= 2);
	first.cpu = cpus[0];
	second.cpu = cpus[1];
	begin(args, 2);
	CHECK(!pthread_create(&thread, NULL, runner_run, &second));
	runner_run(&first);
	CHECK(!pthread_join(thread, NULL));
	printf("%.3f\n", first.cost > second.cost ? first.cost : second.cost);
}

static NOINLINE void fire_none(uint64_t count)
{
	__asm__ volatile("");
}

/*
 * Prints the 99.9th percentile of one probe in the last half, and that of the empty call which
 * follows each, both less the median cost of timing.
 */
static void tail(char **args)
{
	double *probes, *calls, timing;
	size_t half, at = 0;

	begin(args, 1);
	half = nr_bursts * nr_events / 2;
	probes = calloc(nr_bursts * nr_events, sizeof(*probes));
	calls = calloc(nr_bursts * nr_events, sizeof(*calls));
	CHECK(half && probes && calls);
	for (uint64_t i = 0; i < nr_bursts; i++) {
		for (uint64_t j = 0; j < nr_events; j++, at++) {
			probes[at] = ns_per_event(fire_pairs, 1);
			calls[at] = ns_per_event(fire_none, 1);
		}
		usleep(REST_US);
	}
	timing = median(calls + half, half);
	printf("%.0f %.0f\n", quantile(probes + half, half, 0.999) - timing,
	       quantile(calls + half, half, 0.999) - timing);
	free(probes);
	free(calls);
}

/* Never rests, and so prints what the daemon's pace allows. */
static void flood(char **args)
{
	printf("%.3f\n", ns_per_event(fire_pairs, number(args[0]) * number(args[1])));
}

/* Says that it runs, and fires once its input ends. */
static void resident(char **args)
{
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	fire_pairs(number(args[0]) * number(args[1]));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "pair", pairs, 2 },
		{ "text", texts, 2 },
		{ "over-counter", over_counter, 2 },
		{ "two-threads", two_threads, 2 },
		{ "tail", tail, 2 },
		{ "flood", flood, 2 },
		{ "resident", resident, 2 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
