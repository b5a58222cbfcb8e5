// SPDX-License-Identifier: MIT
#include "adoption.h"

#include <fcntl.h>
#include <stdio.h>

#include "identity.h"
#include "lib/shared/beacon.h"

/* A program waits for one round, and for more as long as the daemon renews its mark in each. */
#define ROUND_NS (250 * NS_PER_MS)
#define MAX_ROUNDS 20

#define REPAIR_WAIT_MS 1000

#define DEFAULT_OVERFLOW_UID 65534

/* What the host's root is called here: in most user namespaces, the same as all other strangers. */
static uid_t host_root_uid(void)
{
	struct stat st;

	return lstat("/proc/self", &st) ? DEFAULT_OVERFLOW_UID : st.st_uid;
}

static void mark_path(char path[WEFT_MAX_PATH], const struct weft_instance *instance,
		      enum weft_adopter adopter, const char *suffix)
{
	char name[WEFT_MARK_NAME_BYTES];

	weft_mark_name(name, adopter, instance->one_user);
	snprintf(path, WEFT_MAX_PATH, "%s/%s%s", instance->rundir, name, suffix);
}

/* Anyone may have made a file of that name, so its owner decides. */
static bool mark_read(const struct weft_instance *instance, enum weft_adopter adopter,
		      struct stat *st)
{
	char path[WEFT_MAX_PATH];

	mark_path(path, instance, adopter, "");
	if (lstat(path, st))
		return false;
	return st->st_uid == geteuid() ||
	       (adopter == WEFT_ADOPTER_ROOT && (!st->st_uid || st->st_uid == host_root_uid()));
}

/* The mark may just have been removed. A daemon puts it back before it answers a knock. */
static bool mark_find(const struct weft_instance *instance, enum weft_adopter adopter,
		      struct stat *st)
{
	uid_t holder = adopter == WEFT_ADOPTER_ROOT ? 0 : geteuid();
	uint64_t answer;

	if (mark_read(instance, adopter, st))
		return true;
	/* Root has no daemon but the first. */
	if (adopter == WEFT_ADOPTER_USER && !holder)
		return false;
	return !weft_beacon_knock(instance->rundir, holder, holder, ROUND_NS / NS_PER_MS,
				  &answer) &&
	       mark_read(instance, adopter, st);
}

/* Returns whether the arena is still not adopted at the end of the round. */
static bool round_passes(const uint32_t *adopted)
{
	uint64_t now_ns = weft_now_ns(), end_ns = now_ns + ROUND_NS;

	while (now_ns < end_ns && !load_acquire(adopted)) {
		int err = weft_futex(adopted, FUTEX_WAIT, WEFT_ADOPTION_AWAITED, end_ns - now_ns);

		if (err && err != -EINTR)
			break;
		now_ns = weft_now_ns();
	}
	/* Pairs with the exchange in adoption_finish(): we then find the daemon's rules. */
	return !load_acquire(adopted);
}

static bool daemon_knock(const char *rundir, int timeout_ms)
{
	const uint32_t holders[] = { WEFT_BEACON_PRIVATE, 0, geteuid() };
	int err = -ENOENT;

	for (size_t i = 0; err == -ENOENT && i < ARRAY_SIZE(holders); i++)
		err = weft_beacon_knock(rundir, holders[i], geteuid(), timeout_ms,
					&(uint64_t){ 0 });
	return !err;
}

bool weft_repair_await(const char *rundir)
{
	return daemon_knock(rundir, REPAIR_WAIT_MS);
}

void weft_repair_give_up(const char *rundir)
{
	daemon_knock(rundir, WEFT_BEACON_GIVE_UP);
}

static bool has_adopter(const struct weft_instance *instance, const struct weft_arena_state *state)
{
	struct stat mark;

	for (int adopter = 0; adopter < WEFT_NR_ADOPTERS; adopter++) {
		if (READ_ONCE(state->adopted[adopter]) || mark_read(instance, adopter, &mark))
			return true;
	}
	return false;
}

static void adopter_await(const struct weft_instance *instance, enum weft_adopter adopter,
			  struct weft_arena_state *state)
{
	uint32_t *adopted = &state->adopted[adopter], awaited = WEFT_ADOPTION_AWAITED, *tallying;
	struct stat mark;

	if (!mark_find(instance, adopter, &mark)) {
		/* A daemon whose mark was removed learns from this that it has missed us. */
		compare_and_swap(adopted, &awaited, WEFT_ADOPTION_SKIPPED);
		return;
	}
	tallying = &state->tallying[mark.st_uid == geteuid() ? WEFT_SIDE_OWNER : WEFT_SIDE_SYSTEM];
	for (int round = 1; !READ_ONCE(*tallying) && round_passes(adopted); round++) {
		struct timespec before = mark.st_mtim;

		if (round == MAX_ROUNDS || !mark_read(instance, adopter, &mark) ||
		    (mark.st_mtim.tv_sec == before.tv_sec &&
		     mark.st_mtim.tv_nsec == before.tv_nsec))
			WRITE_ONCE(*tallying, 1);
	}
}

void weft_adoption_await(const struct weft_instance *instance, struct weft_arena_state *state)
{
	__u64 unset = 0;

	if (!READ_ONCE(state->began_ns))
		compare_and_swap(&state->began_ns, &unset, weft_kernel_now_ns());
	/* A mark may be missing only because it was removed, and its daemon has yet to put it back.
	 */
	for (int tries = 1; !has_adopter(instance, state); tries++) {
		if (tries == WEFT_REPAIR_TRIES)
			weft_repair_give_up(instance->rundir);
		if (tries == WEFT_REPAIR_TRIES || !weft_repair_await(instance->rundir))
			break;
	}
	for (int adopter = 0; adopter < WEFT_NR_ADOPTERS; adopter++) {
		if (!load_acquire(&state->adopted[adopter]))
			adopter_await(instance, adopter, state);
	}
}

static int give_up_tell(const struct weft_instance *instance, uint32_t holder)
{
	return weft_beacon_knock(instance->rundir, holder, geteuid(), WEFT_BEACON_GIVE_UP,
				 &(uint64_t){ 0 });
}

void weft_adoption_renounce(const struct weft_instance *instance)
{
	char path[WEFT_MAX_PATH];
	struct stat mark;

	for (int adopter = 0; adopter < WEFT_NR_ADOPTERS; adopter++) {
		mark_path(path, instance, adopter, WEFT_UNATTACHED_SUFFIX);
		if (!mark_read(instance, adopter, &mark) || !mknodat(AT_FDCWD, path, S_IFREG, 0))
			continue;
		/* We may not write in the folder, or another user has taken the notice's name. */
		if (give_up_tell(instance, WEFT_BEACON_PRIVATE) == -ENOENT)
			give_up_tell(instance, adopter == WEFT_ADOPTER_ROOT ? 0 : geteuid());
	}
}
