/* SPDX-License-Identifier: MIT */
/*
 * A beacon is a socket in the abstract namespace, named after the path of a run folder. Nobody can
 * remove it, so it leads to a daemon whose files have been removed. It takes no request. Whoever
 * connects to it knocks, and the daemon answers once it has put its files back.
 */
#ifndef WEFT_BEACON_H
#define WEFT_BEACON_H

#include <sys/socket.h>
#include <sys/un.h>

#include "lib/shared/sys.h"

/* The holder of a beacon is a user's lasting daemon, named by the uid, or one of these. */
#define WEFT_BEACON_PRIVATE 0xffffffffU /* the daemon of a "weft record" */
#define WEFT_BEACON_RECORDER 0xfffffffeU /* that command itself, which never answers */

/* Returns the length of the address. @rundir is a real path, which need not exist. */
HIDDEN COLD socklen_t weft_beacon_address(struct sockaddr_un *address, const char *rundir,
					  uint32_t holder);

/*
 * In place of a time-out, this tells the holder that a program goes on unrecorded. Such a knock
 * comes from a socket that has a name, which the holder sees as it accepts, and waits for no
 * answer.
 */
#define WEFT_BEACON_GIVE_UP (-1)

/*
 * Knocks, and sets @folder_id to the holder's answer: the inode number of its run folder, or
 * 0 if it has no folder. Returns -ETIMEDOUT if no answer came, and -ENOENT unless a process of
 * @uid or of root holds the beacon.
 */
HIDDEN COLD int weft_beacon_knock(const char *rundir, uint32_t holder, uid_t uid, int timeout_ms,
				  uint64_t *folder_id);

#endif
