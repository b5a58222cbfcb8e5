// SPDX-License-Identifier: MIT
#include "daemon/control/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/base/socket.h"
#include "daemon/control/connection.h"
#include "lib/shared/instance.h"

static struct {
	char *pid_path;
	char *socket_path;
	int pid_fd;
	int fd;
	int node_fd; /* of the socket's file */
	bool shared;
	gid_t group;
} listener = { .pid_fd = -1, .fd = -1, .node_fd = -1 };

/*
 * The run folder may be writable by everyone. Root can remove what someone else has put there, but
 * a user cannot.
 */
static int place_clear(const char *path, struct error *error)
{
	struct stat st;

	if (lstat(path, &st) || st.st_uid == geteuid() || !remove(path))
		return 0;
	return fail(
		error,
		"%s belongs to user %u, and is in the way.\nHave it removed, or set WEFT_RUNDIR to a folder of your own.",
		path, st.st_uid);
}

static bool pid_file_is_ours(void)
{
	return file_is_at(listener.pid_fd, AT_FDCWD, listener.pid_path);
}

static bool socket_is_ours(void)
{
	return file_is_at(listener.node_fd, AT_FDCWD, listener.socket_path);
}

static int pid_file_lock(int *fd, struct error *error)
{
	const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	struct stat st;

	/* A daemon that was leaving may have removed the file that we have just locked. */
	do {
		close_at(fd);
		*fd = -1;
		if (place_clear(listener.pid_path, error))
			return -1;
		/* The file is private, because anyone who could open it could lock it. */
		*fd = open(listener.pid_path, flags, 0600);
		if (*fd < 0 || fstat(*fd, &st))
			return fail(error,
				    "cannot make %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs.",
				    listener.pid_path, strerror(errno));
		if (st.st_uid == geteuid() && flock(*fd, LOCK_EX | LOCK_NB))
			return fail_as(error, "running",
				       "a daemon is already running for this user; %s has its pid.",
				       listener.pid_path);
	} while (st.st_uid != geteuid() || !file_is_at(*fd, AT_FDCWD, listener.pid_path));
	if (st.st_nlink != 1 || ftruncate(*fd, 0) || dprintf(*fd, "%d\n", getpid()) < 0)
		return fail(error, "cannot write %s: %s.", listener.pid_path,
			    st.st_nlink != 1 ? "it has other names" : strerror(errno));
	return 0;
}

static int pid_file_make(struct error *error)
{
	int fd = -1;

	if (pid_file_lock(&fd, error)) {
		close_at(&fd);
		return -1;
	}
	close_at(&listener.pid_fd);
	listener.pid_fd = fd;
	return 0;
}

int listener_claim(const char *rundir, struct error *error)
{
	listener.pid_path = format_text("%s/weft-1-%u.pid", rundir, geteuid());
	listener.socket_path = format_text(WEFT_SOCKET_FORMAT, rundir, geteuid());
	return pid_file_make(error);
}

/* If this user namespace does not map the group, the socket becomes private. */
static int socket_share(const char *path)
{
	if (!lchown(path, 0, listener.group))
		return 0;
	return errno == EINVAL ? chmod(path, 0600) : -1;
}

/*
 * The socket accepts connections only once it has its mode and group. Its file takes the mode of
 * the descriptor. Setting the umask instead would reach the files that other threads make.
 */
static int socket_bind(int fd, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	memcpy(address.sun_path, path, strlen(path) + 1);
	unlink(path);
	return fchmod(fd, listener.shared ? 0660 : 0600) ||
	       bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	       (listener.shared && socket_share(path)) || listen(fd, SOMAXCONN);
}

/* Clients may have connected just before the socket's file was removed. */
static void socket_retire(int fd)
{
	int client_fd;

	shutdown(fd, SHUT_RD);
	while ((client_fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC)) >= 0)
		connection_add(client_fd);
	socket_close_promptly(fd);
}

static int socket_make(struct error *error)
{
	const char *path = listener.socket_path;
	int fd, old_fd = listener.fd;

	if (place_clear(path, error))
		return -1;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || socket_bind(fd, path)) {
		fail(error, "cannot listen on %s: %s.", path, strerror(errno));
		close_at(&fd);
		return -1;
	}
	close_at(&listener.node_fd);
	listener.node_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	listener.fd = fd;
	if (old_fd >= 0)
		socket_retire(old_fd);
	return 0;
}

int listener_open(const char *group_name, struct error *error)
{
	const struct group *group = geteuid() == 0 ? getgrnam(group_name) : NULL;
	mode_t mask;
	int result;

	if (strlen(listener.socket_path) >= sizeof(((struct sockaddr_un *)0)->sun_path))
		return fail(error,
			    "the path %s is too long for a socket.\nChoose a shorter WEFT_RUNDIR.",
			    listener.socket_path);
	listener.shared = group;
	listener.group = group ? group->gr_gid : 0;
	mask = umask(0007);
	result = socket_make(error);
	umask(mask);
	return result;
}

int listener_fd(void)
{
	return listener.fd;
}

bool listener_is_whole(void)
{
	return listener.fd < 0 || (pid_file_is_ours() && socket_is_ours());
}

int listener_restore(struct error *error)
{
	if (listener.fd < 0)
		return 0;
	if (!pid_file_is_ours() && pid_file_make(error))
		return -1;
	return socket_is_ours() ? 0 : socket_make(error);
}

void listener_close(void)
{
	if (socket_is_ours())
		unlink(listener.socket_path);
	if (pid_file_is_ours())
		unlink(listener.pid_path);
	close_at(&listener.fd);
	free(listener.socket_path);
	free(listener.pid_path);
}
