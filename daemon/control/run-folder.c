// SPDX-License-Identifier: MIT
#include "daemon/control/run-folder.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>

#include "daemon/base/beacon.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/rights.h"
#include "daemon/base/socket.h"
#include "lib/shared/instance.h"

/* The holder of a beacon may be about to listen, or about to end. */
#define CLAIM_TRIES 3
#define CLAIM_PAUSE_US 2000
#define CLAIM_WAIT_MS 1000

/* Anyone can knock without pause, so a request waits for no more than this. */
#define MAX_AWAITED_KNOCKS 256
#define KNOCKS_WAIT_NS NS_PER_S

static struct {
	char *path;
	uint32_t holder;
	int beacon_fd;
	unsigned int nr_answers;
	int fd;
	int lock;
	struct stat st; /* as the folder was last seen */
} folder = { .beacon_fd = -1, .fd = -1 };

int run_folder_claim(const char *path, uint32_t holder, struct error *error)
{
	free(folder.path);
	folder.path = must(strdup(path));
	folder.holder = holder;
	close_at(&folder.beacon_fd);
	for (int i = 0; i < CLAIM_TRIES; i++) {
		folder.beacon_fd = beacon_hold(path, holder);
		if (folder.beacon_fd >= 0)
			break;
		if (beacon_find(path, holder, geteuid(), CLAIM_WAIT_MS) != BEACON_ABSENT)
			return fail_as(error, "running",
				       "a daemon is already running for this user, in %s.", path);
		usleep(CLAIM_PAUSE_US);
	}
	/* Another user who has taken the name must not keep us from running. */
	return 0;
}

/* Takes over @fd. */
static int folder_take(int fd, struct error *error)
{
	if (folder.lock && flock(fd, folder.lock | LOCK_NB)) {
		close(fd);
		return fail_as(error, "running", "another process has locked %s.", folder.path);
	}
	close_at(&folder.fd);
	folder.fd = fd;
	fstat(fd, &folder.st);
	return 0;
}

int run_folder_open(int lock, struct error *error)
{
	int fd = open(folder.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	folder.lock = lock;
	if (fd < 0)
		return fail(error, "cannot read %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs.",
			    folder.path, strerror(errno));
	return folder_take(fd, error);
}

const char *run_folder_path(void)
{
	return folder.path;
}

bool run_folder_is_in_place(void)
{
	struct stat st;

	return !stat(folder.path, &st) && st.st_dev == folder.st.st_dev &&
	       st.st_ino == folder.st.st_ino;
}

/* Root acts as the folder's owner, who may control the path that leads to it. */
static int folder_make(void)
{
	struct rights owner = { .uid = geteuid() ? geteuid() : folder.st.st_uid,
				.gid = folder.st.st_gid };
	WITH_RIGHTS(&owner);
	AUTO_FREE char *parent = must(strdup(folder.path));
	int err = weft_rundir_make(dirname(parent)), fd;
	struct stat st;

	if (err)
		return err;
	if (mkdir(folder.path, 0700) && errno != EEXIST)
		return -errno;
	fd = open(folder.path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	/* Anyone may have taken the name meanwhile. */
	if (fstat(fd, &st) ||
	    (st.st_uid != owner.uid && st.st_uid != folder.st.st_uid && st.st_uid != 0)) {
		close(fd);
		return -EEXIST;
	}
	/* We or a program made a private folder. Any other is as its maker wants it. */
	if (st.st_uid == owner.uid && !(st.st_mode & (S_IRWXG | S_IRWXO))) {
		/* The group's rights must not go to another group. */
		mode_t withheld = fchown(fd, (uid_t)-1, owner.gid) ? S_IRWXG : 0;

		fchmod(fd, folder.st.st_mode & 07777 & ~withheld);
	}
	return fd;
}

int run_folder_restore(struct error *error)
{
	dev_t device = folder.st.st_dev;
	int fd;

	fstat(folder.fd, &folder.st);
	fd = folder_make();
	if (fd < 0)
		return fail(error, "cannot make %s: %s.", folder.path,
			    fd == -EEXIST ? "another user has taken the name" : strerror(-fd));
	if (folder_take(fd, error))
		return -1;
	/* The device is a part of the beacon's name. */
	if (folder.st.st_dev != device || folder.beacon_fd < 0) {
		if (folder.beacon_fd >= 0)
			socket_close_promptly(folder.beacon_fd);
		folder.beacon_fd = beacon_hold(folder.path, folder.holder);
	}
	return 0;
}

int run_folder_beacon_fd(void)
{
	return folder.beacon_fd;
}

int run_folder_answer(uid_t *unrecorded)
{
	struct sockaddr_un address;
	socklen_t address_bytes = sizeof(address);
	int fd = accept4(folder.beacon_fd, (struct sockaddr *)&address, &address_bytes,
			 SOCK_CLOEXEC);
	uint64_t id = beacon_folder_id(folder.path);
	struct ucred peer;
	bool gave_up;

	if (fd < 0)
		return -1;
	folder.nr_answers++;
	gave_up = address_bytes > sizeof(sa_family_t) &&
		  !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) &&
		  (geteuid() == 0 || peer.uid == geteuid());
	if (gave_up)
		*unrecorded = peer.uid;
	send(fd, &id, sizeof(id), MSG_DONTWAIT | MSG_NOSIGNAL);
	socket_close_promptly(fd);
	return gave_up;
}

void run_folder_await_answers(void)
{
	uint64_t deadline_ns = weft_now_ns() + KNOCKS_WAIT_NS;
	unsigned int nr_before = folder.nr_answers;

	while (poll(&(struct pollfd){ folder.beacon_fd, POLLIN, 0 }, 1, 0) > 0 &&
	       folder.nr_answers - nr_before < MAX_AWAITED_KNOCKS && weft_now_ns() < deadline_ns)
		control_await(NS_PER_MS);
}
