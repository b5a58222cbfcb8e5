// SPDX-License-Identifier: MIT
/*
 * Serves requests as its arguments say, one after the other. For each that ends it prints its id,
 * and the least and the most that it can have taken by its own clock.
 *
 *	fast=N		so many that do nothing
 *	flood=N		the same, and it prints nothing of them
 *	sleep=MS	one that sleeps
 *	busy=N		one that fires so many ticks, with a pause after each thousand
 *	nested=MS	one that sleeps within another
 *	moved=MS	one that another thread ends
 *	pair=MS		one whose events are fired by hand
 *	jump=MS		one that a jump leaves, after a sleep
 *	hold=0		has a thread take a lock, and sleep with it until held
 *	held=MS		one that waits for the lock, whose holder lets go after so long
 *	outer=0		begins a span of another name, which never ends
 *	idle=MS		sleeps between requests
 *	touch=FILE	makes the file
 *	await=FILE	waits between requests until the file exists
 *	hang=FILE	the same, within a request
 */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include <weft/weft.h>

WEFT_SPAN(server, request, (u32, id));
WEFT_SPAN(server, outer);
WEFT_EVENT(server, tick, (u32, number), (string, text), (array(u16), values));

static uint32_t nr_requests;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;
static jmp_buf landing;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void nothing(const char *value)
{
}

static void idle(const char *value)
{
	usleep(1000 * (unsigned int)strtoul(value, NULL, 10));
}

static void await(const char *value)
{
	while (access(value, F_OK))
		usleep(5000);
}

static void touch(const char *value)
{
	fflush(stdout);
	fclose(fopen(value, "w"));
}

static void ticks(const char *value)
{
	for (uint32_t i = 0; i < strtoul(value, NULL, 10); i++) {
		weft_trace(server, tick, i, &"tick"[i % 5], ((uint16_t[]){ 1, 2, 3 }), i % 4);
		if (i % 1000 == 999)
			usleep(500);
	}
}

/* The tests also take this for a span of --call. */
void serve(uint32_t id, void (*work)(const char *value), const char *value, bool prints);

__attribute__((noinline)) void serve(uint32_t id, void (*work)(const char *value),
				     const char *value, bool prints)
{
	uint64_t outer_ns = now_ns(), inner_ns;

	{
		weft_scope(server, request, id);
		inner_ns = now_ns();
		work(value);
		inner_ns = now_ns() - inner_ns;
	}
	outer_ns = now_ns() - outer_ns;
	if (prints)
		printf("%u %" PRIu64 " %" PRIu64 "\n", id, inner_ns, outer_ns);
}

static void sleeper(const char *value)
{
	serve(nr_requests++, idle, value, true);
}

static void jumper(const char *value)
{
	idle(value);
	longjmp(landing, 1);
}

static void jump(const char *value)
{
	if (!setjmp(landing))
		serve(nr_requests++, jumper, value, true);
}

static void *ender_run(void *span)
{
	weft_end(server, request, *(weft_span_t *)span);
	return NULL;
}

static void unscoped(const char *value, bool moves)
{
	uint64_t outer_ns = now_ns(), inner_ns;
	uint32_t id = nr_requests++;
	weft_span_t span = { 0 };
	pthread_t thread;

	if (moves)
		span = weft_begin(server, request, id);
	else
		weft_trace(server, request_begin, id);
	inner_ns = now_ns();
	idle(value);
	inner_ns = now_ns() - inner_ns;
	if (!moves)
		weft_trace(server, request_end);
	else if (!pthread_create(&thread, NULL, ender_run, &span))
		pthread_join(thread, NULL);
	printf("%u %" PRIu64 " %" PRIu64 "\n", id, inner_ns, now_ns() - outer_ns);
}

static void moved(const char *value)
{
	unscoped(value, true);
}

static void pair(const char *value)
{
	unscoped(value, false);
}

static void *holder_run(void *unused)
{
	int signal_number;
	sigset_t alarm;

	pthread_setname_np(pthread_self(), "holder");
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_mutex_lock(&lock);
	sem_post(&is_held);
	sigwait(&alarm, &signal_number);
	pthread_mutex_unlock(&lock);
	return NULL;
}

static void hold(const char *value)
{
	pthread_t thread;
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	sem_init(&is_held, 0, 0);
	if (pthread_create(&thread, NULL, holder_run, NULL))
		errx(1, "cannot make a thread");
	sem_wait(&is_held);
}

static void held(const char *value)
{
	long ms = strtol(value, NULL, 10);

	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { ms / 1000, ms % 1000 * 1000 } },
		  NULL);
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

static void outer(const char *value)
{
	(void)weft_begin(server, outer);
}

static const struct {
	const char *name;
	void (*work)(const char *value);
	enum {
		BETWEEN,
		WITHIN,
		MANY,
		MANY_SILENT
	} place;
} steps[] = {
	{ "fast", nothing, MANY },   { "flood", nothing, MANY_SILENT }, { "sleep", idle, WITHIN },
	{ "busy", ticks, WITHIN },   { "nested", sleeper, WITHIN },	{ "moved", moved, BETWEEN },
	{ "pair", pair, BETWEEN },   { "jump", jump, BETWEEN },		{ "held", held, WITHIN },
	{ "outer", outer, BETWEEN }, { "idle", idle, BETWEEN },		{ "touch", touch, BETWEEN },
	{ "await", await, BETWEEN }, { "hang", await, WITHIN },		{ "hold", hold, BETWEEN },
};

static void step_run(const char *name, const char *value)
{
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		unsigned long count = steps[i].place >= MANY ? strtoul(value, NULL, 10) : 1;

		if (strcmp(name, steps[i].name) != 0)
			continue;
		if (steps[i].place == BETWEEN)
			steps[i].work(value);
		while (steps[i].place != BETWEEN && count--)
			serve(nr_requests++, steps[i].work, value, steps[i].place != MANY_SILENT);
		return;
	}
	errx(2, "no step \"%s\"", name);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const char *name = strsep(&argv[i], "=");

		step_run(name, argv[i] ? argv[i] : "0");
	}
	return 0;
}
