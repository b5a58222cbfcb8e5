// SPDX-License-Identifier: MIT
#include "daemon/arena/spare-lock.h"

#include <glob.h>
#include <signal.h>
#include <string.h>

#include "lib/shared/namespace.h"

#include "daemon/base/process.h"

/* Searching all tasks is slow, and a lock's owner nearly always releases it soon. */
#define SEARCH_INTERVAL_NS NS_PER_S

/* Whether the task is a zombie, or started too late to have taken a lock seen at @since_ns. */
static bool task_cannot_own(const char *folder, uint64_t since_ns)
{
	AUTO_FREE char *path = format_text("%s/stat", folder);
	FILE *file = fopen(path, "re");
	char text[1024] = "", *field;
	char state;

	if (!file)
		return false;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	/*
	 * The state follows the name, which may hold any byte. The start time is 19 fields later.
	 */
	field = strrchr(text, ')');
	if (!field || !field[1])
		return false;
	state = field[2];
	for (int i = 0; field && i < 20; i++)
		field = strchr(field + 1, ' ');
	return state == 'Z' || state == 'X' ||
	       (field &&
		strtoull(field, NULL, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK)) > since_ns);
}

/* Returns the task's id in its own namespace, 0 if the task is gone, or -1 if that is unknown. */
static long innermost_tid(const char *folder)
{
	AUTO_FREE char *path = format_text("%s/status", folder);
	FILE *file = fopen(path, "re");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	long tid = 0;

	if (!file)
		return errno == ENOENT || errno == ESRCH ? 0 : -1;
	while (!tid && getline(&line, &capacity, file) > 0) {
		if (!strncmp(line, "NSpid:\t", strlen("NSpid:\t")))
			tid = strtol(strrchr(line, '\t'), NULL, 10);
	}
	fclose(file);
	return tid;
}

static bool dead_in_other_namespace(uint32_t namespace, pid_t tid, uint64_t since_ns)
{
	bool dead = true;
	glob_t tasks;

	/* If we cannot see init, /proc hides tasks from us, and an absence proves nothing. */
	if (innermost_tid("/proc/1") <= 0 || glob("/proc/[0-9]*/task/*", GLOB_NOSORT, NULL, &tasks))
		return false;
	for (size_t i = 0; dead && i < tasks.gl_pathc; i++) {
		const char *folder = tasks.gl_pathv[i];
		AUTO_FREE char *path = format_text("%s/ns/pid", folder);
		uint32_t found = weft_namespace_id(path);
		long its_tid = found && found != namespace ? 0 : innermost_tid(folder);

		dead = its_tid >= 0 && (its_tid != tid || task_cannot_own(folder, since_ns));
	}
	globfree(&tasks);
	return dead;
}

/* /proc may belong to an outer namespace, where a number names another task. */
static bool proc_has_our_numbers(void)
{
	char number[16] = "";

	return readlink("/proc/self", number, sizeof(number) - 1) > 0 &&
	       strtol(number, NULL, 10) == getpid();
}

static bool owner_is_dead(struct lock_sighting *sighting, uint64_t now_ns)
{
	uint32_t ours = weft_namespace_id("/proc/self/ns/pid");
	uint32_t theirs = (uint32_t)(sighting->lock >> WEFT_LOCK_NS_SHIFT);
	pid_t tid = (pid_t)(sighting->lock & WEFT_LOCK_TID_MASK);
	AUTO_FREE char *folder = format_text("/proc/%d", tid);

	if (!theirs)
		return false;
	if (theirs == ours && kill(tid, 0) && errno == ESRCH)
		return true;
	if (theirs == ours)
		return proc_has_our_numbers() && task_cannot_own(folder, sighting->since_ns);
	if (ours != FIRST_PID_NAMESPACE || now_ns < sighting->next_search_ns)
		return false;
	sighting->next_search_ns = now_ns + SEARCH_INTERVAL_NS;
	return dead_in_other_namespace(theirs, tid, sighting->since_ns);
}

bool spare_lock_reclaim(struct weft_ring_control *control, struct lock_sighting *sighting)
{
	__u64 lock = load_acquire(&control->lock);
	struct timespec now;
	uint64_t now_ns;

	if (!(lock & WEFT_LOCK_TID_MASK))
		return true;
	clock_gettime(CLOCK_BOOTTIME, &now);
	now_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
	if (lock != sighting->lock)
		*sighting = (struct lock_sighting){ lock, now_ns, now_ns + SEARCH_INTERVAL_NS };
	/*
	 * Compare and swap, because the owner may have unlocked before it died, and another writer
	 * may hold the lock now.
	 */
	return owner_is_dead(sighting, now_ns) &&
	       compare_and_swap(&control->lock, &lock, lock & WEFT_LOCK_COUNT_MASK);
}
