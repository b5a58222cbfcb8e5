// SPDX-License-Identifier: MIT
/* A framework, as seen by a tracer: it names its callbacks once, and has one pair of events. */
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include <weft/weft.h>

#include "testing.h"

#define NR_CALLBACKS 3

WEFT_EVENT(frame, named, (u64, callback), (string, symbol));
WEFT_EVENT(frame, callback_start, (u64, callback), (u64, n));
WEFT_EVENT(frame, callback_end, (u64, callback));
WEFT_SPAN(frame, job, (u32, depth));

static void names_state(void)
{
	static const char *const symbols[NR_CALLBACKS] = { "on_timer", "on_message", "on_stall" };

	for (uint64_t i = 0; i < NR_CALLBACKS; i++)
		weft_trace(frame, named, i, symbols[i]);
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The arguments are the number of calls, the one that stalls, and for how many milliseconds. */
static void stall(char **args)
{
	uint64_t count = number(args[0]), stalled = number(args[1]);

	names_state();
	for (uint64_t n = 0; n < count; n++) {
		uint64_t callback = n == stalled ? 2 : n % 2;

		weft_trace(frame, callback_start, callback, n);
		if (n == stalled)
			usleep((useconds_t)number(args[2]) * 1000);
		weft_trace(frame, callback_end, callback);
	}
}

static void crash(char **args)
{
	stall((char *[]){ args[0], args[0], args[0] });
	raise(SIGSEGV);
}

static void hang(char **args)
{
	weft_trace(frame, callback_start, number(args[0]), 0);
}

/* The outer job is slow, and has many quick ones inside it. */
static void nest(char **args)
{
	weft_scope(frame, job, 0);
	for (uint64_t end_ns = now_ns() + number(args[0]) * 1000000; now_ns() < end_ns;
	     usleep(500)) {
		weft_scope(frame, job, 1);
	}
}

static void *end_emit(void *callback)
{
	weft_trace(frame, callback_end, *(uint64_t *)callback);
	return NULL;
}

/* Each call ends on another thread than the one that started it. */
static void handover(char **args)
{
	for (uint64_t n = 0; n < number(args[0]); n++) {
		pthread_t thread;

		weft_trace(frame, callback_start, n, n);
		CHECK(!pthread_create(&thread, NULL, end_emit, &n) && !pthread_join(thread, NULL));
	}
}

/* Until the file exists, states its names whenever they are wanted, and says so. */
static void restate(char **args)
{
	uint32_t seen = 0;

	alarm(120);
	setlinebuf(stdout);
	names_state();
	puts("started");
	for (; access(args[0], F_OK); usleep(1000)) {
		if (weft_state_wanted(&seen)) {
			names_state();
			puts("stated");
		}
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "stall", stall, 3 }, { "crash", crash, 1 },	    { "hang", hang, 1 },
		{ "nest", nest, 1 },   { "handover", handover, 1 }, { "restate", restate, 1 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
