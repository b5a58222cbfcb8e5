// SPDX-License-Identifier: MIT
#include "daemon/base/rights.h"

#include <err.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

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

void rights_of_owner(struct rights *rights, int fd)
{
	struct stat st;

	*rights = (struct rights){ .uid = geteuid(), .gid = getegid() };
	if (rights->uid || fstat(fd, &st))
		return;
	rights->uid = st.st_uid;
	rights->gid = st.st_gid;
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

/* The rights that this thread acts with, or NULL for the daemon's own. */
static __thread const struct rights *current;

/* What the thread had before it began to act as another user. */
static __thread struct __user_cap_data_struct own_capabilities[_LINUX_CAPABILITY_U32S_3];

/* @call is SYS_capget or SYS_capset. Both concern the calling thread alone. */
static void capabilities_call(long call, struct __user_cap_data_struct *sets)
{
	if (syscall(call, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 },
		    sets))
		err(EXIT_FAILURE, "cannot change the daemon's capabilities");
}

/* setfsuid() alone would leave those that are not about files, such as CAP_SYS_PTRACE. */
static void capabilities_suspend(void)
{
	struct __user_cap_data_struct sets[] = { own_capabilities[0], own_capabilities[1] };

	sets[0].effective = sets[1].effective = 0;
	capabilities_call(SYS_capset, sets);
}

static void become(uid_t uid, gid_t gid, unsigned int nr_groups, const gid_t *groups)
{
	/*
	 * libc's setgroups() would change every thread. setfsuid() and setfsgid() report no
	 * failure, so their effect is read back.
	 */
	setfsgid(gid);
	setfsuid(uid);
	if (syscall(SYS_setgroups32, nr_groups, groups) || (gid_t)setfsgid((gid_t)-1) != gid ||
	    (uid_t)setfsuid((uid_t)-1) != uid)
		errx(EXIT_FAILURE, "cannot act as user %u", uid);
}

static bool is_another_user(const struct rights *rights)
{
	return rights && rights->uid != geteuid();
}

static void rights_switch(const struct rights *to)
{
	int saved_errno = errno;

	if (to == current)
		return;
	/* Only root serves other users, and root has no need of groups. */
	if (is_another_user(current)) {
		capabilities_call(SYS_capset, own_capabilities);
		become(geteuid(), getegid(), 0, NULL);
	}
	if (is_another_user(to)) {
		capabilities_call(SYS_capget, own_capabilities);
		become(to->uid, to->gid, to->nr_groups, to->groups);
		capabilities_suspend();
	}
	current = to;
	errno = saved_errno;
}

bool rights_are_entered(void)
{
	return current;
}

NOINLINE const struct rights *rights_enter(const struct rights *rights)
{
	const struct rights *previous = current;

	rights_switch(rights);
	return previous;
}

void rights_leave(const struct rights *const *previous)
{
	rights_switch(*previous);
}
