// SPDX-License-Identifier: MIT
#include "daemon/arena/adoption.h"

#include <fcntl.h>
#include <sys/param.h>

#include "daemon/arena/arenas.h"
#include "lib/shared/instance.h"

/* This is well below the time after which a program takes the daemon for stopped. */
#define PROGRESS_PERIOD_NS (20 * NS_PER_MS)

static enum weft_adopter own_role(void)
{
	return geteuid() == 0 ? WEFT_ADOPTER_ROOT : WEFT_ADOPTER_USER;
}

/* Gives the name of our mark in the folder, and returns whether the mark is there. */
static bool mark_find(int folder_fd, char name[WEFT_MARK_NAME_BYTES])
{
	struct stat st;

	weft_mark_name(name, own_role(), !fstat(folder_fd, &st) && weft_folder_has_one_user(&st));
	return !fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) && st.st_uid == geteuid();
}

static void mark_set(int folder_fd, void *arg)
{
	char name[WEFT_MARK_NAME_BYTES];
	const bool *recording = arg;

	if (mark_find(folder_fd, name) == *recording)
		return;
	/* Remove the mark first, since someone else may have put a file or a link there. */
	unlinkat(folder_fd, name, 0);
	if (*recording)
		mknodat(folder_fd, name, S_IFREG | 0444, 0);
}

void adoption_announce(bool recording)
{
	arenas_for_each_folder_to_mark(mark_set, &recording);
}

static void mark_renew(int folder_fd, void *arg)
{
	char name[WEFT_MARK_NAME_BYTES];

	if (mark_find(folder_fd, name))
		utimensat(folder_fd, name, NULL, AT_SYMLINK_NOFOLLOW);
}

void adoption_progress(void)
{
	static uint64_t due_ns;
	uint64_t now_ns = weft_now_ns();

	if (now_ns < due_ns)
		return;
	due_ns = now_ns + PROGRESS_PERIOD_NS;
	arenas_for_each_folder(mark_renew, NULL);
}

bool adoption_finish(struct arena *arena)
{
	uint32_t *adopted = &arena->view.state->adopted[own_role()];
	/* Pairs with the acquire in round_passes(), after which a program must find our rules. */
	uint32_t before = exchange(adopted, WEFT_ADOPTION_DONE);

	weft_futex_wake(adopted);
	arena->admitted = true;
	return before == WEFT_ADOPTION_SKIPPED;
}

bool adoption_was_cut_short(const struct arena *arena)
{
	uint32_t adopted = READ_ONCE(arena->view.state->adopted[own_role()]);

	return arena->rules_generation && adopted != WEFT_ADOPTION_DONE &&
	       READ_ONCE(arena->view.state->tallying[arena->side]);
}

static void notice_take(int folder_fd, void *arg)
{
	adoption_unattached_fn *const *visit = arg;
	char mark[WEFT_MARK_NAME_BYTES];
	AUTO_FREE char *name = NULL;
	struct stat st;

	mark_find(folder_fd, mark);
	name = format_text("%s" WEFT_UNATTACHED_SUFFIX, mark);
	if (fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) ||
	    (geteuid() != 0 && st.st_uid != geteuid()) || unlinkat(folder_fd, name, 0))
		return;
	/* A file's time lags behind the clock, and the whole seconds are rounded up too. */
	(*visit)(st.st_uid, (uint64_t)(MAX(time(NULL) - st.st_ctime, 0) + 1) * NS_PER_S);
}

void adoption_take_unattached(adoption_unattached_fn *visit)
{
	arenas_for_each_folder(notice_take, &visit);
}
