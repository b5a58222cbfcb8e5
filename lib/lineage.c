// SPDX-License-Identifier: MIT
#include "lineage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "identity.h"
#include "lib/shared/namespace.h"
#include "lib/shared/rules.h"

uint32_t weft_lineage[WEFT_LINEAGE_KEYS];

/* Returns 0 if the process has no parent that /proc shows. */
static uint32_t parent_read(const char *path)
{
	long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	char text[64] = "", *name_end;

	syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);
	name_end = strrchr(text, ')');
	return name_end ? (uint32_t)strtoll(name_end + strlen(") S"), NULL, 10) : 0;
}

void weft_lineage_read(const struct weft_view *view)
{
	char path[32] = "/proc/self/stat";
	uint32_t wanted = 0, pid;

	for (enum weft_side side = 0; side < WEFT_NR_SIDES; side++) {
		uint32_t generation = load_acquire(&view->header->sides[side].rules_generation);

		if (generation)
			wanted |= weft_rules_untracked(weft_view_rules(view, side, generation),
						       WEFT_RULES_BYTES, NULL, NULL);
	}
	for (int i = WEFT_LINEAGE_KEYS - 1; wanted && i > 1 && (pid = parent_read(path)); i--) {
		uint32_t pid_namespace;

		snprintf(path, sizeof(path), "/proc/%u/ns/pid", pid);
		pid_namespace = weft_namespace_id(path);
		/* The namespace of another user's process is hidden, and is likely to be ours. */
		weft_lineage[i] = weft_family_key(pid, pid_namespace ? pid_namespace :
								       weft_process.pid_namespace);
		snprintf(path, sizeof(path), "/proc/%u/stat", pid);
	}
}
