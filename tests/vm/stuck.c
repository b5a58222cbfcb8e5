// SPDX-License-Identifier: MIT
/*
 * Usage: stuck spin|deadlock
 *
 * A service on two CPUs that feeds /dev/watchdog, and then hangs. Meanwhile another of its threads
 * goes on with spans and locks, and overwrites the second CPU's ring many times.
 */
#include <fcntl.h>
#include <linux/watchdog.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/ioctl.h>

#include <weft/weft.h>

#include "tests/system/programs/testing.h"

WEFT_SPAN(plant, step, (i32, n));
WEFT_SPAN(plant, chore, (i32, n));

#define TIMEOUT_S 4
#define LAST_STEP 5

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t chore_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t has_state, has_log;
static bool is_deadlock;
static int watchdog;

static void thread_begin(const char *name, int cpu, int priority)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	pthread_setname_np(pthread_self(), name);
	CHECK(!sched_setaffinity(0, sizeof(one), &one));
	CHECK(!priority || !sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority }));
	dprintf(STDOUT_FILENO, "truth: %s %d\n", name, gettid());
}

static __attribute__((noinline)) void state_update(int n)
{
	weft_scope(plant, step, n);

	pthread_mutex_lock(&state_lock);
	if (n == LAST_STEP) {
		sem_post(&has_state);
		while (!is_deadlock)
			__asm__ volatile("" ::: "memory");
		sem_wait(&has_log);
		pthread_mutex_lock(&log_lock);
	}
	pthread_mutex_unlock(&state_lock);
}

static void *control_run(void *unused)
{
	thread_begin("control", 0, 50);
	for (int n = 0;; n++) {
		usleep(1000);
		state_update(n);
	}
	return NULL;
}

static void *chores_run(void *unused)
{
	thread_begin("chores", 1, 0);
	for (int n = 0;; n++) {
		weft_scope(plant, chore, n);

		pthread_mutex_lock(&chore_lock);
		pthread_mutex_unlock(&chore_lock);
		if (n % 16 == 0)
			usleep(10000);
	}
	return NULL;
}

static __attribute__((noinline)) void watchdog_feed(void)
{
	pthread_mutex_lock(&log_lock);
	sem_post(&has_log);
	pthread_mutex_lock(&state_lock);
	CHECK(write(watchdog, "", 1) == 1);
}

/* The watchdog starts only once the hang is sure, so that no slow guest is reset too early. */
int main(int argc, char **argv)
{
	CHECK(argc == 2 && !sem_init(&has_state, 0, 0) && !sem_init(&has_log, 0, 0));
	is_deadlock = !strcmp(argv[1], "deadlock");
	thread_begin("feeder", 1, 0);
	CHECK(!pthread_create(&(pthread_t){ 0 }, NULL, chores_run, NULL));
	CHECK(!pthread_create(&(pthread_t){ 0 }, NULL, control_run, NULL));
	sem_wait(&has_state);
	dprintf(STDOUT_FILENO, "truth: stuck\n");
	CHECK((watchdog = open("/dev/watchdog", O_WRONLY)) >= 0);
	CHECK(!ioctl(watchdog, WDIOC_SETTIMEOUT, &(int){ TIMEOUT_S }));
	watchdog_feed();
}
