// SPDX-License-Identifier: MIT
#include "daemon/control/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/shared/instance.h"

static struct {
	char *pid_path;
	char *socket_path;
	int pid_fd;
} listener = { .pid_fd = -1 };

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

int listener_claim(const char *rundir, struct error *error)
{
	const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	struct stat st;

	listener.pid_path = format_text("%s/weft-1-%u.pid", rundir, geteuid());
	listener.socket_path = format_text(WEFT_SOCKET_FORMAT, rundir, geteuid());
	/* A daemon that was leaving may have removed the file that we have just locked. */
	do {
		close_at(&listener.pid_fd);
		if (place_clear(listener.pid_path, error))
			return -1;
		/* The file is private, because anyone who could open it could lock it. */
		listener.pid_fd = open(listener.pid_path, flags, 0600);
		if (listener.pid_fd < 0 || fstat(listener.pid_fd, &st))
			return fail(error,
				    "cannot make %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs.",
				    listener.pid_path, strerror(errno));
		if (st.st_uid == geteuid() && flock(listener.pid_fd, LOCK_EX | LOCK_NB))
			return fail_as(error, "running",
				       "a daemon is already running for this user; %s has its pid.",
				       listener.pid_path);
	} while (st.st_uid != geteuid() || !listener_is_reachable());
	if (st.st_nlink != 1 || ftruncate(listener.pid_fd, 0) ||
	    dprintf(listener.pid_fd, "%d\n", getpid()) < 0)
		return fail(error, "cannot write %s: %s.", listener.pid_path,
			    st.st_nlink != 1 ? "it has other names" : strerror(errno));
	return 0;
}

/* If this user namespace does not map the group, the socket becomes private. */
static int socket_share(const char *path, const struct group *group)
{
	if (!lchown(path, 0, group->gr_gid))
		return 0;
	return errno == EINVAL ? chmod(path, 0600) : -1;
}

/* The socket accepts connections only once it has its mode and group. */
static int socket_bind(int fd, const char *path, const struct group *group)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	mode_t mask = umask(group ? 0117 : 0177);
	int result;

	memcpy(address.sun_path, path, strlen(path) + 1);
	unlink(path);
	result = bind(fd, (struct sockaddr *)&address, sizeof(address));
	umask(mask);
	return result || (group && socket_share(path, group)) || listen(fd, SOMAXCONN);
}

int listener_open(const char *group, struct error *error)
{
	const char *path = listener.socket_path;
	int fd;

	if (strlen(path) >= sizeof(((struct sockaddr_un *)0)->sun_path))
		return fail(error,
			    "the path %s is too long for a socket.\nChoose a shorter WEFT_RUNDIR.",
			    path);
	if (place_clear(path, error))
		return -1;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && !socket_bind(fd, path, geteuid() == 0 ? getgrnam(group) : NULL))
		return fd;
	fail(error, "cannot listen on %s: %s.", path, strerror(errno));
	close_at(&fd);
	return -1;
}

bool listener_is_reachable(void)
{
	struct stat st;

	return !fstat(listener.pid_fd, &st) && st.st_nlink;
}

void listener_close(void)
{
	if (listener_is_reachable()) {
		unlink(listener.socket_path);
		unlink(listener.pid_path);
	}
	free(listener.socket_path);
	free(listener.pid_path);
}
