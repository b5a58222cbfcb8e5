// SPDX-License-Identifier: MIT
#include "daemon/kernel/pump-lists.h"

#include <fcntl.h>

void tids_add(pid_t tid, void *arg)
{
	struct tids *tids = arg;

	if (!tids->count || IS_POWER_OF_2(tids->count))
		tids->values = must(reallocarray(tids->values, 2 * tids->count + 1, sizeof(tid)));
	tids->values[tids->count++] = tid;
}

static int tid_compare(const void *a, const void *b)
{
	return *(const pid_t *)a - *(const pid_t *)b;
}

bool tids_have(const struct tids *tids, pid_t tid)
{
	return tids->count && bsearch(&tid, tids->values, tids->count, sizeof(tid), tid_compare);
}

struct tids list_read(const struct pump *pump, enum lane lane, const char *list)
{
	AUTO_FREE char *text = kernel_file_read(pump->instance.folder_fds[lane], "%s", list);
	struct tids tids = { 0 };
	char *at = text;

	for (long tid; at && (tid = strtol(at, &at, 10)) > 0;)
		tids_add((pid_t)tid, &tids);
	return tids;
}

int list_append(const struct pump *pump, enum lane lane, const char *list, const struct tids *tids)
{
	AUTO_FREE char *text = must(calloc(tids->count + 1, sizeof("2147483647")));
	char *end = text;

	for (size_t i = 0; i < tids->count; i++)
		end += sprintf(end, "%d ", tids->values[i]);
	return LANE_SET(&pump->instance, lane, list, "%s", text);
}

void list_clear(const struct pump *pump, enum lane lane, const char *list)
{
	int fd = openat(pump->instance.folder_fds[lane], list, O_WRONLY | O_TRUNC | O_CLOEXEC);

	close_at(&fd);
}

static void thread_load(pid_t tid, void *pump)
{
	pump_task_load(pump, tid);
}

/* A thread that the pump did not see being made stands as its process does, or its parent. */
static void standing_infer(const struct pump *pump, struct pump_task *task)
{
	const struct kernel_task *is = &task->is;
	const struct pump_task *maker =
		pump_task_find(pump, is->ids.pid == is->ids.tid ? is->ppid : is->ids.pid);

	task->standing = STANDING_TRACKED;
	if (tracker_has(&pump->pids, (uint32_t)is->ids.pid)) {
		task->root = is->ids.pid;
	} else if (maker && maker->standing) {
		task->standing = maker->standing;
		task->root = maker->root;
	}
}

void pump_tasks_reload(struct pump *pump)
{
	AUTO_TIDS listed = list_read(pump, LANE_CHANNEL, TRACKED_LIST);
	AUTO_TIDS skipped = list_read(pump, LANE_CHANNEL, SKIPPED_LIST);

	for_each_pump_task(task, pump) {
		if (tids_have(&listed, task->is.ids.tid))
			continue;
		task->is_followed = false;
		task->standing = STANDING_UNKNOWN;
	}
	/* A thread may have gone by the time that the pump comes to its first record. */
	if (!pump->pids.narrowed)
		kernel_threads_for_each(0, thread_load, pump);
	for (size_t i = 0; i < listed.count; i++) {
		struct pump_task *task = pump_task_load(pump, listed.values[i]);

		if (task && tids_have(&skipped, listed.values[i]))
			task->standing = STANDING_UNTRACKED;
		else if (task && !task->standing)
			standing_infer(pump, task);
	}
}
