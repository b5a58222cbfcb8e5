// SPDX-License-Identifier: MIT
#include "tools/observe/task.h"

#include <search.h>
#include <string.h>

#include "daemon/base/clock.h"
#include "lib/shared/namespace.h"

static struct {
	struct task **items; /* by tid */
	size_t count;
	struct task *latest;
	pid_t ended[256];
	size_t nr_ended;
} tasks;

/* Returns the index of the first task whose id is not less than @tid. */
static size_t task_seek(pid_t tid)
{
	size_t low = 0, high = tasks.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (tasks.items[middle]->tid < tid)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct task *task_find(pid_t tid)
{
	size_t i;

	if (tasks.latest && tasks.latest->tid == tid)
		return tasks.latest;
	i = task_seek(tid);
	tasks.latest = i < tasks.count && tasks.items[i]->tid == tid ? tasks.items[i] : NULL;
	return tasks.latest;
}

void tasks_for_each(void (*visit)(struct task *task, void *arg), void *arg)
{
	for (size_t i = 0; i < tasks.count; i++)
		visit(tasks.items[i], arg);
}

pid_t *tasks_list(size_t *count)
{
	pid_t *tids = must(calloc(tasks.count + 1, sizeof(*tids)));

	for (size_t i = 0; i < tasks.count; i++)
		tids[i] = tasks.items[i]->tid;
	*count = tasks.count;
	return tids;
}

/*
 * A thread that has ended can no longer be asked. It gets the ids that the observer sees, with the
 * observer's namespace, which is true wherever it ran.
 */
static void ids_read(struct task *task, const struct task *sibling)
{
	uint32_t own_namespace = weft_namespace_id("/proc/self/ns/pid");
	struct process_identity thread, leader;

	task->ids = (struct writer_ids){ task->pid, task->tid, .pid_ns = own_namespace };
	if (!process_identify(task->tid, &thread))
		return;
	memcpy(task->ids.procname, thread.procname, sizeof(thread.procname));
	if (!thread.namespaces.pid || thread.namespaces.pid == own_namespace)
		return;
	if (sibling && sibling->ids.pid_ns == thread.namespaces.pid)
		leader.ids.pid = sibling->ids.vpid;
	else if (!process_identify(task->pid, &leader))
		return;
	task->ids.vpid = leader.ids.pid;
	task->ids.vtid = thread.ids.tid;
	task->ids.pid_ns = thread.namespaces.pid;
}

static struct task *task_add(pid_t pid, pid_t tid, const struct task *sibling)
{
	struct task *task = NEW(struct task);
	size_t i = task_seek(tid);

	*task = (struct task){ .pid = pid, .tid = tid };
	ids_read(task, sibling);
	if (sibling) {
		task->space = sibling->space;
		task->space->nr_users++;
	}
	tasks.items = must(reallocarray(tasks.items, tasks.count + 1, sizeof(*tasks.items)));
	memmove(&tasks.items[i + 1], &tasks.items[i], (tasks.count++ - i) * sizeof(*tasks.items));
	tasks.items[i] = task;
	return task;
}

static struct task *sibling_find(pid_t pid)
{
	struct task *leader = task_find(pid);

	for (size_t i = 0; !leader && i < tasks.count; i++) {
		if (tasks.items[i]->pid == pid)
			return tasks.items[i];
	}
	return leader;
}

struct task *task_load(pid_t pid, pid_t tid)
{
	struct task *task = task_add(pid, tid, sibling_find(pid));

	task->loaded_ns = clock_now_ns();
	if (!task->space) {
		task->space = space_create(NULL);
		spaces_add_ancestor(pid);
		/* A leader that has ended shows no mappings, but its other threads do. */
		space_refresh(task->space, tid, NULL, NULL);
	}
	return task;
}

struct task *task_add_child(struct task *parent, pid_t pid, pid_t tid)
{
	struct task *task = task_add(pid, tid, pid == parent->pid ? parent : NULL);

	memcpy(task->ids.procname, parent->ids.procname, sizeof(task->ids.procname));
	if (!task->space)
		task->space = space_create(parent->space);
	return task;
}

bool task_has_just_ended(pid_t tid)
{
	for (size_t i = 0; i < ARRAY_SIZE(tasks.ended); i++) {
		if (tasks.ended[i] == tid)
			return true;
	}
	return false;
}

static void leave_alone(void *source)
{
}

void task_forget_sources(struct task *task)
{
	tdestroy(task->sources, leave_alone);
	task->sources = NULL;
	task->nr_opened_kinds = 0;
}

void task_remove(struct task *task)
{
	size_t i = task_seek(task->tid);

	memmove(&tasks.items[i], &tasks.items[i + 1], (--tasks.count - i) * sizeof(*tasks.items));
	tasks.latest = NULL;
	tasks.ended[tasks.nr_ended++ % ARRAY_SIZE(tasks.ended)] = task->tid;
	task_forget_sources(task);
	free(task->sleep);
	space_release(task->space);
	free(task);
}
