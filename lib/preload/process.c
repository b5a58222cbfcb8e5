// SPDX-License-Identifier: MIT
/* Part of the dl helper: records where a process begins and ends, since pids are used again. */
#include "process.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <pthread.h>
#include <sys/stat.h>

HELPER_EVENT(weft_process, start, (u64, pid_ns), (u64, started), (i32, forked_from));
HELPER_EVENT(weft_process, exit, (, ));
HELPER_EVENT(weft_process, exec, (, ));
HELPER_EVENT(weft_process, exec_failed, (, ));

/* In /proc/PID/stat, the name is field 2, and the time at which the process started is field 22. */
#define FIELD_NAME 2
#define FIELD_STARTED 22

/* The process that was announced last. A child finds its parent's here. */
static pid_t announced_pid;
static uint32_t announced_generation;
static bool is_forked;

/* Returns clock ticks since the boot, or 0. libc's open() and read() are cancellation points. */
static uint64_t started_read(void)
{
	/* A name has up to 64 bytes, and a number up to 20 digits and a sign. */
	char text[80 + 22 * FIELD_STARTED] = { 0 };
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/stat", O_RDONLY | O_CLOEXEC);
	const char *at;

	if (fd < 0)
		return 0;
	syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);
	at = strrchr(text, ')');
	for (int field = FIELD_NAME; at && field < FIELD_STARTED; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

/* Taking it up costs system calls, which a seccomp filter may forbid. */
static bool map_can_wait(void)
{
	return weft_renew_identity && READ_ONCE(is_forked) && !READ_ONCE(helper_is_confined);
}

/*
 * A child's first event makes libweft record the map of binaries, which reads a file for each one.
 * Most children go straight on to exec(), so the events here leave that to the next event.
 */
static void map_put_off(void)
{
	if (map_can_wait())
		weft_renew_identity((uintptr_t)pthread_self());
}

static void map_take_up(void)
{
	if (map_can_wait())
		helper_identity_expire();
}

void weft_process_announce(void)
{
	struct stat namespace = { 0 };
	uint32_t generation;
	pid_t parent;

	helper_start();
	generation = READ_ONCE(helper_generation);
	if (exchange(&announced_generation, generation) == generation)
		return;
	parent = exchange(&announced_pid, getpid());
	if (!weft_enabled(weft_process, start))
		return;
	stat("/proc/self/ns/pid", &namespace);
	WRITE_ONCE(is_forked, parent != 0);
	map_put_off();
	start_fire(namespace.st_ino, started_read(), parent, NULL);
	map_take_up();
}

/*
 * A child of vfork(), or of a clone() like it, would fire with its parent's ids. Only a system call
 * tells it from the parent, and a seccomp filter may forbid that.
 */
static bool is_announced_process(void)
{
	if (READ_ONCE(helper_is_confined))
		return !READ_ONCE(helper_has_vforked) && READ_ONCE(*load_acquire(&helper_is_ready));
	return READ_ONCE(announced_pid) == getpid();
}

bool process_exec_announce(void)
{
	if (!weft_enabled(weft_process, exec) || !is_announced_process())
		return false;
	map_put_off();
	exec_fire(NULL);
	map_take_up();
	return true;
}

void process_exec_retract(void)
{
	int saved_errno = errno;

	map_put_off();
	exec_failed_fire(NULL);
	map_take_up();
	errno = saved_errno;
}

static __attribute__((destructor)) void process_end(void)
{
	helper_start();
	/* A child of vfork() that calls exit() runs its parent's destructors. */
	if (!weft_enabled(weft_process, exit) ||
	    (READ_ONCE(helper_has_vforked) && READ_ONCE(announced_pid) != getpid()))
		return;
	map_put_off();
	exit_fire(NULL);
	map_take_up();
}
