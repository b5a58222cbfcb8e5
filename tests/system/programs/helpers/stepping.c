// SPDX-License-Identifier: MIT
/*
 * Usage: stepping kinds|ceiling
 *
 * Waits for mutexes that another thread holds, and checks what each wait leaves behind. It prints
 * each mutex with its holder. Linked with -rdynamic, it tells the lock helper that every event
 * persists, and learns from that question when a step has ended.
 */
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t mutexes[8], *mutex = mutexes;
static sem_t held, asked;
static bool dies, has_ceiling;

int weft_event_persists(const void *event);

/* The helper asks before its first step, again as that begins, and then after each. */
int weft_event_persists(const void *event)
{
	sem_post(&asked);
	return 1;
}

static void *hold(void *unused)
{
	int status = pthread_mutex_lock(mutex);

	printf("mutex = %p, owner = %ld\n", (void *)mutex, syscall(SYS_gettid));
	while (!sem_trywait(&asked))
		;
	sem_post(&held);
	if (has_ceiling)
		usleep(500000);
	for (int i = 0; !has_ceiling && i < 3; i++)
		sem_wait(&asked);
	if (status == EOWNERDEAD)
		pthread_mutex_consistent(mutex);
	if (!dies)
		pthread_mutex_unlock(mutex);
	return NULL;
}

static void *abandon(void *unused)
{
	pthread_mutex_lock(mutex);
	return NULL;
}

static void mutex_make(int type, int protocol, int robustness)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, type);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	pthread_mutexattr_setprioceiling(&attributes, 2);
	pthread_mutexattr_setrobust(&attributes, robustness);
	assert(!pthread_mutex_init(++mutex, &attributes));
}

static void contend(int expected)
{
	pthread_t holder;

	dies = expected == EOWNERDEAD;
	assert(!pthread_create(&holder, NULL, hold, NULL));
	sem_wait(&held);
	errno = EXDEV;
	assert(pthread_mutex_lock(mutex) == expected && errno == EXDEV);
	pthread_join(holder, NULL);
}

static void kinds(void)
{
	pthread_t thread;

	mutex_make(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
	contend(0);
	mutex_make(PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
	contend(0);
	assert(!pthread_mutex_lock(mutex));
	mutex_make(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
	contend(0);
	assert(pthread_mutex_lock(mutex) == EDEADLK);
	mutex_make(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
	contend(EOWNERDEAD);

	/* This one's holder has it from a thread that died. */
	mutex_make(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
	assert(!pthread_create(&thread, NULL, abandon, NULL));
	pthread_join(thread, NULL);
	contend(0);
}

static void ceiling(void)
{
	struct sched_param parameters;

	has_ceiling = true;
	mutex_make(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_PROTECT, PTHREAD_MUTEX_STALLED);
	contend(0);
	pthread_mutex_unlock(mutex);
	sched_getparam(0, &parameters);
	assert(parameters.sched_priority == 1);
}

int main(int argc, char **argv)
{
	sem_init(&held, 0, 0);
	sem_init(&asked, 0, 0);
	if (argc == 2 && !strcmp(argv[1], "ceiling"))
		ceiling();
	else
		kinds();
	return 0;
}
