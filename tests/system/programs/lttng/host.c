// SPDX-License-Identifier: MIT
/*
 * Usage: host STEP...
 * Loads plugins and fires their tracepoints, which it numbers from 1. It links no tracer.
 *
 *	+FILE		dlopen
 *	-FILE		dlclose, which must unload it
 *	!FILE		call its fire()
 *	>FILE		the same in a thread, which lingers inside the probe for 0.3 s
 *	*FILE		start a thread that calls it until the host exits
 *	=		wait until one of those threads has made a whole call
 *	$COMMAND	run a shell command
 *	#		print the kilobytes that are mapped, and that malloc has handed out
 *	[N ... ]	repeat N times
 */
#include <dlfcn.h>
#include <err.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef void fire_fn(int n, int (*inside)(int n));

static sem_t is_inside;
static pthread_t lingerer;
static int count;
static atomic_bool is_call_awaited;
static sem_t has_called;

static void *handle_of(const char *path)
{
	void *handle = dlopen(path, RTLD_NOW | RTLD_NOLOAD);

	if (handle)
		dlclose(handle);
	return handle;
}

static fire_fn *fire_of(const char *path)
{
	void *handle = handle_of(path), *fire = handle ? dlsym(handle, "fire") : NULL;

	if (!fire)
		errx(1, "%s is not a loaded caller", path);
	return (fire_fn *)fire;
}

static int linger(int n)
{
	sem_post(&is_inside);
	usleep(300000);
	return n;
}

static void *fire_slowly(void *fire)
{
	((fire_fn *)fire)(++count, linger);
	return NULL;
}

static void *fire_for_ever(void *fire)
{
	for (;;) {
		bool awaited = is_call_awaited && atomic_exchange(&is_call_awaited, false);

		((fire_fn *)fire)(0, NULL);
		if (awaited)
			sem_post(&has_called);
	}
	return NULL;
}

static void print_memory(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128];

	if (!file || !fgets(line, sizeof(line), file))
		err(1, "statm");
	fclose(file);
	printf("%ld %zu\n", strtol(line, NULL, 10) * (getpagesize() / 1024),
	       mallinfo2().uordblks / 1024);
}

static void step(char kind, const char *operand)
{
	pthread_t thread;

	switch (kind) {
	case '+':
		if (!dlopen(operand, RTLD_NOW))
			errx(1, "%s", dlerror());
		break;
	case '-':
		if (dlclose(handle_of(operand)) || handle_of(operand))
			errx(1, "%s is still loaded", operand);
		break;
	case '!':
		fire_of(operand)(++count, NULL);
		break;
	case '>':
		pthread_create(&lingerer, NULL, fire_slowly, (void *)fire_of(operand));
		sem_wait(&is_inside);
		break;
	case '*':
		pthread_create(&thread, NULL, fire_for_ever, (void *)fire_of(operand));
		break;
	case '=':
		is_call_awaited = true;
		sem_wait(&has_called);
		break;
	case '$':
		if (system(operand)) /* NOLINT(cert-env33-c): the test's own command */
			errx(1, "%s failed", operand);
		break;
	case '#':
		print_memory();
		break;
	default:
		errx(2, "unknown step %c", kind);
	}
}

int main(int argc, char **argv)
{
	long nr_laps = 0;
	int loop = 0;

	sem_init(&is_inside, 0, 0);
	sem_init(&has_called, 0, 0);
	setvbuf(stdout, NULL, _IONBF, 0);
	unsetenv("LD_PRELOAD");
	for (int i = 1; i < argc; i++) {
		if (argv[i][0] == '[') {
			nr_laps = strtol(argv[i] + 1, NULL, 10);
			loop = i;
		} else if (argv[i][0] == ']') {
			i = --nr_laps ? loop : i;
		} else {
			step(argv[i][0], argv[i] + 1);
		}
	}
	return lingerer ? pthread_join(lingerer, NULL) : 0;
}
