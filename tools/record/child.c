// SPDX-License-Identifier: MIT
#include "tools/record/child.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tools/plant/sdt-semaphores.h"
#include "tools/record/descendants.h"

/* After this time, weft says that it is waiting for the command's descendants. */
#define PATIENCE_MS 1000

static const int forwarded[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };

/* The signals that weft blocks and waits for, and the signal state to restore for the command. */
static sigset_t handled, original_mask;
static struct sigaction original_sigchld;
static int signal_fd; /* readable while one of the handled signals is pending */

void child_plug_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
			exit(EXIT_CANNOT_RUN);
	}
}

static int shell_status(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* The terminal signals the whole process group, so such a signal needs no forwarding. */
static bool from_terminal(const siginfo_t *info)
{
	return info->si_code == SI_KERNEL &&
	       (info->si_signo == SIGINT || info->si_signo == SIGQUIT);
}

static void __attribute__((noreturn)) relay(pid_t keeper)
{
	siginfo_t info;
	int status;
	pid_t pid;

	/* This also reaps the daemons that are killed. */
	while ((pid = waitpid(-1, &status, WNOHANG)) != keeper) {
		if (pid <= 0 && sigwaitinfo(&handled, &info) > 0 && info.si_signo != SIGCHLD &&
		    !from_terminal(&info))
			kill(keeper, info.si_signo);
	}
	_exit(shell_status(status));
}

void child_become_keeper(void)
{
	pid_t keeper;

	sigemptyset(&handled);
	sigaddset(&handled, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++) {
		struct sigaction action;

		/*
		 * A signal that our caller ignores, as nohup does, stays ignored for the command.
		 */
		if (!sigaction(forwarded[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&handled, forwarded[i]);
	}
	sigprocmask(SIG_BLOCK, &handled, &original_mask);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &original_sigchld);

	signal_fd = signalfd(-1, &handled, SFD_CLOEXEC);
	keeper = signal_fd < 0 ? -1 : fork();
	if (keeper < 0)
		err(EXIT_CANNOT_RUN, "cannot make a process");
	if (keeper)
		relay(keeper);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static void __attribute__((noreturn)) run_when_released(int gate_fd, char **argv)
{
	char go;

	if (read(gate_fd, &go, 1) == 1) {
		sigaction(SIGCHLD, &original_sigchld, NULL);
		sigprocmask(SIG_SETMASK, &original_mask, NULL);
		execvp(argv[0], argv);
		send(gate_fd, &errno, sizeof(errno), MSG_NOSIGNAL);
	}
	_exit(EXIT_CANNOT_RUN);
}

int child_prepare(struct child *child, char **argv, struct error *error)
{
	int fds[2];

	child->name = argv[0];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) || (child->pid = fork()) < 0)
		return fail(error, "cannot make a process: %s.", strerror(errno));
	if (!child->pid) {
		close(fds[0]);
		run_when_released(fds[1], argv);
	}
	close(fds[1]);
	child->gate_fd = fds[0];
	return 0;
}

void child_abandon(struct child *child)
{
	close(child->gate_fd);
	waitpid(child->pid, NULL, 0);
}

static void gate_open(void *child)
{
	send(((struct child *)child)->gate_fd, "", 1, MSG_NOSIGNAL);
}

int child_release(struct child *child, struct error *error)
{
	bool exists = !access(child->name, F_OK), has_slash = strchr(child->name, '/');
	int cause;

	sdt_command_start(child->pid, gate_open, child);
	if (read(child->gate_fd, &cause, sizeof(cause)) != sizeof(cause)) {
		close(child->gate_fd);
		return 0;
	}
	child_abandon(child);
	if (cause != ENOENT)
		fail(error, "cannot run \"%s\": %s.", child->name, strerror(cause));
	else if (exists && has_slash)
		fail(error,
		     "cannot run \"%s\": the interpreter or loader that it names was not found.",
		     child->name);
	else if (exists)
		fail(error,
		     "the command \"%s\" was not found on PATH.\nFor the file in this folder, write ./%s",
		     child->name, child->name);
	else
		fail(error, "the command \"%s\" was not found%s.", child->name,
		     has_slash ? "" : " on PATH");
	return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/*
 * Reaps the children that have ended, and notes the command's status. Returns whether any remain.
 */
static bool reap(const struct child *child, int *status)
{
	for (;;) {
		siginfo_t info = { 0 };
		int any_status;

		if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT))
			return false;
		if (!info.si_pid)
			return true;
		child->on_end(info.si_pid);
		if (waitpid(info.si_pid, &any_status, 0) == child->pid)
			*status = shell_status(any_status);
	}
}

