// SPDX-License-Identifier: MIT
#include "daemon/kernel/task.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/shared/namespace.h"

#include "daemon/base/control-lock.h"
#include "daemon/base/process.h"
#include "daemon/base/tracefs.h"
#include "daemon/event/context.h"

#define PF_KTHREAD 0x200000

/* The numbers of some columns of /proc/TID/stat. */
enum {
	STAT_PPID = 4,
	STAT_FLAGS = 9,
	STAT_PRIORITY = 18,
	STAT_NICE = 19,
	STAT_CPU = 39
};

static bool stat_parse(char *text, struct kernel_task *task)
{
	char *name = strchr(text, '('), *at = strrchr(text, ')');
	long long columns[STAT_CPU + 1];

	if (!name || !at || strlen(at) < 4)
		return false;
	*at = '\0';
	strncpy(task->name, name + 1, sizeof(task->name) - 1);
	task->state = at[2];
	at += 3;
	for (int i = STAT_PPID; i <= STAT_CPU; i++)
		columns[i] = strtoll(at, &at, 10);
	task->ppid = (int32_t)columns[STAT_PPID];
	task->in_kernel = columns[STAT_FLAGS] & PF_KTHREAD;
	task->priority = (struct weft_context_priority){ (int32_t)columns[STAT_PRIORITY],
							 (int32_t)columns[STAT_NICE] };
	task->cpu = (uint32_t)columns[STAT_CPU];
	return true;
}

/* Returns how many ids a line of /proc/TID/status has. */
static uint32_t ids_parse(const char *status, const char *key, int32_t *ids)
{
	const char *at = strstr(status, key);
	uint32_t count = 0;
	char *end;

	for (at = at ? at + strlen(key) : ""; *at == '\t' && count < MAX_PID_LEVELS; at = end)
		ids[count++] = (int32_t)strtol(at, &end, 10);
	return count;
}

bool kernel_task_read(pid_t tid, struct kernel_task *task)
{
	AUTO_FREE char *stat = kernel_file_read(AT_FDCWD, "/proc/%d/task/%d/stat", tid, tid);
	AUTO_FREE char *status = stat ? kernel_file_read(AT_FDCWD, "/proc/%d/status", tid) : NULL;
	int32_t pids[MAX_PID_LEVELS];
	uint32_t count;

	ASSERT_CONTROL_FREE();
	*task = UNKNOWN_TASK(tid);
	if (!status || !stat_parse(stat, task))
		return false;
	/* A kernel with no pid namespaces has only the plain lines. */
	count = ids_parse(status, "\nNStgid:", pids);
	count = count ? count : ids_parse(status, "\nTgid:", pids);
	if (!count || !pids[0])
		return false;
	ids_parse(status, "\nNSpid:", task->vtids);
	task->nr_levels = count;
	task->ids.pid = pids[0];
	task->vids = (struct weft_context_ids){ pids[count - 1], task->vtids[count - 1] };
	return true;
}

bool kernel_task_read_namespaces(struct kernel_task *task)
{
	AUTO_FREE char *folder = format_text("/proc/%d", task->ids.tid);
	AUTO_FREE char *of_children = format_text("%s/ns/pid_for_children", folder);

	weft_namespaces_read(folder, &task->namespaces);
	task->settled = weft_namespace_id(of_children) == FIRST_PID_NAMESPACE;
	return task->namespaces.pid;
}

bool in_first_pid_namespace(void)
{
	struct stat link;

	return stat("/proc/self/ns/pid", &link) || link.st_ino == FIRST_PID_NAMESPACE;
}

static void numbers_for_each(const char *path, void (*visit)(pid_t number, void *arg), void *arg)
{
	DIR *folder = opendir(path);
	struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		pid_t number = (pid_t)strtol(entry->d_name, NULL, 10);

		if (number > 0)
			visit(number, arg);
	}
	if (folder)
		closedir(folder);
}

struct walk {
	void (*visit)(pid_t tid, void *arg);
	void *arg;
};

static void process_walk(pid_t pid, void *arg)
{
	AUTO_FREE char *path = format_text("/proc/%d/task", pid);
	const struct walk *walk = arg;

	numbers_for_each(path, walk->visit, walk->arg);
}

void kernel_threads_for_each(pid_t pid, void (*visit)(pid_t tid, void *arg), void *arg)
{
	struct walk walk = { visit, arg };

	if (pid)
		process_walk(pid, &walk);
	else
		numbers_for_each("/proc", process_walk, &walk);
}

pid_t kernel_task_nearest(pid_t tid, const struct tracker *one, const struct tracker *other)
{
	struct kernel_task task;

	for (; tid > 0 && kernel_task_read(tid, &task); tid = task.ppid) {
		if (tracker_has(one, (uint32_t)task.ids.pid) ||
		    tracker_has(other, (uint32_t)task.ids.pid))
			return task.ids.pid;
	}
	return 0;
}

bool kernel_task_leaves(pid_t tid, const struct tracker *before, const struct tracker *after)
{
	pid_t nearest = kernel_task_nearest(tid, before, after);

	return nearest && !tracker_has(after, (uint32_t)nearest);
}

uint8_t *kernel_task_write_contexts(const struct kernel_task *task, uint64_t interrupt_level,
				    uint32_t mask, uint8_t *to)
{
	uint8_t *end = mask & ~(TASK_CONTEXTS | 1U << WEFT_CONTEXT_CALLSTACK) ?
			       to + contexts_bytes(mask) :
			       NULL;

	if (mask & 1U << WEFT_CONTEXT_VIDS)
		to = mempcpy(to, &task->vids, sizeof(task->vids));
	if (mask & 1U << WEFT_CONTEXT_PROCNAME)
		to = mempcpy(to, task->name, sizeof(task->name));
	if (mask & 1U << WEFT_CONTEXT_IDS)
		to = mempcpy(to, &task->ids, sizeof(task->ids));
	if (mask & 1U << WEFT_CONTEXT_NAMESPACES)
		to = mempcpy(to, &task->namespaces, sizeof(task->namespaces));
	if (mask & 1U << WEFT_CONTEXT_PRIORITY)
		to = mempcpy(to, &task->priority, sizeof(task->priority));
	if (mask & 1U << WEFT_CONTEXT_INTERRUPT)
		to = mempcpy(to, &interrupt_level, sizeof(interrupt_level));
	if (end)
		memset(to, 0xff, (size_t)(end - to));
	return end ? end : to;
}
