// SPDX-License-Identifier: MIT
#include "tools/client/client.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <pwd.h>
#include <spawn.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "daemon/base/beacon.h"
#include "lib/shared/instance.h"

/* A daemon that takes longer to greet a client is stopped, or stuck on a disk. */
#define GREETING_TIMEOUT_S 20

/* A socket that a daemon has put back may be removed again before we reach it. */
#define KNOCK_TRIES 200
#define KNOCK_PAUSE_US 5000

const char *client_home(void)
{
	const char *home = getenv("LTTNG_HOME") ? getenv("LTTNG_HOME") : getenv("HOME");
	const struct passwd *user = home && *home ? NULL : getpwuid(geteuid());

	return user ? user->pw_dir : home && *home ? home : "/";
}

const char *client_rundir(void)
{
	const char *rundir = getenv("WEFT_RUNDIR");

	return rundir && *rundir ? rundir : WEFT_DEFAULT_RUNDIR;
}

const char *client_url_folder(const char *url)
{
	static const char scheme[] = "file://";

	if (!strncmp(url, scheme, strlen(scheme)))
		return url + strlen(scheme);
	return strstr(url, "://") ? NULL : url;
}

/* Returns the socket, or a negative errno. */
static int socket_connect(const char *path, uid_t uid)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval timeout = { .tv_sec = GREETING_TIMEOUT_S };
	struct ucred peer;
	int err = -EPERM;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	/* Check the peer's uid, because any user may have made a socket of that name. */
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
		err = -errno;
	else if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) &&
		 peer.uid == uid)
		return fd;
	close_at(&fd);
	return err;
}

/*
 * Connects to the daemon of @uid, and has it put its socket back if that was removed. Sets *@fd to
 * a negative value if that user has no daemon that serves us.
 */
static int daemon_reach(const char *path, uid_t uid, int *fd, struct error *error)
{
	for (int i = 0; i < KNOCK_TRIES; i++) {
		enum beacon_state state;

		*fd = socket_connect(path, uid);
		if (*fd != -ENOENT && *fd != -ECONNREFUSED)
			return 0;
		state = beacon_find(client_rundir(), uid, uid, GREETING_TIMEOUT_S * 1000);
		if (state == BEACON_ABSENT)
			return 0;
		if (state == BEACON_SILENT)
			return fail(
				error,
				"%s was removed, and its daemon does not answer.\nIf that weftd is stopped, send it SIGCONT.",
				path);
		usleep(i ? KNOCK_PAUSE_US : 0);
	}
	return fail(
		error,
		"%s was removed, and its daemon cannot put it back.\nMake its folder again, or end that weftd with SIGTERM, which finishes its traces.",
		path);
}

/* Returns -ECONNRESET if the daemon hung up with no answer. */
static int greet(struct client *client, const char *path, struct error *error)
{
	AUTO_JSON *hello = client_call(client, json_pack("{ss}", "verb", "hello"), error);
	int fd = fileno(client->connection);
	bool hung_up = !hello && poll(&(struct pollfd){ fd, POLLRDHUP, 0 }, 1, 0) > 0;

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 0 }, sizeof(struct timeval));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0 }, sizeof(struct timeval));
	if (hello)
		return 0;
	fclose(client->connection);
	client->connection = NULL;
	if (error->code)
		return -1;
	if (hung_up)
		return -ECONNRESET;
	return fail(
		error,
		"the daemon at %s does not answer.\nIf it is stopped, send it SIGCONT. Its pid is in the .pid file beside that.",
		path);
}

static int connect_once(struct client *client, struct error *error)
{
	const uid_t uids[] = { 0, geteuid() };

	for (size_t i = 0; i < ARRAY_SIZE(uids); i++) {
		AUTO_FREE char *path = format_text(WEFT_SOCKET_FORMAT, client_rundir(), uids[i]);
		int fd;

		if (daemon_reach(path, uids[i], &fd, error))
			return -1;
		if (fd < 0)
			continue;
		client->connection = must(fdopen(fd, "r"));
		return greet(client, path, error);
	}
	return fail_as(
		error, "no-daemon",
		"no daemon is running, so there is no session.\nMake one with \"weft create\".");
}

