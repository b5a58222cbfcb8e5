// SPDX-License-Identifier: MIT
/* Starts the recording's private daemon, and a successor whenever that is killed. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>

#include "daemon/base/beacon.h"
#include "tools/cli/control.h"
#include "tools/record/record.h"
#include "tools/record/slower.h"

/* A daemon that dies this often in a row, each time this soon, would only do so again. */
#define MAX_QUICK_DEATHS 20
#define QUICK_DEATH_NS (200 * NS_PER_MS)

/* The environment before it was changed for the command, which may get helpers preloaded. */
static char **original_environment;

char **environment_copy(void)
{
	size_t count = 0;

	while (environ[count])
		count++;
	return memcpy(must(calloc(count + 1, sizeof(*environ))), environ, count * sizeof(*environ));
}

/* With the beacon, this shows other commands that the recording is alive while it has no daemon. */
static void folder_lock(const char *rundir)
{
	static int fd = -1;
	int new_fd = open(rundir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	flock(new_fd, LOCK_SH | LOCK_NB);
	close_at(&fd);
	fd = new_fd;
}

static json_t *hello_call(struct recording *recording)
{
	return client_call(&recording->client, json_pack("{ss}", "verb", "hello"),
			   &recording->error);
}

int daemon_start(struct recording *recording)
{
	AUTO_FREE char *flag = format_text("--private=%s", options.backend);

	original_environment = environment_copy();
	if (client_start_private(&recording->client, flag, &recording->error) < 0)
		return -1;
	recording->hello = hello_call(recording);
	if (!recording->hello)
		return -1;
	recording->rundir = wire_bytes(json_object_get(recording->hello, "rundir"));
	beacon_hold(recording->rundir, WEFT_BEACON_RECORDER);
	folder_lock(recording->rundir);
	setenv("WEFT_RUNDIR", recording->rundir, true);
	setenv("WEFT_BACKEND",
	       json_is_null(json_object_get(recording->hello, "fallback")) ? "module" : "shm",
	       true);
	return 0;
}

struct successor {
	char *argv[3];
	int socket_fd;
};

static int successor_exec(void *arg)
{
	const struct successor *successor = arg;

	setsid();
	dup2(successor->socket_fd, STDIN_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	execvpe(successor->argv[0], successor->argv, original_environment);
	_exit(EXIT_FAILURE);
}

/*
 * The successor is a child of the outer weft process, as the first daemon was. This process waits
 * for all its own children, so it would wait for the daemon for ever.
 */
static bool successor_start(struct recording *recording)
{
	static char stack[64 * KIB] __attribute__((aligned(16)));
	AUTO_FREE char *flag = format_text("--resume=%s", recording->rundir);
	AUTO_FREE char *path = client_daemon_path();
	struct successor successor = { .argv = { path, flag } };
	AUTO_JSON *hello = NULL;
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return false;
	successor.socket_fd = fds[1];
	clone(successor_exec, stack + sizeof(stack), CLONE_PARENT | SIGCHLD, &successor);
	close(fds[1]);
	fclose(recording->client.connection);
	recording->client.connection = must(fdopen(fds[0], "r"));
	hello = hello_call(recording);
	return hello;
}

bool daemon_replace(struct recording *recording)
{
	static unsigned int nr_quick_deaths;
	static uint64_t started_ns;
	AUTO_FREE char *sessions = NULL;

	/* With -p there is no outer weft process to be a successor's parent. */
	if (options.pids)
		return false;
	sessions = format_text(RECORDING_STATE_FORMAT "/" WEFT_STATE_SESSIONS, recording->rundir);
	if (weft_now_ns() - started_ns > QUICK_DEATH_NS && nr_quick_deaths < MAX_QUICK_DEATHS)
		nr_quick_deaths = 0;
	/* A daemon that was told to end has finished the trace, and has left no state. */
	while (nr_quick_deaths < MAX_QUICK_DEATHS && !access(sessions, F_OK)) {
		folder_lock(recording->rundir);
		slower_forget_daemon();
		nr_quick_deaths++;
		if (successor_start(recording)) {
			started_ns = weft_now_ns();
			say("the recording's daemon was killed, and a new one has taken over.");
			return true;
		}
		/* The killed daemon may not have let go of its beacon yet. */
		usleep(10000);
	}
	return false;
}

json_t *daemon_call(struct recording *recording, const char *verb, const char *name)
{
	json_t *reply;

	do {
		reply = client_call(&recording->client,
				    json_pack("{ss ss ss*}", "verb", verb, "session",
					      recording->session, "name", name),
				    &recording->error);
	} while (!reply && client_is_cut_off(&recording->client) && daemon_replace(recording));
	return reply;
}

json_t *daemon_ask(struct recording *recording, const char *verb, json_t *request)
{
	json_object_set_new(request, "verb", json_string(verb));
	json_object_set_new(request, "session", json_string(recording->session));
	return client_call(&recording->client, request, &recording->error);
}
