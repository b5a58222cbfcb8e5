// SPDX-License-Identifier: MIT
/* A preload that plants a data race in the daemon, when it accepts a client. */
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/shared/sys.h"

static volatile long planted_count;
static bool has_counted;

static void *count_run(void *unused)
{
	planted_count++;
	WRITE_ONCE(has_counted, true);
	return NULL;
}

int accept4(int fd, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, count_run, NULL)) {
		/* A relaxed flag makes the two writes take turns, and does not order them. */
		while (!READ_ONCE(has_counted))
			sched_yield();
		planted_count++;
		pthread_join(thread, NULL);
	}
	return (int)syscall(SYS_accept4, fd, address, size, flags);
}
