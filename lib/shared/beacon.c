// SPDX-License-Identifier: MIT
#include "lib/shared/beacon.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "lib/shared/hash.h"
#include "lib/shared/instance.h"

socklen_t weft_beacon_address(struct sockaddr_un *address, const char *rundir, uint32_t holder)
{
	char path[WEFT_MAX_PATH], *slash;
	struct stat st = { 0 };
	int length;

	/* The device tells apart the folders that one path names in different mount namespaces. */
	snprintf(path, sizeof(path), "%s/", rundir);
	while ((slash = strrchr(path, '/')) && (slash[1] = '\0', stat(path, &st)))
		*slash = '\0';
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "weft-1-%u-%x-%x",
			  holder, (unsigned int)st.st_dev,
			  weft_hash(WEFT_HASH_SEED, rundir, strlen(rundir)));
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int weft_beacon_knock(const char *rundir, uint32_t holder, uid_t uid, int timeout_ms,
		      uint64_t *folder_id)
{
	struct pollfd door = { socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
			       POLLIN, 0 };
	struct sockaddr_un address;
	socklen_t address_bytes = weft_beacon_address(&address, rundir, holder);
	struct ucred peer;
	int err = -ENOENT;

	if (door.fd < 0)
		return err;
	if (timeout_ms == WEFT_BEACON_GIVE_UP) {
		/* With no name in the address, the kernel chooses one. */
		(void)bind(door.fd, (struct sockaddr *)&address, sizeof(sa_family_t));
		timeout_ms = 0;
	}
	/* Check the peer's uid, because any user may have taken the name. */
	if (!connect(door.fd, (struct sockaddr *)&address, address_bytes) &&
	    !getsockopt(door.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) &&
	    (peer.uid == uid || peer.uid == 0)) {
		if (poll(&door, 1, timeout_ms) <= 0)
			err = -ETIMEDOUT;
		else if (read(door.fd, folder_id, sizeof(*folder_id)) == sizeof(*folder_id))
			err = 0;
	}
	close(door.fd);
	return err;
}
