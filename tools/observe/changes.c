// SPDX-License-Identifier: MIT
#include "tools/observe/changes.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "tools/observe/source.h"
#include "tools/observe/switches.h"

/* The bodies of the kernel's records. */
struct task_record {
	uint32_t pid, parent_pid, tid, parent_tid;
};

struct name_record {
	uint32_t pid, tid;
	char name[];
};

struct mapping_record {
	uint32_t pid, tid;
	uint64_t address, size_bytes, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

static bool awaits_exec;

static void task_end(struct task *task, struct moment at)
{
	TAP_TELL(exited, task, at);
	task_remove(task);
}

/* A reader takes no event of a thread after its exit, so the listeners write theirs first. */
static void task_exit(struct task *task, struct moment at)
{
	TAP_TELL(exited, task, at);
	switches_put_exit(task, at);
	task_remove(task);
}

static void fork_take(const struct task_record *record, struct task *parent, struct moment at)
{
	struct task *child = task_find((pid_t)record->tid);

	/* /proc may have shown the child first. Otherwise we have missed the end of its namesake.
	 */
	if (!record->tid || child == parent || (child && child->loaded_ns > at.ns))
		return;
	if (child)
		task_end(child, at);
	child = task_add_child(parent, (pid_t)record->pid, (pid_t)record->tid);
	sources_pass_on(parent, child, at.ns);
	TAP_TELL(forked, parent, child, at);
}

/* Any other thread has ended by now, and the one that executes has taken the leader's id. */
static void exec_take(struct task *task, struct moment at)
{
	size_t count;
	AUTO_FREE pid_t *tids = tasks_list(&count);

	for (size_t i = 0; task->space->nr_users > 1 && i < count; i++) {
		struct task *other = task_find(tids[i]);

		if (other == task || other->pid != task->pid)
			continue;
		task_exit(other, at);
	}
	space_release(task->space);
	task->space = space_create(NULL);
	if (awaits_exec)
		switches_put_found(task, at, true);
	awaits_exec = false;
	TAP_TELL(executed, task, at);
}

static void name_take(const struct name_record *record, const struct record *whole)
{
	struct task *task = task_find((pid_t)record->tid);

	if (!task)
		return;
	memset(task->ids.procname, 0, sizeof(task->ids.procname));
	memcpy(task->ids.procname, record->name,
	       strnlen(record->name, sizeof(task->ids.procname) - 1));
	if (whole->header.misc & PERF_RECORD_MISC_COMM_EXEC)
		exec_take(task, whole->at);
}

static void mapping_take(const struct mapping_record *record, struct task *task, struct moment at)
{
	AUTO_FREE char *path = must(strdup(record->path));
	const struct region *region =
		space_add(task->space, task->tid,
			  &(struct mapping){ .start = record->address,
					     .end = record->address + record->size_bytes,
					     .offset = record->offset,
					     .device = makedev(record->major, record->minor),
					     .inode = record->inode,
					     .executable = true,
					     .path = path });

	TAP_TELL(mapped, task, region, at);
}

struct catching_up {
	struct task *task;
	struct moment at;
};

static void region_tell(const struct region *region, void *arg)
{
	const struct catching_up *catching_up = arg;

	TAP_TELL(mapped, catching_up->task, region, catching_up->at);
}

static void task_catch_up(struct task *task, struct moment at)
{
	space_refresh(task->space, task->tid, region_tell, &(struct catching_up){ task, at });
}

/*
 * The kernel gives the same record when it drops the events of a process that gains rights by an
 * exec. Such a process has no other thread. One that has may be about to take the leader's id.
 */
static void exit_take(struct task *task, struct moment at)
{
	struct thread_facts facts;

	if (task->tid == task->pid && thread_read(task->pid, task->tid, &facts) &&
	    !facts.is_ending && task->space->nr_users == 1 && sources_reopen(task, at.ns)) {
		memcpy(task->ids.procname, facts.name, sizeof(task->ids.procname));
		exec_take(task, at);
		task_catch_up(task, at);
		return;
	}
	task_exit(task, at);
}

static void change_take(const struct record *record, struct task *task, void *unused)
{
	const void *body = record->body;

	switch (record->header.type) {
	case PERF_RECORD_FORK:
		fork_take(body, task, record->at);
		break;
	case PERF_RECORD_EXIT:
		exit_take(task, record->at);
		break;
	case PERF_RECORD_COMM:
		name_take(body, record);
		break;
	case PERF_RECORD_MMAP2:
		mapping_take(body, task, record->at);
		break;
	default:
		break;
	}
}

int changes_prepare(bool from_exec, struct error *error)
{
	static const struct source_kind kind = {
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_DUMMY,
			  .exclude_kernel = true,
			  .mmap = true,
			  .mmap2 = true,
			  .comm = true,
			  .comm_exec = true,
			  .task = true },
		.role = RING_CHANGES,
		.what = "watch",
		.take = change_take,
	};

	awaits_exec = from_exec;
	return source_kind_add(&kind, error);
}

/*
 * A thread's last records may follow that of its end. Otherwise a thread is unknown only if the
 * record of its start was lost, or it has taken its leader's id in an exec.
 */
struct task *changes_task_of(const struct record *record)
{
	struct task *task = task_find(record->tid);
	bool is_exec = record->header.type == PERF_RECORD_COMM &&
		       record->header.misc & PERF_RECORD_MISC_COMM_EXEC;

	if (task || record->tid <= 0 || record->pid <= 0 ||
	    record->header.type == PERF_RECORD_EXIT ||
	    (!is_exec && task_has_just_ended(record->tid)))
		return task;
	task = task_load(record->pid, record->tid);
	sources_assume_inherited(task);
	return task;
}

static void task_doubt(struct task *task, void *unused)
{
	task->is_gone = !thread_read(task->pid, task->tid, &(struct thread_facts){ 0 });
}

void changes_find_gone(void)
{
	tasks_for_each(task_doubt, NULL);
}

void changes_end_gone(struct moment at)
{
	size_t count;
	AUTO_FREE pid_t *tids = tasks_list(&count);

	for (size_t i = 0; i < count; i++) {
		struct task *task = task_find(tids[i]);

		if (task && task->is_gone)
			task_exit(task, at);
	}
}

void changes_catch_up(struct moment at)
{
	size_t count;
	AUTO_FREE pid_t *tids = tasks_list(&count);

	for (size_t i = 0; i < count; i++) {
		struct task *task = task_find(tids[i]);

		if (task && (task->tid == task->pid || !task_find(task->pid)))
			task_catch_up(task, at);
	}
}
