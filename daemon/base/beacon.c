// SPDX-License-Identifier: MIT
#include "daemon/base/beacon.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

/* Returns the real path that the folder has, or had before it was removed. */
static char *path_resolve(const char *path)
{
	AUTO_FREE char *for_parent = must(strdup(path)), *for_name = must(strdup(path));
	const char *parent = dirname(for_parent);
	AUTO_FREE char *real_parent = NULL;
	char *real = realpath(path, NULL);

	if (real || !strcmp(parent, path))
		return real ? real : must(strdup(path));
	real_parent = path_resolve(parent);
	return format_text("%s/%s", real_parent[1] ? real_parent : "", basename(for_name));
}

int beacon_hold(const char *rundir, uint32_t holder)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	AUTO_FREE char *path = path_resolve(rundir);
	struct sockaddr_un address;
	socklen_t address_bytes = weft_beacon_address(&address, path, holder);

	if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, address_bytes) &&
	    !listen(fd, SOMAXCONN))
		return fd;
	close_at(&fd);
	return -1;
}

uint64_t beacon_folder_id(const char *rundir)
{
	struct stat st;

	return stat(rundir, &st) ? 0 : st.st_ino;
}

enum beacon_state beacon_find(const char *rundir, uint32_t holder, uid_t uid, int timeout_ms)
{
	AUTO_FREE char *path = path_resolve(rundir);
	uint64_t ours = beacon_folder_id(path), theirs = 0;
	int err = weft_beacon_knock(path, holder, uid, timeout_ms, &theirs);

	if (err)
		return err == -ETIMEDOUT ? BEACON_SILENT : BEACON_ABSENT;
	/* Another mount namespace may have another folder of this file system at the same path. */
	if (ours && theirs && theirs != ours && beacon_folder_id(path) == ours)
		return BEACON_ABSENT;
	return BEACON_ANSWERED;
}
