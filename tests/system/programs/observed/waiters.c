// SPDX-License-Identifier: MIT
/*
 * Threads that wait for each other, in a program with no probes. One CPU is enough. It prints the
 * threads' ids as JSON. serve_request() is the slow call.
 *
 *	chain		front waits for middle, which waits for back, which runs grind_index()
 *	inversion	high waits for low, while medium has their CPU and runs crunch_numbers()
 *	inheritance	the same with a lock that passes on priorities, so low runs finish_update()
 *	pool COUNT	COUNT workers sleep in await_work(), and one thread runs grind_index(),
 *			until the input ends
 */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <time.h>

#include "../testing.h"

#if __has_attribute(noipa)
#define APART __attribute__((noipa))
#else
#define APART __attribute__((noinline))
#endif

/* This keeps the call before it from being a tail call. */
#define STAY() __asm__ volatile("" ::: "memory")

#define BUSY_NS 150000000

struct role {
	const char *name;
	void (*play)(void);
	int priority; /* real-time, or 0 */
	pthread_t thread;
	_Atomic pid_t tid;
};

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
static sem_t started, cues[3];
static _Atomic pid_t about_to_wait[2];
static atomic_bool is_over;

static int64_t cpu_time_ns(void)
{
	struct timespec now;

	CHECK(!clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now));
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* An inlined function would be named in place of its caller. */
#define COMPUTE()                                                                         \
	do {                                                                              \
		for (int64_t end_ns = cpu_time_ns() + BUSY_NS; cpu_time_ns() < end_ns;) { \
			for (int i = 0; i < 1000000; i++)                                 \
				STAY();                                                   \
		}                                                                         \
	} while (0)

static APART void grind_index(void)
{
	COMPUTE();
}

static APART void crunch_numbers(void)
{
	COMPUTE();
}

static APART void finish_update(void)
{
	COMPUTE();
}

static APART void serve_request(int id)
{
	about_to_wait[0] = gettid();
	pthread_mutex_lock(&outer);
	pthread_mutex_unlock(&outer);
	__asm__ volatile("" : : "r"(id) : "memory");
}

static APART void refill_cache(void)
{
	about_to_wait[1] = gettid();
	pthread_mutex_lock(&inner);
	pthread_mutex_unlock(&inner);
	STAY();
}

static APART void await_work(void)
{
	sem_wait(&cues[0]);
	STAY();
}

static bool is_asleep(pid_t tid)
{
	char text[512] = "";
	int fd;

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", tid);
	fd = open(text, O_RDONLY);
	CHECK(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strrchr(text, ')')[2] == 'S';
}

static void back(void)
{
	pthread_mutex_lock(&inner);
	sem_post(&cues[1]);
	for (size_t i = 0; i < ARRAY_SIZE(about_to_wait); i++) {
		while (!about_to_wait[i] || !is_asleep(about_to_wait[i]))
			usleep(100);
	}
	grind_index();
	pthread_mutex_unlock(&inner);
}

static void middle(void)
{
	sem_wait(&cues[1]);
	pthread_mutex_lock(&outer);
	sem_post(&cues[0]);
	refill_cache();
	pthread_mutex_unlock(&outer);
}

static void front(void)
{
	sem_wait(&cues[0]);
	serve_request(7);
}

static void low(void)
{
	pthread_mutex_lock(&outer);
	sem_post(&cues[0]);
	finish_update();
	pthread_mutex_unlock(&outer);
}

static void medium(void)
{
	sem_wait(&cues[1]);
	crunch_numbers();
	STAY();
}

static void high(void)
{
	sem_wait(&cues[0]);
	sem_post(&cues[1]);
	serve_request(7);
}

static void grinder(void)
{
	while (!is_over)
		grind_index();
}

static void *role_play(void *data)
{
	struct role *role = data;

	prctl(PR_SET_NAME, role->name);
	role->tid = gettid();
	if (role->priority &&
	    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ role->priority }))
		err(3, "SCHED_FIFO");
	sem_post(&started);
	role->play();
	return NULL;
}

static void role_start(struct role *role)
{
	CHECK(!pthread_create(&role->thread, NULL, role_play, role));
	sem_wait(&started);
}

static void roles_play(struct role *roles, size_t count)
{
	for (size_t i = 0; i < count; i++)
		role_start(&roles[i]);
	for (size_t i = 0; i < count; i++) {
		pthread_join(roles[i].thread, NULL);
		printf("%s\"%s\": %d", i ? ", " : "{", roles[i].name, roles[i].tid);
	}
	puts("}");
}

static void chain(char **args)
{
	struct role roles[] = { { .name = "front", .play = front },
				{ .name = "middle", .play = middle },
				{ .name = "back", .play = back } };

	roles_play(roles, ARRAY_SIZE(roles));
}

static void inversion(char **args)
{
	struct role roles[] = { { .name = "high", .play = high, .priority = 30 },
				{ .name = "medium", .play = medium, .priority = 20 },
				{ .name = "low", .play = low, .priority = 10 } };

	pin(0, sched_getcpu());
	roles_play(roles, ARRAY_SIZE(roles));
}

static void inheritance(char **args)
{
	pthread_mutexattr_t kind;

	pthread_mutexattr_init(&kind);
	CHECK(!pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT));
	CHECK(!pthread_mutex_init(&outer, &kind));
	inversion(args);
}

static void pool(char **args)
{
	size_t count = number(args[0]);
	struct role *workers = calloc(count, sizeof(*workers));
	struct role busy = { .name = "grinder", .play = grinder };
	char name[32];

	CHECK(workers);
	for (size_t i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "worker-%zu", i);
		workers[i].name = name;
		workers[i].play = await_work;
		role_start(&workers[i]);
	}
	for (size_t i = 0; i < count; i++) {
		while (!is_asleep(workers[i].tid))
			usleep(100);
	}
	role_start(&busy);
	printf("{\"grinder\": %d}\n", busy.tid);
	fflush(stdout);
	while (getchar() != EOF)
		;
	is_over = true;
	pthread_join(busy.thread, NULL);
	free(workers);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "chain", chain, 0 },
		{ "inversion", inversion, 0 },
		{ "inheritance", inheritance, 0 },
		{ "pool", pool, 1 },
	};

	sem_init(&started, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(cues); i++)
		sem_init(&cues[i], 0, 0);
	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
