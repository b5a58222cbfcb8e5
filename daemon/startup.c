// SPDX-License-Identifier: MIT
#include "daemon/startup.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* This is more descriptors than a shell or a test runner leaves open. */
#define INHERITED_FDS 1024

/* Returns 0 once the daemon is ready, or the daemon's own exit status if it ends before that. */
static int readiness_wait(pid_t pid, int ready_fd)
{
	char ready;
	int status;

	if (read(ready_fd, &ready, 1) == 1)
		return EXIT_SUCCESS;
	return waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status) :
								      EXIT_FAILURE;
}

int startup_begin(struct startup *startup, struct error *error)
{
	int fds[2];
	pid_t pid;

	startup->parent = getppid();
	while ((fds[0] = open("/dev/null", O_RDWR)) >= 0 && fds[0] <= STDERR_FILENO)
		;
	close_at(&fds[0]);
	if (!startup->detach)
		return 0;

	/*
	 * Close inherited descriptors. The reader of an inherited pipe would otherwise wait until
	 * the daemon ends.
	 */
	for (int fd = STDERR_FILENO + 1; fd < INHERITED_FDS; fd++)
		close(fd);
	if (pipe2(fds, O_CLOEXEC) || (pid = fork()) < 0)
		return fail(error, "cannot make a process: %s.", strerror(errno));
	close(fds[pid != 0]);
	if (pid)
		_exit(readiness_wait(pid, fds[0]));
	startup->ready_fd = fds[1];
	setsid();
	return 0;
}

static char *pid_write(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	return fd < 0 || dprintf(fd, "%d\n", getpid()) < 0 ? NULL : realpath(path, NULL);
}

/* Launchers that were written for LTTng look here, and check the name of that process. */
static char *lttng_pid_write(void)
{
	const char *home = getenv("LTTNG_HOME") ? getenv("LTTNG_HOME") : getenv("HOME");
	AUTO_FREE char *folder = home ? format_text("%s/.lttng", home) : NULL;
	AUTO_FREE char *path = home ? format_text("%s/lttng-sessiond.pid", folder) : NULL;

	if (!home || strcmp(program_invocation_short_name, "lttng-sessiond") != 0)
		return NULL;
	mkdir(folder, 0770);
	return pid_write(path);
}

/* With no /dev/null, as in a bare chroot, the reading end of a pipe does as well. */
static void streams_silence(bool detach)
{
	int null_fd = open("/dev/null", O_RDWR), fds[2];

	if (null_fd < 0 && !pipe(fds)) {
		close(fds[1]);
		null_fd = fds[0];
	}
	for (int fd = detach ? STDIN_FILENO : STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
	close_at(&null_fd);
}

int startup_finish(struct startup *startup, struct error *error)
{
	if (startup->pid_path && !(startup->written[0] = pid_write(startup->pid_path)))
		return fail(error, "cannot write the pid to %s: %s.", startup->pid_path,
			    strerror(errno));
	startup->written[1] = lttng_pid_write();
	/*
	 * The inherited umask is that of whichever command started the daemon, but the daemon makes
	 * files for other clients too.
	 */
	umask(0007);
	if (chdir("/"))
		return fail(error, "cannot leave the working folder: %s.", strerror(errno));
	if (startup->silent)
		streams_silence(startup->detach);
	if (startup->signal_parent)
		kill(startup->parent, SIGUSR1);
	if (startup->detach && write(startup->ready_fd, "", 1) == 1)
		close(startup->ready_fd);
	return 0;
}

void startup_undo(struct startup *startup)
{
	for (size_t i = 0; i < ARRAY_SIZE(startup->written); i++) {
		if (startup->written[i])
			unlink(startup->written[i]);
		free(startup->written[i]);
	}
}
