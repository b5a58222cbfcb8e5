// SPDX-License-Identifier: MIT
#include "daemon/arena/adoption.h"

#include <fcntl.h>

#include "daemon/arena/arenas.h"
#include "lib/shared/instance.h"

static void folder_mark(int folder_fd, void *arg)
{
	const bool *recording = arg;
	struct stat st;

	if (*recording && !fstatat(folder_fd, WEFT_SYSTEM_MARK, &st, AT_SYMLINK_NOFOLLOW) &&
	    st.st_uid == 0)
		return;
	/* Remove the mark first, since someone else may have put a file or a link there. */
	unlinkat(folder_fd, WEFT_SYSTEM_MARK, 0);
	if (*recording)
		mknodat(folder_fd, WEFT_SYSTEM_MARK, S_IFREG | 0444, 0);
}

void arenas_announce(bool recording)
{
	if (geteuid() == 0)
		arenas_for_each_folder(folder_mark, &recording);
}

bool arenas_admit(struct arena *arena)
{
	uint32_t before;

	if (geteuid() != 0)
		return true;
	/* Pairs with the acquire in wait_for_adoption(), which must find our rules. */
	before = exchange(&arena->view.state->adopted, WEFT_ADOPTION_DONE);
	weft_futex_wake(&arena->view.state->adopted);
	return before != WEFT_ADOPTION_OVERDUE;
}
