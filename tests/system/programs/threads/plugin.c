// SPDX-License-Identifier: MIT
/* Detached threads that emit up to their last moment, while others keep preempting them. */
#include "plugin.h"

#include <dirent.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "../sequence.h"

#define EVENTS_PER_THREAD 12
/* More at once than libweft's first pool of rseq areas holds. */
#define THREADS_PER_WAVE 100

static struct {
	uint32_t nr_writers;
	struct {
		pid_t pid, tid;
	} ids[MAX_WRITERS];
} * shared;

static pthread_key_t key;
static pthread_barrier_t barrier;

static __attribute__((constructor)) void plugin_init(void)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	CHECK(shared != MAP_FAILED);
}

void plugin_emit(void)
{
	uint32_t writer = __atomic_fetch_add(&shared->nr_writers, 1, __ATOMIC_RELAXED);

	CHECK(writer < MAX_WRITERS);
	shared->ids[writer].pid = getpid();
	shared->ids[writer].tid = (pid_t)syscall(SYS_gettid);
	for (uint64_t n = 0; n < EVENTS_PER_THREAD; n++)
		sequence_emit(writer, n);
}

static void emit_at_exit(void *value)
{
	plugin_emit();
}

/* Every other thread has its first event in a destructor. */
static void *work(void *early)
{
	if (early)
		plugin_emit();
	pthread_barrier_wait(&barrier);
	CHECK(!pthread_setspecific(key, &key));
	return NULL;
}

static bool is_alone(void)
{
	DIR *tasks = opendir("/proc/self/task");
	int nr_entries = 0;

	CHECK(tasks);
	while (readdir(tasks))
		nr_entries++;
	closedir(tasks);
	return nr_entries == 3;
}

static void wave_run(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	CHECK(!pthread_attr_init(&attributes));
	CHECK(!pthread_attr_setstacksize(&attributes, 128 * 1024UL));
	CHECK(!pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED));
	for (int i = 0; i < THREADS_PER_WAVE; i++)
		CHECK(!pthread_create(&thread, &attributes, work, i % 4 ? &key : NULL));
	while (!is_alone())
		usleep(20);
}

static uint64_t mapped_pages(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];

	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoull(line, NULL, 10);
}

void plugin_run(unsigned int nr_threads)
{
	uint64_t nr_pages;
	pid_t child;

	CHECK(!pthread_key_create(&key, emit_at_exit));
	CHECK(!pthread_barrier_init(&barrier, NULL, THREADS_PER_WAVE));
	wave_run();
	nr_pages = mapped_pages();
	for (unsigned int done = 2 * THREADS_PER_WAVE; done < nr_threads; done += THREADS_PER_WAVE)
		wave_run();
	fprintf(stderr, "threads: grew by %" PRId64 " pages\n",
		(int64_t)(mapped_pages() - nr_pages));

	/* The child's thread keeps an area that was taken under another id, which is soon dead. */
	child = fork_flushed();
	if (!child) {
		wave_run();
		plugin_emit();
		_exit(0);
	}
	CHECK(wait_for(child) == 0);
	for (uint32_t i = 0; i < shared->nr_writers; i++)
		sequence_list(shared->ids[i].pid, shared->ids[i].tid, EVENTS_PER_THREAD,
			      EVENTS_PER_THREAD);
}
