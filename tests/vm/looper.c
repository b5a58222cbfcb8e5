// SPDX-License-Identifier: MIT
/*
 * A 1 kHz control loop on one CPU, with seven planted overruns of three causes. It prints a line of
 * JSON for each. Every cycle also waits for its sensor, which is the largest part of it, and of one
 * of the overruns too.
 */
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include <weft/weft.h>

#include "tests/system/programs/testing.h"

WEFT_SPAN(loop, cycle, (i32, n));

#define NR_CYCLES 400
#define US 1000L
#define PERIOD_NS (1000 * US)
#define SENSOR_NS (500 * US)

enum trouble {
	RIVAL,
	LOCK,
	READ,
	NR_TROUBLES
};

static const struct plant {
	int cycle;
	enum trouble trouble;
	long ns;
} plants[] = {
	{ 40, RIVAL, 2000 * US },  { 85, LOCK, 3000 * US },  { 130, READ, 1500 * US },
	{ 175, RIVAL, 380 * US },  { 220, LOCK, 1200 * US }, { 290, READ, 4000 * US },
	{ 350, RIVAL, 5000 * US },
};

/* Before this cycle is due, the rival takes the CPU. The cycle itself is as short as any. */
#define LATE_CYCLE 320
#define LATE_NS (3000 * US)

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t calls[NR_TROUBLES];
static pid_t tids[NR_TROUBLES];
static long trouble_ns;
static int fds[2];

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void sleep_until(int64_t ns)
{
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){ (time_t)(ns / 1000000000), (long)(ns % 1000000000) },
			NULL);
}

static void priority_set(int priority)
{
	CHECK(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority }));
}

static __attribute__((noinline)) void table_rewrite(int64_t end_ns)
{
	pthread_mutex_lock(&table_lock);
	sleep_until(end_ns);
	CHECK(!pthread_mutex_unlock(&table_lock));
}

/* Each has a higher priority than the loop, so it starts as soon as it is called. */
static void *trouble_make(void *arg)
{
	static const char *const names[] = { "rival", "holder", "writer" };
	enum trouble trouble = (enum trouble)(uintptr_t)arg;

	pthread_setname_np(pthread_self(), names[trouble]);
	tids[trouble] = gettid();
	priority_set(60);
	while (!sem_wait(&calls[trouble])) {
		int64_t end_ns = now_ns() + trouble_ns;

		if (trouble == LOCK) {
			table_rewrite(end_ns);
		} else if (trouble == READ) {
			sleep_until(end_ns);
			CHECK(write(fds[1], "", 1) == 1);
		}
		while (now_ns() < end_ns)
			;
	}
	return NULL;
}

static void trouble_call(enum trouble trouble, long ns)
{
	trouble_ns = ns;
	sem_post(&calls[trouble]);
}

static void cycle_run(int n, const struct plant *plant)
{
	weft_scope(loop, cycle, n);
	char byte;

	sleep_until(now_ns() + SENSOR_NS);
	if (plant)
		trouble_call(plant->trouble, plant->ns);
	if (!plant || plant->trouble != READ)
		CHECK(write(fds[1], "", 1) == 1);
	CHECK(read(fds[0], &byte, 1) == 1);
	pthread_mutex_lock(&table_lock);
	pthread_mutex_unlock(&table_lock);
}

int main(void)
{
	const struct plant *next = plants, *end = plants + ARRAY_SIZE(plants);
	int64_t due_ns;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(!sched_setaffinity(0, sizeof(one), &one) && !pipe(fds));
	priority_set(50);
	for (uintptr_t i = 0; i < NR_TROUBLES; i++)
		CHECK(!sem_init(&calls[i], 0, 0) &&
		      !pthread_create(&(pthread_t){ 0 }, NULL, trouble_make, (void *)i));
	due_ns = now_ns() + 20 * PERIOD_NS;
	for (int n = 0; n < NR_CYCLES; n++) {
		if (n == LATE_CYCLE)
			trouble_call(RIVAL, LATE_NS);
		sleep_until(due_ns);
		cycle_run(n, next < end && next->cycle == n ? next++ : NULL);
		do
			due_ns += PERIOD_NS;
		while (due_ns < now_ns());
	}
	for (next = plants; next < end; next++)
		printf("{\"n\": %d, \"trouble\": %d, \"tid\": %d, \"ns\": %ld}\n", next->cycle,
		       next->trouble, tids[next->trouble], next->ns);
}
