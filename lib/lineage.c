// SPDX-License-Identifier: MIT
#include "lineage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "identity.h"
#include "lib/shared/namespace.h"
#include "lib/shared/rules.h"

/* The numbers that proc(5) gives to the fields. */
enum {
	FIELD_PARENT = 4,
	FIELD_SESSION = 6
};

uint32_t weft_lineage[WEFT_LINEAGE_KEYS];

/* Returns the pid in a field of a "stat" file, or 0. */
static uint32_t ancestor_read(const char *path, int field)
{
	long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	char text[64] = "", *at;
	uint32_t pid = 0;

	syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);
	at = strrchr(text, ')');
	if (!at)
		return 0;
	at += strlen(") S");
	for (int i = FIELD_PARENT; i <= field; i++)
		pid = (uint32_t)strtoll(at, &at, 10);
	return pid;
}

void weft_lineage_read(const struct weft_view *view)
{
	const char *path = "/proc/self/stat";
	uint32_t wanted = 0;
	char link[32], parent[32];

	for (enum weft_side side = 0; side < WEFT_NR_SIDES; side++) {
		uint32_t generation = load_acquire(&view->header->sides[side].rules_generation);

		if (generation)
			wanted |= weft_rules_untracked(weft_view_rules(view, side, generation),
						       WEFT_RULES_BYTES, NULL, NULL);
	}
	/* An orphan has lost its parents, but still descends from the leader of its session. */
	for (int i = WEFT_LINEAGE_KEYS - 1; wanted && i > 1; i--) {
		bool is_leader = i == WEFT_LINEAGE_KEYS - 1;
		uint32_t pid = ancestor_read(path, is_leader ? FIELD_SESSION : FIELD_PARENT);
		uint32_t pid_namespace;

		if (!pid && !is_leader)
			break;
		snprintf(link, sizeof(link), "/proc/%u/ns/pid", pid);
		pid_namespace = weft_namespace_id(link);
		/* The namespace of another user's process is hidden, and is likely to be ours. */
		weft_lineage[i] = weft_family_key(pid, pid_namespace ? pid_namespace :
								       weft_process.pid_namespace);
		snprintf(parent, sizeof(parent), "/proc/%u/stat", pid);
		if (!is_leader)
			path = parent;
	}
}
