/* SPDX-License-Identifier: MIT */
/* A client's identity, as the kernel reports it, and acting on files as that client. */
#ifndef WEFTD_BASE_RIGHTS_H
#define WEFTD_BASE_RIGHTS_H

#include <sys/types.h>

#include "daemon/base/wire.h"

/* A client in more groups than this acts with only the first 256. */
#define MAX_GROUPS 256

struct rights {
	uid_t uid;
	gid_t gid;
	unsigned int nr_groups;
	gid_t groups[MAX_GROUPS];
};

int rights_of_peer(struct rights *rights, int socket_fd);

/* For root, these are the rights of the file's owner and group. Other users keep their own. */
void rights_of_owner(struct rights *rights, int fd);

/* For the state folder. */
json_t *rights_json(const struct rights *rights);
void rights_parse(struct rights *rights, const json_t *object);

/*
 * From rights_enter() on, the calling thread alone opens and creates files as the client. For any
 * user but the daemon's own, it also has no capability in effect. It returns the rights that the
 * thread had before, which rights_leave() restores, so the two may nest. Neither changes errno.
 */
const struct rights *rights_enter(const struct rights *rights);
void rights_leave(const struct rights *const *previous);

/* Whether the calling thread acts as a client, even one of the daemon's own user. */
bool rights_are_entered(void);

/* Acts as @client until the end of the enclosing block. */
#define WITH_RIGHTS(client)                                                                   \
	const struct rights *previous_rights __attribute__((cleanup(rights_leave), unused)) = \
		rights_enter(client)

#endif
