// SPDX-License-Identifier: MIT
#include "daemon/user/counter-task.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/util.h"
#include "lib/shared/counter-perf.h"

struct task_status {
	pid_t own_tid;
	bool belongs_to_peer;
};

static bool ids_are(const char *text, unsigned long id)
{
	char *end;

	for (int i = 0; i < 3; i++, text = end) {
		if (strtoul(text, &end, 10) != id || end == text)
			return false;
	}
	return true;
}

/*
 * A task is the peer's if the peer could debug it, which is when its files in /proc are the peer's.
 * One that has dropped its privileges is not dumpable, and counts if it has none left.
 */
static struct task_status status_read(int task_fd, const struct ucred *peer)
{
	int fd = openat(task_fd, "status", O_RDONLY | O_CLOEXEC), nr_plain = 0;
	FILE *file = fd < 0 ? NULL : must(fdopen(fd, "r"));
	struct task_status status = { 0 };
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct stat st;

	if (!file)
		return status;
	while (getline(&line, &capacity, file) > 0) {
		const char *value = strchrnul(line, '\t');

		if (!strncmp(line, "Pid:\t", 5) || !strncmp(line, "NSpid:\t", 7))
			status.own_tid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
		nr_plain += !strncmp(line, "Uid:", 4) && ids_are(value, peer->uid);
		nr_plain += !strncmp(line, "Gid:", 4) && ids_are(value, peer->gid);
		nr_plain += !strncmp(line, "CapPrm:", 7) && !strtoull(value, NULL, 16);
	}
	status.belongs_to_peer =
		nr_plain == 3 || (!fstatat(task_fd, "status", &st, 0) && st.st_uid == peer->uid);
	fclose(file);
	return status;
}

/* @name is a task's number as we know it. Returns -ESRCH if that is not the one who asks. */
static int task_try(DIR *tasks, const char *name, const struct ucred *peer, pid_t own_tid,
		    const struct weft_counter *counter)
{
	AUTO_CLOSE int task_fd = openat(dirfd(tasks), name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct task_status status = status_read(task_fd, peer);
	struct perf_event_attr attr;
	int fd;

	if (status.own_tid != own_tid || !status.belongs_to_peer)
		return -ESRCH;
	weft_perf_describe(counter, &attr);
	fd = weft_perf_open(&attr, (int)strtol(name, NULL, 10), -1, -1);
	/*
	 * The folder stays with the task, so if it can still be read, the number was not reused.
	 * Nor has a set-id program started; the kernel takes counters off one that starts later.
	 */
	status = status_read(task_fd, peer);
	if (status.own_tid == own_tid && status.belongs_to_peer)
		return fd;
	close_at(&fd);
	return -EACCES;
}

int task_counter_open(const struct ucred *peer, pid_t own_tid, const struct weft_counter *counter)
{
	AUTO_FREE char *path = format_text("/proc/%d/task", peer->pid);
	AUTO_FREE char *same = format_text("%d", own_tid);
	DIR *tasks = own_tid > 0 ? opendir(path) : NULL;
	const struct dirent *entry;
	int fd;

	if (!tasks)
		return -ESRCH;
	/* The thread's own number is ours too, unless it is in another pid namespace. */
	fd = task_try(tasks, same, peer, own_tid, counter);
	while (fd == -ESRCH && (entry = readdir(tasks))) {
		if (entry->d_name[0] != '.')
			fd = task_try(tasks, entry->d_name, peer, own_tid, counter);
	}
	closedir(tasks);
	return fd;
}