/* A daemon that has been killed keeps its socket until the last of its threads has ended. */
int client_connect(struct client *client, struct error *error)
{
	for (int i = 0; i < KNOCK_TRIES; i++) {
		int err = connect_once(client, error);

		if (err != -ECONNRESET)
			return err;
		usleep(KNOCK_PAUSE_US);
	}
	return -1;
}

int client_start_daemon(const char *path, char *const *argv, struct error *error)
{
	posix_spawn_file_actions_t actions;
	int fds[2], err, status = -1;
	char said[sizeof(error->text)];
	FILE *complaints;
	size_t length;
	pid_t pid;

	if (pipe2(fds, O_CLOEXEC))
		return fail(error, "cannot make a pipe: %s.", strerror(errno));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fds[1], STDERR_FILENO);
	err = posix_spawnp(&pid, path, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(fds[1]);
	complaints = must(fdopen(fds[0], "r"));
	length = fread(said, 1, sizeof(said) - 1, complaints);
	fclose(complaints);
	if (err)
		return fail(error, "cannot start %s: %s.\nInstall weftd beside weft.", path,
			    strerror(err));
	waitpid(pid, &status, 0);
	said[length ? length - 1 : 0] = '\0';
	if (!status)
		return 0;
	fail(error, "cannot start the daemon.\n%s", said);
	if (WIFEXITED(status) && WEXITSTATUS(status) == WEFT_EXIT_DAEMON_RUNNING)
		error->code = "running";
	return -1;
}

/* AT_EXECFN gives this program's path even where /proc is not mounted. */
char *client_daemon_path(void)
{
	AUTO_FREE char *self = realpath((const char *)getauxval(AT_EXECFN), NULL);

	return self ? format_text("%s/weftd", dirname(self)) : format_text("weftd");
}

pid_t client_start_private(struct client *client, char *flag, struct error *error)
{
	AUTO_FREE char *path = client_daemon_path();
	char *argv[] = { path, flag, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int fds[2], err;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return fail(error, "cannot make a socket: %s.", strerror(errno));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fds[1], STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	/*
	 * Give the daemon a session of its own. Ctrl-C then reaches only the recorded command, and
	 * the daemon lives on to finish the trace.
	 */
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	err = posix_spawnp(&pid, path, &actions, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	close(fds[1]);
	if (err) {
		close(fds[0]);
		return fail(error, "cannot start %s: %s.\nInstall weftd beside weft.", path,
			    strerror(err));
	}
	client->connection = must(fdopen(fds[0], "r"));
	return pid;
}

json_t *client_call(struct client *client, json_t *request, struct error *error)
{
	AUTO_FREE char *refusal = NULL;
	json_t *reply;

	/*
	 * Read the reply even if the send fails: the daemon may have sent an error before it left.
	 */
	wire_send(fileno(client->connection), must(request));
	json_decref(request);
	reply = client->visitor ? events_receive(client->connection, client->visitor) :
				  wire_receive(client->connection);
	if (!reply) {
		fail(error, "the daemon ended before it answered.");
		return NULL;
	}
	if (!json_object_get(reply, "error"))
		return reply;
	refusal = wire_bytes(json_object_get(reply, "error"));
	fail(error, "%s", refusal);
	json_decref(client->refusal);
	client->refusal = reply;
	error->code = json_string_value(json_object_get(reply, "code"));
	return NULL;
}

void client_close(struct client *client)
{
	shutdown(fileno(client->connection), SHUT_WR);
	while (fgetc(client->connection) != EOF)
		;
	fclose(client->connection);
	json_decref(client->refusal);
	*client = (struct client){ 0 };
}
