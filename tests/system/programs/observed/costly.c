// SPDX-License-Identifier: MIT
/*
 * Usage: costly WAY...
 *
 * Serves many fast requests, and then a slow one for each WAY. Each way has its time in a function
 * of its own. Work is measured in CPU time, so that it gets as many samples on a busy machine.
 */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include <weft/weft.h>

#include "../testing.h"

#define APART __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

#define WORK_MS 150
#define NR_FAST 200

/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")

WEFT_SPAN(costly, request, (string, way));

static volatile unsigned long sink;
static sem_t answered;

static APART long long used_us(void)
{
	struct timespec now;

	CHECK(!clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now));
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* A macro, since it must be no frame. Each use differs, so that the compiler merges none. */
#define WORK(us)                                                     \
	for (long long until = used_us() + (us); used_us() < until;) \
		for (int round = 0; round < 100000; round++)         \
	sink += __LINE__

static APART void check_request(void)
{
	WORK(100);
}

static int compare_rows(const void *first, const void *second)
{
	WORK(WORK_MS * 1000 / 12);
	return *(const int *)first - *(const int *)second;
}

static APART void sort_rows(void)
{
	int rows[] = { 7, 6, 5, 4, 3, 2, 1, 0 };

	qsort(rows, 8, sizeof(*rows), compare_rows);
	STAY();
}

static APART void copy_rows(void)
{
	static char rows[2][1 << 16];
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;

	for (long long until = used_us() + WORK_MS * 1000LL; used_us() < until;) {
		for (int i = 0; i < 100; i++)
			copy(rows[0], rows[1], sizeof(rows[0]));
	}
}

static APART void weigh_leaf(void)
{
	WORK(WORK_MS * 1000 / 10);
}

static void (*volatile next_node)(int depth);

static APART void walk_list(int depth)
{
	next_node(depth);
	STAY();
}

static APART void walk_tree(int depth)
{
	if (depth)
		walk_list(depth - 1);
	else
		weigh_leaf();
	STAY();
}

static APART void walk_forest(void)
{
	next_node = walk_tree;
	for (int depth = 10; depth < 20; depth++)
		walk_tree(depth);
}

INLINED void mix_bits(void)
{
	WORK(WORK_MS * 1000LL);
}

INLINED void hash_row(void)
{
	mix_bits();
}

static APART void hash_rows(void)
{
	hash_row();
}

static APART void save_rows(void)
{
	static char rows[1 << 20];
	int fd = open("rows", O_WRONLY | O_CREAT, 0600);

	for (int i = 0; i < 8; i++)
		CHECK(write(fd, rows, sizeof(rows)) == sizeof(rows) && !fsync(fd));
	CHECK(!close(fd));
}

static APART void back_off(void)
{
	CHECK(!usleep(WORK_MS * 2000));
}

static APART void find_answer(void)
{
	WORK(WORK_MS * 1000LL);
}

static void *answer(void *unused)
{
	prctl(PR_SET_NAME, "answerer");
	find_answer();
	CHECK(!sem_post(&answered));
	return unused;
}

static APART void ask_other(void)
{
	pthread_t other;

	CHECK(!pthread_create(&other, NULL, answer, NULL) && !sem_wait(&answered));
	CHECK(!pthread_join(other, NULL));
}

static const struct way {
	const char *name;
	void (*run)(void);
} ways[] = {
	{ "sort", sort_rows },	  { "copy", copy_rows }, { "recursion", walk_forest },
	{ "inlined", hash_rows }, { "sync", save_rows }, { "sleep", back_off },
	{ "held", ask_other },
};

static APART void serve(const char *name)
{
	weft_scope(costly, request, name);

	check_request();
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++) {
		if (!strcmp(name, ways[i].name))
			ways[i].run();
	}
}

static APART void serve_all(char **names)
{
	for (int i = 0; i < NR_FAST; i++)
		serve("none");
	while (*names)
		serve(*names++);
}

int main(int argc, char **argv)
{
	CHECK(!sem_init(&answered, 0, 0));
	serve_all(argv + 1);
	return 0;
}
