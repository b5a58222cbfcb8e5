// SPDX-License-Identifier: MIT
/*
 * Is slow in six ways, each under a span of its own. It prints, as JSON, what it measured of each
 * by other means than the trace.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/wait.h>

#include <weft/weft.h>

#include "testing.h"

#define MS 1000000LL
#define NR_PAGES 4000

WEFT_SPAN(planted, sleep, (u32, ms));
WEFT_SPAN(planted, rival);
WEFT_SPAN(planted, mutex);
WEFT_SPAN(planted, read);
WEFT_SPAN(planted, faults, (u32, pages));
WEFT_SPAN(planted, tick, (u32, n));

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int holder_tid;
static void *volatile leaked;

static long long clock_ns(clockid_t clock)
{
	struct timespec now;

	CHECK(!clock_gettime(clock, &now));
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void sleep_until(long long ns)
{
	struct timespec until = { (time_t)(ns / (1000 * MS)), (long)(ns % (1000 * MS)) };

	CHECK(!clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL));
}

static void sleep_ms(long long ms)
{
	sleep_until(clock_ns(CLOCK_MONOTONIC) + ms * MS);
}

static void await_sleep(pid_t pid)
{
	char path[32], text[256];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	do {
		FILE *file = fopen(path, "r");

		CHECK(file && fgets(text, sizeof(text), file) && !fclose(file));
		sleep_ms(1);
	} while (!strstr(text, ") S "));
}

static void plant_sleep(void)
{
	weft_scope(planted, sleep, 300);

	sleep_ms(300);
}

static void plant_rival(void)
{
	long long own_ns, rival_ns;
	cpu_set_t all, one;
	clockid_t clock;
	int ready[2];
	pid_t rival;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(!sched_getaffinity(0, sizeof(all), &all) && !sched_setaffinity(0, sizeof(one), &one));
	CHECK(!pipe(ready) && (rival = fork()) >= 0);
	if (!rival) {
		prctl(PR_SET_NAME, "rival");
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		CHECK(write(ready[1], "", 1) == 1);
		for (;;)
			__asm__ volatile("");
	}
	CHECK(read(ready[0], &(char){ 0 }, 1) == 1 && !clock_getcpuclockid(rival, &clock));
	{
		weft_scope(planted, rival);

		rival_ns = clock_ns(clock);
		own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		while (clock_ns(CLOCK_THREAD_CPUTIME_ID) - own_ns < 100 * MS) {
			for (int i = 0; i < 200000; i++)
				__asm__ volatile("");
		}
		own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - own_ns;
		rival_ns = clock_ns(clock) - rival_ns;
	}
	CHECK(!kill(rival, SIGKILL) && waitpid(rival, NULL, 0) == rival);
	CHECK(!sched_setaffinity(0, sizeof(all), &all));
	printf("\"rival\": %d, \"rival_ns\": %lld, \"own_ns\": %lld, ", rival, rival_ns, own_ns);
}

static __attribute__((noinline)) void *hold_table(void *unused)
{
	prctl(PR_SET_NAME, "holder");
	CHECK(!pthread_mutex_lock(&table_lock));
	__atomic_store_n(&holder_tid, gettid(), __ATOMIC_RELEASE);
	await_sleep(getpid());
	sleep_ms(200);
	CHECK(!pthread_mutex_unlock(&table_lock));
	return NULL;
}

static void plant_mutex(void)
{
	pthread_t holder;

	CHECK(!pthread_create(&holder, NULL, hold_table, NULL));
	while (!__atomic_load_n(&holder_tid, __ATOMIC_ACQUIRE))
		sched_yield();
	{
		weft_scope(planted, mutex);

		CHECK(!pthread_mutex_lock(&table_lock) && !pthread_mutex_unlock(&table_lock));
	}
	CHECK(!pthread_join(holder, NULL));
	printf("\"holder\": %d, ", holder_tid);
}

static void plant_read(void)
{
	pid_t writer;
	int ends[2];

	CHECK(!pipe(ends) && (writer = fork()) >= 0);
	if (!writer) {
		prctl(PR_SET_NAME, "writer");
		await_sleep(getppid());
		sleep_ms(150);
		_exit(write(ends[1], "", 1) != 1);
	}
	{
		weft_scope(planted, read);

		CHECK(read(ends[0], &(char){ 0 }, 1) == 1);
	}
	CHECK(waitpid(writer, NULL, 0) == writer);
	printf("\"writer\": %d, ", writer);
}

static void plant_faults(void)
{
	size_t page_bytes = (size_t)getpagesize();
	volatile char *pages = mmap(NULL, NR_PAGES * page_bytes, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long long faults_ns = 0;

	CHECK(pages != MAP_FAILED);
	madvise((void *)pages, NR_PAGES * page_bytes, MADV_NOHUGEPAGE);
	weft_trace(planted, faults_begin, NR_PAGES);
	for (long long i = 0, then_ns = clock_ns(CLOCK_MONOTONIC), took_ns; i < NR_PAGES; i++) {
		pages[(size_t)i * page_bytes] = 1;
		then_ns += took_ns = clock_ns(CLOCK_MONOTONIC) - then_ns;
		/* In any longer one, the thread or the whole machine was held up. */
		faults_ns += took_ns < MS / 5 ? took_ns : 0;
	}
	weft_trace(planted, faults_end);
	printf("\"faults_ns\": %lld, ", faults_ns);
}

/* Ticks every 50 ms, but once lingers for 250 ms after its span. */
static void plant_ticks(void)
{
	long long due_ns = clock_ns(CLOCK_MONOTONIC);

	for (unsigned int n = 0; n < 24; n++) {
		sleep_until(due_ns += 50 * MS);
		weft_trace(planted, tick_begin, n);
		weft_trace(planted, tick_end);
		if (n == 12) {
			CHECK(!select(0, NULL, NULL, NULL, &(struct timeval){ .tv_usec = 250000 }));
			due_ns = clock_ns(CLOCK_MONOTONIC) - 50 * MS;
		}
	}
}

static __attribute__((noinline)) void leak_blocks(void)
{
	for (int i = 0; i < 7; i++) {
		leaked = malloc(500);
		free(leaked);
		leaked = malloc(100000);
		__asm__ volatile("" : "+r"(i));
	}
}

int main(void)
{
	printf("{ ");
	plant_sleep();
	plant_rival();
	plant_mutex();
	plant_read();
	plant_faults();
	plant_ticks();
	leak_blocks();
	printf("\"pid\": %d }\n", getpid());
	return 0;
}
