// SPDX-License-Identifier: MIT
#include "daemon/arena/locks.h"

#include <inttypes.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "daemon/base/control-lock.h"
#include "lib/shared/instance.h"

/* Any user can take any number of locks. */
#define MAX_HIDDEN_ARENAS 256

/* A shared lock, as a line of /proc/locks gives it. */
struct file_lock {
	bool is_flock; /* otherwise it is the lock that names the instance */
	pid_t pid; /* that took it, for a flock */
	dev_t device;
	uint64_t inode;
	uint64_t start;
};

struct hidden {
	struct arena_user users[MAX_HIDDEN_ARENAS];
	bool is_ours[MAX_HIDDEN_ARENAS];
	size_t count;
};

static bool lock_read(FILE *file, struct file_lock *lock)
{
	unsigned int major, minor;
	char line[256], kind[8];

	while (fgets(line, sizeof(line), file)) {
		/* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
		if (sscanf(line, "%*s %7s ADVISORY READ %d %x:%x:%" SCNu64 " %" SCNu64, kind,
			   &lock->pid, &major, &minor, &lock->inode, &lock->start) != 6)
			continue;
		lock->device = makedev(major, minor);
		lock->is_flock = !strcmp(kind, "FLOCK");
		if (lock->is_flock || !strcmp(kind, "OFDLCK"))
			return true;
	}
	return false;
}

static bool user_has(const struct arena_user *user, const struct file_lock *lock)
{
	return user->device == lock->device && user->inode == lock->inode;
}

static bool survey_has(const struct survey *survey, const struct file_lock *lock)
{
	struct program *program = survey->programs;

	while (program && !user_has(arena_user_of(program), lock))
		program = program->next;
	return program;
}

/* Returns the count if the file is not among them. */
static size_t hidden_index(const struct hidden *hidden, const struct file_lock *lock)
{
	size_t i = 0;

	while (i < hidden->count && !user_has(&hidden->users[i], lock))
		i++;
	return i;
}

static const struct arena_place *place_of(const struct arena_query *query,
					  const struct file_lock *lock)
{
	for (size_t i = 0; !lock->is_flock && i < query->nr_places; i++) {
		if (query->places[i].device == lock->device &&
		    weft_instance_lock_offset(query->places[i].instance) == lock->start)
			return &query->places[i];
	}
	return NULL;
}

/* Another user could forge a lock that names our instance, but not the pid of a flock. */
static void owners_check(FILE *file, struct hidden *hidden)
{
	struct process_identity identity;
	struct file_lock lock;

	rewind(file);
	while (lock_read(file, &lock)) {
		size_t i = hidden_index(hidden, &lock);

		if (lock.is_flock && lock.pid > 0 && i < hidden->count && !hidden->is_ours[i])
			hidden->is_ours[i] = process_identify(lock.pid, &identity) &&
					     identity.credentials.euid == geteuid();
	}
}

void arena_locks_add(struct survey *survey, const struct arena_query *query)
{
	MAY_WAIT;
	AUTO_FREE struct hidden *hidden = NEW(struct hidden);
	FILE *file = fopen("/proc/locks", "re");
	struct file_lock lock;

	if (!file)
		return;
	while (hidden->count < MAX_HIDDEN_ARENAS && lock_read(file, &lock)) {
		const struct arena_place *place = place_of(query, &lock);

		if (!place || hidden_index(hidden, &lock) < hidden->count ||
		    survey_has(survey, &lock))
			continue;
		hidden->users[hidden->count++] =
			(struct arena_user){ .device = lock.device,
					     .inode = lock.inode,
					     .instance = place->instance,
					     .uid = geteuid() ? geteuid() : (uid_t)-1,
					     .fd = -1,
					     .zone_fds = { -1, -1 } };
	}
	if (hidden->count && geteuid() != 0)
		owners_check(file, hidden);
	fclose(file);

	for (size_t i = 0; i < hidden->count; i++) {
		if (geteuid() != 0 && !hidden->is_ours[i])
			continue;
		hidden->users[i].program.next = survey->programs;
		survey->programs =
			memcpy(NEW(struct arena_user), &hidden->users[i], sizeof(hidden->users[i]));
	}
}
