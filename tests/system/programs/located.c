// SPDX-License-Identifier: MIT
/*
 * Usage: located [fork | wild | wait FILE | load PLUGIN]
 * Fires a probe at the bottom of a known stack, and prints what its contexts should be. As a shared
 * library it is the plugin.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <weft/weft.h>

WEFT_EVENT(located, here, (u8, n));

void outer(void);

static __attribute__((noinline)) void inner(void)
{
	weft_trace(located, here, 1);
	printf("vpid = %d, vtid = %d, pthread_id = %lu\n", getpid(), gettid(), pthread_self());
}

__attribute__((noinline)) void outer(void)
{
	inner();
	fflush(stdout);
}

/* As code without frame pointers leaves it, the saved one leads nowhere. */
static __attribute__((noinline)) void wild(void)
{
	void *volatile *frame = __builtin_frame_address(0);
	void *saved = *frame;

	for (unsigned long step = 8; step; step <<= 1) {
		*frame = (char *)frame + step;
		weft_trace(located, here, 2);
	}
	*frame = saved;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (!strcmp(mode, "wild"))
		wild();
	if (!strcmp(mode, "fork") && fork())
		return wait(NULL) < 0;
	if (!strcmp(mode, "wait")) {
		alarm(120);
		puts("waiting");
		fflush(stdout);
		while (access(argv[2], F_OK))
			usleep(2000);
	}
	if (!strcmp(mode, "load"))
		((void (*)(void))dlsym(dlopen(argv[2], RTLD_NOW), "outer"))();
	else
		outer();
	return 0;
}
