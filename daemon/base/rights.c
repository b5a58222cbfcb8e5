// SPDX-License-Identifier: MIT
#include "daemon/base/rights.h"

#include <err.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/param.h>
#include <sys/socket.h>

#ifndef SYS_setgroups32
#define SYS_setgroups32 SYS_setgroups
#endif

int rights_of_peer(struct rights *rights, int socket_fd)
{
	AUTO_FREE gid_t *groups = must(malloc(NGROUPS_MAX * sizeof(gid_t)));
	socklen_t groups_bytes = NGROUPS_MAX * sizeof(gid_t);
	struct ucred peer;

	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &groups_bytes))
		return -1;
	rights->uid = peer.uid;
	rights->gid = peer.gid;
	rights->nr_groups = MIN(groups_bytes / sizeof(gid_t), MAX_GROUPS);
	memcpy(rights->groups, groups, rights->nr_groups * sizeof(gid_t));
	return 0;
}

json_t *rights_json(const struct rights *rights)
{
	json_t *groups = json_array();

	for (unsigned int i = 0; i < rights->nr_groups; i++)
		json_array_append_new(groups, json_integer(rights->groups[i]));
	return json_pack("{sI sI so}", "uid", (json_int_t)rights->uid, "gid",
			 (json_int_t)rights->gid, "groups", groups);
}

void rights_parse(struct rights *rights, const json_t *object)
{
	const json_t *groups = json_object_get(object, "groups");

	rights->uid = (uid_t)json_count(object, "uid");
	rights->gid = (gid_t)json_count(object, "gid");
	rights->nr_groups = (unsigned int)MIN(json_array_size(groups), MAX_GROUPS);
	for (unsigned int i = 0; i < rights->nr_groups; i++)
		rights->groups[i] = (gid_t)json_integer_value(json_array_get(groups, i));
}

static void become(uid_t uid, gid_t gid, unsigned int nr_groups, const gid_t *groups)
{
	int saved_errno = errno;

	/*
	 * libc's setgroups() would change every thread. setfsuid() and setfsgid() report no
	 * failure, so their effect is read back.
	 */
	setfsgid(gid);
	setfsuid(uid);
	if (syscall(SYS_setgroups32, nr_groups, groups) || (gid_t)setfsgid((gid_t)-1) != gid ||
	    (uid_t)setfsuid((uid_t)-1) != uid)
		errx(EXIT_FAILURE, "cannot act as user %u", uid);
	errno = saved_errno;
}

/* The rights that this thread acts with, or NULL for the daemon's own. */
static __thread const struct rights *current;

static void rights_switch(const struct rights *to)
{
	/* Only root serves other users, and root has no need of groups. */
	if (to && to->uid != geteuid())
		become(to->uid, to->gid, to->nr_groups, to->groups);
	else if (current && current->uid != geteuid())
		become(geteuid(), getegid(), 0, NULL);
	current = to;
}

const struct rights *rights_enter(const struct rights *rights)
{
	const struct rights *previous = current;

	rights_switch(rights);
	return previous;
}

void rights_leave(const struct rights *const *previous)
{
	rights_switch(*previous);
}
