// SPDX-License-Identifier: MIT
/*
 * A server with no probes, in which a request is slow now and then. It ends after a minute.
 *
 *	cc -O2 -g -pthread -o server server.c
 *	./server &
 *	weft why -p $! --call 'handle_request(string path)' --slower-than 20ms
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NR_PAGES 6000

/* In a larger program, these functions would be in files of their own. */
#define APART __attribute__((noinline))

int handle_request(const char *path);
void rank_pages(void);

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static char names[NR_PAGES][16];
static unsigned int ranks[NR_PAGES];

/* It compares each page with every other. */
APART void rank_pages(void)
{
	for (int i = 0; i < NR_PAGES; i++) {
		ranks[i] = 0;
		for (int j = 0; j < NR_PAGES; j++)
			ranks[i] += strcmp(names[j], names[i]) < 0;
	}
}

static void *keep_index(void *unused)
{
	prctl(PR_SET_NAME, "indexer");
	while (!sleep(1)) {
		pthread_mutex_lock(&index_lock);
		rank_pages();
		pthread_mutex_unlock(&index_lock);
	}
	return unused;
}

APART int handle_request(const char *path)
{
	int rank = -1;

	pthread_mutex_lock(&index_lock);
	for (int i = 0; i < NR_PAGES; i++) {
		if (!strcmp(names[i], path))
			rank = (int)ranks[i];
	}
	pthread_mutex_unlock(&index_lock);
	return rank;
}

int main(void)
{
	time_t end = time(NULL) + 60;
	pthread_t indexer;

	for (int i = 0; i < NR_PAGES; i++)
		snprintf(names[i], sizeof(names[i]), "/page/%d", i);
	if (pthread_create(&indexer, NULL, keep_index, NULL))
		errx(1, "cannot start a thread");
	for (unsigned int i = 0; time(NULL) < end; i++) {
		if (handle_request(names[i * 7919 % NR_PAGES]) < 0)
			errx(1, "a page is missing");
		usleep(1000);
	}
	return 0;
}
