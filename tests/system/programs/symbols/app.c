// SPDX-License-Identifier: MIT
/* Takes the steps that its arguments name. Only main() and the function named after COLOUR are
 * recorded. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef COLOUR
#define COLOUR grey
#endif
#ifndef STATUS
#define STATUS 2
#endif
#ifndef PADDING
#define PADDING 1
#endif
#define JOIN(colour, name) colour##_##name
#define NAMED(colour, name) JOIN(colour, name)
#define UNSEEN static __attribute__((no_instrument_function))

#define NR_RACES 300
#define NR_FLOOD_CALLS 100000

char padding[PADDING];
static void *kept_library;

static void NAMED(COLOUR, work)(void)
{
}

UNSEEN void check(int holds)
{
	if (!holds)
		exit(STATUS);
}

UNSEEN void flood(void)
{
	for (int i = 0; i < NR_FLOOD_CALLS; i++)
		NAMED(COLOUR, work)();
}

UNSEEN void *library_open(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	check(library != NULL);
	return library;
}

/* Returns the function that it has called. */
UNSEEN void *library_call(void *library)
{
	void (*work)(void) = *(void (**)(void))dlsym(library, "work");

	work();
	return work;
}

UNSEEN void plugin_use(const char *path)
{
	void *library = library_open(path);

	library_call(library);
	dlclose(library);
}

UNSEEN void *racer_run(void *path)
{
	for (int i = 0; i < NR_RACES; i++)
		plugin_use(path);
	return NULL;
}

UNSEEN void race(char *first, char *second)
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, racer_run, first));
	racer_run(second);
	pthread_join(thread, NULL);
}

/* Only the child returns. */
UNSEEN void child_become(void)
{
	int status;

	if (fork())
		_exit(wait(&status) < 0 || status);
}

UNSEEN void await(const char *path)
{
	puts("ready");
	fflush(stdout);
	while (access(path, F_OK))
		usleep(10000);
}

UNSEEN int memory_copy(const char *path)
{
	int fd = memfd_create("app", 0);

	check(sendfile(fd, open(path, O_RDONLY), NULL, 1 << 30) > 0);
	return fd;
}

/* The address of a kept library's function outlasts exec in the environment. */
UNSEEN void keep(const char *path)
{
	char text[32];

	kept_library = library_open(path);
	snprintf(text, sizeof(text), "%p", library_call(kept_library));
	setenv("KEPT", text, 1);
}

/* Records an entry at that address, through the hook in @library. */
UNSEEN void mark(void *library)
{
	void (*enter)(void *, void *) = dlsym(library, "__cyg_profile_func_enter");
	const char *kept = getenv("KEPT");

	enter((void *)strtoul(kept ? kept : "", NULL, 0), NULL);
}

int main(int argc, char **argv)
{
	void *hooks = RTLD_DEFAULT;

	while (*++argv) {
		const char *step = *argv;

		if (!strcmp(step, "call")) {
			NAMED(COLOUR, work)();
		} else if (!strcmp(step, "plugin")) {
			plugin_use(*++argv);
		} else if (!strcmp(step, "keep")) {
			keep(*++argv);
		} else if (!strcmp(step, "drop")) {
			dlclose(kept_library);
		} else if (!strcmp(step, "use")) {
			library_call(kept_library);
		} else if (!strcmp(step, "flood")) {
			flood();
		} else if (!strcmp(step, "quit")) {
			_exit(0);
		} else if (!strcmp(step, "hooks")) {
			hooks = library_open(*++argv);
		} else if (!strcmp(step, "mark")) {
			mark(hooks);
		} else if (!strcmp(step, "apart")) {
			check(dlmopen(LM_ID_NEWLM, *++argv, RTLD_NOW) != NULL);
		} else if (!strcmp(step, "race")) {
			race(argv[1], argv[2]);
			argv += 2;
		} else if (!strcmp(step, "rename")) {
			check(!rename(argv[1], argv[2]));
			argv += 2;
		} else if (!strcmp(step, "fork")) {
			child_become();
		} else if (!strcmp(step, "await")) {
			await(*++argv);
		} else if (!strcmp(step, "chdir")) {
			check(!chdir(*++argv));
		} else if (!strcmp(step, "chroot")) {
			check(!chroot(*++argv));
		} else if (!strcmp(step, "exec")) {
			check(!execv(argv[1], argv + 1));
		} else if (!strcmp(step, "fexec")) {
			check(!fexecve(open(argv[1], O_RDONLY), argv + 1, environ));
		} else if (!strcmp(step, "memfd")) {
			check(!fexecve(memory_copy(argv[1]), argv + 1, environ));
		}
	}
	return 0;
}
