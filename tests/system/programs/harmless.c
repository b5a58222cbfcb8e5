// SPDX-License-Identifier: MIT
/* Programs that would notice a tracer. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "sequence.h"

#define ERRNO_MARK 12345

WEFT_EVENT(harmless, blob, (bytes, blob));

static int errno_at_start;

/* Runs before any constructor. The call shows in strace where the loader's work ends. */
static void before_library(void)
{
	getppid();
	errno = ERRNO_MARK;
}
static void (*preinit)(void) __attribute__((section(".preinit_array"), used)) = before_library;

static void emit_as(uint32_t writer, uint64_t nr_events)
{
	for (uint64_t n = 0; n < nr_events; n++)
		sequence_emit(writer, n);
	sequence_list(getpid(), gettid(), nr_events, nr_events);
	fflush(stdout);
}

static void emit(char **args)
{
	emit_as(0, number(args[0]));
}

/* The last fork is a bare system call, which runs none of libc's handlers. */
static void daemonize(char **args)
{
	pid_t child;

	emit_as(0, 2);
	CHECK(!daemon(0, 1));
	emit_as(1, 2);
	for (uint32_t writer = 2; writer <= 3; writer++) {
		child = writer == 2 ? fork() : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
		if (child) {
			CHECK(wait_for(child) == 0);
			break;
		}
		emit_as(writer, 2);
	}
}

static void enter_user_namespace(char **args)
{
	CHECK(!unshare(CLONE_NEWUSER));
	emit_as(0, 2);
}

static void close_everything(char **args)
{
	closefrom(STDERR_FILENO + 1);
	emit_as(0, 2);
}

/* Between the two calls of getppid(), all system calls are the library's. */
static void start_and_emit(char **args)
{
	sequence_emit(0, 0);
	getppid();
	puts("finished");
}

/* Any other call kills the process. */
static void allow_only_futex(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

static void sandbox(char **args)
{
	uint64_t nr_events = number(args[0]);

	sequence_list(getpid(), gettid(), nr_events, nr_events);
	fflush(stdout);
	sequence_emit(0, 0);
	allow_only_futex();
	for (uint64_t n = 1; n < nr_events; n++)
		sequence_emit(0, n);
}

/* Through a first event, new blocks, waits for room, an event that is too large, and a text. */
static void keep_errno(char **args)
{
	static const char large[1 << 20];
	uint64_t nr_events = number(args[0]);

	CHECK(errno_at_start == ERRNO_MARK);
	errno = ERRNO_MARK;
	for (uint64_t n = 0; n < nr_events; n++)
		sequence_emit(0, n);
	weft_trace(harmless, blob, large, sizeof(large));
	weft_printf("%m %f %300s", 1e300, "");
	CHECK(errno == ERRNO_MARK);
}

/* Prints what the kernel knows of this process, after an event. */
static void show_footprint(char **args)
{
	static const char *const keys[] = { "Threads:", "SigBlk:", "SigIgn:", "SigCgt:" };
	char line[256];
	FILE *status;

	sequence_emit(0, 0);
	for (int fd = 0; fd < 1024; fd++) {
		if (fcntl(fd, F_GETFD) >= 0)
			printf("descriptor %d\n", fd);
	}
	status = fopen("/proc/self/status", "re");
	CHECK(status);
	while (fgets(line, sizeof(line), status)) {
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
			if (!strncmp(line, keys[i], strlen(keys[i])))
				fputs(line, stdout);
		}
	}
	fclose(status);
}

/* Writes to a file which descriptor that file got, and ends with a status of its own. */
static void report_to_file(char **args)
{
	int fd;

	sequence_emit(0, 0);
	fd = open(args[0], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	sequence_emit(0, 1);
	dprintf(fd, "descriptor %d\n", fd);
	exit(7);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "emit", emit, 1 },
		{ "daemonize", daemonize, 0 },
		{ "user-namespace", enter_user_namespace, 0 },
		{ "close-everything", close_everything, 0 },
		{ "start", start_and_emit, 0 },
		{ "sandbox", sandbox, 1 },
		{ "errno", keep_errno, 1 },
		{ "footprint", show_footprint, 0 },
		{ "report", report_to_file, 1 },
	};

	errno_at_start = errno;
	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
