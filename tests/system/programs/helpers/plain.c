// SPDX-License-Identifier: MIT
/* A program with no probes. Each scene prints the events that it should cause. */
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NR_TURNS 2000
#define HEX "0x%" PRIXPTR
#define AT(pointer) ((uintptr_t)(pointer))

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static const struct timespec past;

static void release(void *block)
{
	printf("free: { ptr = " HEX " }\n", AT(block));
	free(block);
}

static void *aligned(void *block, long align, int size_bytes)
{
	printf("memalign: { alignment = %ld, size = %d, ptr = " HEX " }\n", align, size_bytes,
	       AT(block));
	return block;
}

static int allocate(void)
{
	volatile size_t too_much = PTRDIFF_MAX;
	void *block = malloc(11);
	uintptr_t old = AT(block);

	printf("malloc: { size = 11, ptr = " HEX " }\n", old);
	block = realloc(block, 1 << 20);
	printf("realloc: { in_ptr = " HEX ", size = 1048576, ptr = " HEX " }\n", old, AT(block));
	release(block);
	block = calloc(3, 5);
	printf("calloc: { nmemb = 3, size = 5, ptr = " HEX " }\n", AT(block));
	release(block);
	release(aligned(memalign(64, 7), 64, 7));
	release(aligned(aligned_alloc(128, 256), 128, 256));
	release(aligned(valloc(9), getpagesize(), 9));
	if (posix_memalign(&block, 32, 13) || posix_memalign(&block, 3, 13) != EINVAL)
		return 1;
	printf("posix_memalign: { out_ptr = " HEX ", alignment = 32, size = 13, result = 0 }\n"
	       "posix_memalign: { out_ptr = 0x0, alignment = 3, size = 13, result = %d }\n",
	       AT(block), EINVAL);
	release(block);
	printf("malloc: { size = %zu, ptr = 0x0 }\n", too_much);
	return malloc(too_much) || errno != ENOMEM;
}

static void once(const char *event, const char *field, const void *lock, int status)
{
	printf("pthread_%s: { %s = " HEX ", status = %d }\n", event, field, AT(lock), status);
}

static void twice(const char *event, const char *field, const void *lock, int status)
{
	printf("pthread_%s_req: { %s = " HEX " }\n", event, field, AT(lock));
	printf("pthread_%s_acq: { %s = " HEX ", status = %d }\n", event, field, AT(lock), status);
}

static void timed(const char *event, const char *field, const void *lock, int status)
{
	printf("weft_timed: { lock = " HEX " }\n", AT(lock));
	twice(event, field, lock, status);
}

static void waited(int status)
{
	printf("pthread_cond_wait_req: { cond = " HEX ", mutex = " HEX " }\n", AT(&cond),
	       AT(&mutex));
	printf("pthread_cond_wait_acq: { cond = " HEX ", mutex = " HEX ", status = %d }\n",
	       AT(&cond), AT(&mutex), status);
}

static int lock(void)
{
	twice("mutex_lock", "mutex", &mutex, pthread_mutex_lock(&mutex));
	timed("mutex_lock", "mutex", &mutex, pthread_mutex_timedlock(&mutex, &past));
	once("mutex_trylock", "mutex", &mutex, pthread_mutex_trylock(&mutex));
	waited(pthread_cond_timedwait(&cond, &mutex, &past));
	waited(pthread_cond_clockwait(&cond, &mutex, CLOCK_MONOTONIC, &past));
	once("mutex_unlock", "mutex", &mutex, pthread_mutex_unlock(&mutex));
	once("mutex_unlock", "mutex", &mutex, pthread_mutex_unlock(&mutex));
	waited(pthread_cond_wait(&cond, &mutex));
	twice("rwlock_rdlock", "rwlock", &rwlock, pthread_rwlock_rdlock(&rwlock));
	once("rwlock_trywrlock", "rwlock", &rwlock, pthread_rwlock_trywrlock(&rwlock));
	timed("rwlock_wrlock", "rwlock", &rwlock, pthread_rwlock_timedwrlock(&rwlock, &past));
	once("rwlock_unlock", "rwlock", &rwlock, pthread_rwlock_unlock(&rwlock));
	twice("rwlock_wrlock", "rwlock", &rwlock, pthread_rwlock_wrlock(&rwlock));
	once("rwlock_tryrdlock", "rwlock", &rwlock, pthread_rwlock_tryrdlock(&rwlock));
	once("rwlock_unlock", "rwlock", &rwlock, pthread_rwlock_unlock(&rwlock));
	printf("pthread_cond_signal: { cond = " HEX " }\n", AT(&cond));
	printf("pthread_cond_broadcast: { cond = " HEX " }\n", AT(&cond));
	return pthread_cond_signal(&cond) || pthread_cond_broadcast(&cond);
}

static unsigned long turn;

static void *take_turns(void *parity)
{
	for (int i = 0; i < NR_TURNS; i++) {
		pthread_mutex_lock(&mutex);
		while (turn % 2 != AT(parity))
			pthread_cond_wait(&cond, &mutex);
		turn++;
		pthread_cond_signal(&cond);
		pthread_mutex_unlock(&mutex);
	}
	return NULL;
}

static void *wait_for_ever(void *unused)
{
	pthread_mutex_lock(&mutex);
	for (;;)
		pthread_cond_wait(&cond, &mutex);
	return NULL;
}

static int contend(void)
{
	pthread_t thread;
	void *result;

	pthread_create(&thread, NULL, take_turns, (void *)1);
	take_turns(NULL);
	pthread_join(thread, NULL);
	pthread_create(&thread, NULL, wait_for_ever, NULL);
	pthread_cancel(thread);
	pthread_join(thread, &result);
	return result != PTHREAD_CANCELED;
}

static int load(char **names)
{
	for (; *names; names++) {
		void *handle = dlopen(*names, RTLD_NOW);
		int (*which)(void) = handle ? (int (*)(void))dlsym(handle, "which") : NULL;

		if (which)
			printf("%d\n", which());
		else
			puts(dlerror());
		if (handle && dlclose(handle))
			return 1;
	}
	return 0;
}

int main(int argc, char **argv)
{
	static char buffer[BUFSIZ];

	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	if (!strcmp(argv[1], "allocate"))
		return allocate();
	if (!strcmp(argv[1], "lock"))
		return lock();
	return strcmp(argv[1], "contend") != 0 ? load(argv + 2) : contend();
}