static bool asks_to_end(int signal_number)
{
	return signal_number != SIGCHLD && signal_number != SIGUSR1 && signal_number != SIGUSR2;
}

static bool own_signal_take(const struct child *child, int signal_number)
{
	if (signal_number == child->own_signal)
		child->on_own_signal(child->arg);
	return signal_number == child->own_signal;
}

/* As sigtimedwait(), and looks after the watched connection meanwhile. */
static int signal_await(struct child *child, siginfo_t *info, int timeout_ms)
{
	for (;;) {
		struct pollfd fds[] = { { signal_fd, POLLIN, 0 },
					{ child->watched ? fileno(*child->watched) : -1, POLLIN,
					  0 },
					{ child->ending_fd, POLLIN, 0 } };

		if (poll(fds, ARRAY_SIZE(fds), timeout_ms) <= 0 || fds[0].revents)
			return sigtimedwait(&handled, info, &(struct timespec){ 0 });
		if (fds[2].revents) {
			child->was_cut_short = true;
			return -1;
		}
		if (!child->on_hang_up(child->arg))
			child->watched = NULL;
	}
}

int child_wait(struct child *child)
{
	bool ending = false;
	int status = -1;
	siginfo_t info;

	while (reap(child, &status) && status < 0) {
		if (child->was_cut_short)
			return 0;
		if (signal_await(child, &info, -1) < 0)
			continue;
		if (own_signal_take(child, info.si_signo))
			continue;
		ending |= asks_to_end(info.si_signo);
		/*
		 * Forward only the signals that the outer weft process has passed on. A signal for
		 * the whole process group has already reached the command.
		 */
		if (info.si_signo != SIGCHLD && info.si_pid == getppid() && !from_terminal(&info))
			kill(child->pid, info.si_signo);
	}

	/*
	 * If the command failed and has left descendants, call the handler now. Their events could
	 * otherwise overwrite those that led to the failure.
	 */
	if (child->own_signal && status && reap(child, &status))
		child->on_own_signal(child->arg);
	for (bool told = false; reap(child, &status);) {
		int signal_number = signal_await(child, NULL, told ? -1 : PATIENCE_MS);

		own_signal_take(child, signal_number);
		if (child->was_cut_short)
			break;
		if (signal_number > 0 ? asks_to_end(signal_number) : ending)
			break;
		if (signal_number < 0 && !told) {
			warnx("%s has ended, and its descendants are still being recorded. Ctrl-C stops.",
			      child->name);
			told = true;
		}
	}
	return status;
}

/* A process that is stopped would not act on the signal. */
static void process_terminate(pid_t pid)
{
	kill(pid, SIGTERM);
	kill(pid, SIGCONT);
}

static struct family terminated = { .add = process_terminate };

void child_terminate(struct child *child)
{
	if (proc_is_ours())
		descendants_find(&terminated);
	else if (!waitid(P_PID, (id_t)child->pid, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT))
		process_terminate(child->pid);
}

void child_await_end(struct child *child)
{
	int status = -1;
	siginfo_t info;

	child->watched = NULL;
	child->ending_fd = -1;
	for (bool told = false; reap(child, &status);) {
		int signal_number;

		/* The command may have made a process just before it got the signal. */
		if (status >= 0)
			child_terminate(child);
		signal_number = signal_await(child, &info, told ? -1 : PATIENCE_MS);
		if (signal_number > 0 && asks_to_end(signal_number))
			break;
		if (signal_number < 0 && !told)
			warnx("waiting for %s to end. Ctrl-C stops waiting.", child->name);
		told |= signal_number < 0;
	}
}
