// SPDX-License-Identifier: MIT
#include "lib/shared/spent.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <uapi/device.h>

#include "lib/shared/instance.h"

#define SPENT_INFIX ".spent-"

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#endif

/* The part of struct weft_arena_state that decides. */
struct state_head {
	uint32_t registry_used;
	uint32_t nr_programs;
	uint32_t adopted[WEFT_NR_ADOPTERS];
};
_Static_assert(offsetof(struct state_head, adopted) == offsetof(struct weft_arena_state, adopted),
	       "shared layout");

/* An arena that still awaits a daemon stays, since it holds the tallies for that daemon. */
static bool is_spent(const struct state_head *state)
{
	return READ_ONCE(state->registry_used) > WEFT_SPENT_BYTES &&
	       READ_ONCE(state->adopted[WEFT_ADOPTER_ROOT]) != WEFT_ADOPTION_AWAITED &&
	       READ_ONCE(state->adopted[WEFT_ADOPTER_USER]) != WEFT_ADOPTION_AWAITED;
}

bool weft_spent_module_set_aside(int fd)
{
	struct state_head *state =
		mmap(NULL, sizeof(*state), PROT_READ, MAP_SHARED, fd, WEFT_STATE_OFFSET);
	bool spent;

	if (state == MAP_FAILED)
		return false;
	spent = is_spent(state);
	munmap(state, sizeof(*state));
	return spent && !ioctl(fd, WEFT_IOC_REMOVE);
}

bool weft_spent_file_set_aside(int fd, int folder_fd, const char *path, ino_t inode)
{
	char aside[WEFT_MAX_PATH + NAME_MAX];
	struct state_head state = { 0 };

	if (pread(fd, &state, sizeof(state), WEFT_STATE_OFFSET) < 0 || !is_spent(&state))
		return false;
	snprintf(aside, sizeof(aside), "%.*s" SPENT_INFIX "%llu" WEFT_ARENA_SUFFIX,
		 (int)(strlen(path) - strlen(WEFT_ARENA_SUFFIX)), path, (unsigned long long)inode);
	/* If another program was quicker, @path may be its fresh arena by now, and must stay. */
	syscall(SYS_renameat2, folder_fd, path, folder_fd, aside, RENAME_NOREPLACE);
	return true;
}

bool weft_spent_is_named(const char *name)
{
	return strstr(name, SPENT_INFIX);
}

/* The daemon may have been killed, and then the rings are for its successor or "weft recover". */
static bool has_channel(int fd)
{
	for (unsigned int slot = 0; slot < WEFT_NR_SLOTS; slot++) {
		size_t offset = offsetof(struct weft_arena_header, sides[0].channels) +
				slot / WEFT_SIDE_SLOTS * sizeof(struct weft_side_table) +
				slot % WEFT_SIDE_SLOTS * sizeof(struct weft_channel);
		uint32_t generation = 0;

		if (pread(fd, &generation, sizeof(generation), (off_t)offset) < 0 || generation & 1)
			return true;
	}
	return false;
}

void weft_spent_sweep(int folder_fd, const char *name)
{
	int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	if (fd < 0)
		return;
	/* Each program's mappings keep a shared lock. */
	if (!fstat(fd, &st) && st.st_uid == geteuid() && !flock(fd, LOCK_EX | LOCK_NB) &&
	    !has_channel(fd))
		unlinkat(folder_fd, name, 0);
	close(fd);
}
