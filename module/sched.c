// SPDX-License-Identifier: GPL-2.0
/* Direct probes on the scheduler. */

#include <linux/binfmts.h>
#include <linux/mm.h>
#include <linux/pid_namespace.h>
#include <linux/sched.h>
#include <trace/events/sched.h>

#include "compat/compat.h"
#include "kernel_channel.h"

static_assert(TASK_COMM_LEN >= WEFT_PROCNAME_BYTES);

static __always_inline void *begin(struct weft_write *write, struct weft_kernel_channel *channel,
				   enum weft_kernel_event event, u32 fields_bytes)
{
	return weft_write_begin(write, &channel->rings, event, fields_bytes);
}

static __always_inline void copy_comm(char *to, const struct task_struct *task)
{
	weft_copy_comm(to, task, WEFT_PROCNAME_BYTES);
}

static __always_inline s32 task_priority(const struct task_struct *task)
{
	return task->prio - MAX_RT_PRIO;
}

static __always_inline void describe_task(struct weft_sched_task *to, struct task_struct *task)
{
	copy_comm(to->comm, task);
	to->tid = task->pid;
	to->prio = task_priority(task);
}

/* As in the kernel's own event: 0 if runnable, or one bit, the highest for preempted. */
static s64 reported_state(bool preempted, unsigned int state_index)
{
	if (preempted)
		return TASK_REPORT_MAX;
	return BIT(state_index) >> 1;
}

static void on_switch(void *channel, bool preempted, struct task_struct *prev,
		      struct task_struct *next WEFT_SWITCH_STATE_PARAMETER(prev_state))
{
	struct weft_sched_switch *fields;
	struct weft_write write;

	fields = begin(&write, channel, WEFT_KERNEL_SCHED_SWITCH, sizeof(*fields));
	if (!fields)
		return;
	copy_comm(fields->prev_comm, prev);
	fields->prev_tid = prev->pid;
	fields->prev_prio = task_priority(prev);
	fields->prev_state = reported_state(preempted, weft_switch_state_index(prev, prev_state));
	copy_comm(fields->next_comm, next);
	fields->next_tid = next->pid;
	fields->next_prio = task_priority(next);
	weft_write_commit(&write);
}

static void record_wakeup(void *channel, struct task_struct *task, enum weft_kernel_event event)
{
	struct weft_sched_wakeup *fields;
	struct weft_write write;

	fields = begin(&write, channel, event, sizeof(*fields));
	if (!fields)
		return;
	describe_task(&fields->task, task);
	fields->target_cpu = task_cpu(task);
	fields->reserved = 0;
	weft_write_commit(&write);
}

static void on_waking(void *channel, struct task_struct *task)
{
	record_wakeup(channel, task, WEFT_KERNEL_SCHED_WAKING);
}

static void on_wakeup(void *channel, struct task_struct *task)
{
	record_wakeup(channel, task, WEFT_KERNEL_SCHED_WAKEUP);
}

static void on_wakeup_new(void *channel, struct task_struct *task)
{
	record_wakeup(channel, task, WEFT_KERNEL_SCHED_WAKEUP_NEW);
}

static void on_migrate(void *channel, struct task_struct *task, int dest_cpu)
{
	struct weft_sched_migrate *fields;
	struct weft_write write;

	fields = begin(&write, channel, WEFT_KERNEL_SCHED_MIGRATE_TASK, sizeof(*fields));
	if (!fields)
		return;
	describe_task(&fields->task, task);
	fields->orig_cpu = task_cpu(task);
	fields->dest_cpu = dest_cpu;
	weft_write_commit(&write);
}

static void describe_fork(struct weft_sched_fork *to, struct task_struct *parent,
			  struct task_struct *child)
{
	copy_comm(to->parent_comm, parent);
	to->parent_tid = parent->pid;
	to->parent_pid = parent->tgid;
	copy_comm(to->child_comm, child);
	to->child_tid = child->pid;
	to->child_pid = child->tgid;
}

static void on_fork(void *channel, struct task_struct *parent, struct task_struct *child)
{
	struct weft_sched_fork *fields;
	struct weft_write write;

	fields = begin(&write, channel, WEFT_KERNEL_SCHED_PROCESS_FORK, sizeof(*fields));
	if (!fields)
		return;
	describe_fork(fields, parent, child);
	weft_write_commit(&write);
}

/* The parent is the caller and the child has not run, so both still have their ids. */
static void on_fork_ns(void *channel, struct task_struct *parent, struct task_struct *child)
{
	struct pid *pid = task_pid(child);
	u32 ids_bytes = (pid->level + 1) * sizeof(s32), level, *part;
	struct weft_sched_fork_ns *fields;
	struct weft_write write;

	fields = begin(&write, channel, WEFT_KERNEL_SCHED_PROCESS_FORK_NS,
		       sizeof(*fields) + weft_last_part_bytes(ids_bytes));
	if (!fields)
		return;
	describe_fork(&fields->fork, parent, child);
	fields->parent_ns = ns_of_pid(task_pid(parent))->ns.inum;
	fields->child_ns = ns_of_pid(pid)->ns.inum;
	part = (void *)fields + sizeof(*fields);
	part[0] = ids_bytes;
	for (level = 0; level <= pid->level; level++)
		part[1 + level] = pid->numbers[level].nr;
	weft_write_commit(&write);
}

static void on_exec(void *channel, struct task_struct *task, pid_t old_tid,
		    struct linux_binprm *program)
{
	u32 name_bytes = strlen(program->filename);
	struct weft_sched_exec *fields;
	struct weft_write write;

	fields = begin(&write, channel, WEFT_KERNEL_SCHED_PROCESS_EXEC,
		       sizeof(*fields) + weft_last_part_bytes(name_bytes));
	if (!fields)
		return;
	fields->tid = task->pid;
	fields->old_tid = old_tid;
	weft_write_last_part(fields + 1, program->filename, name_bytes);
	weft_write_commit(&write);
}

static void record_task(void *channel, struct task_struct *task, enum weft_kernel_event event)
{
	struct weft_sched_task *fields;
	struct weft_write write;

	fields = begin(&write, channel, event, sizeof(*fields));
	if (!fields)
		return;
	describe_task(fields, task);
	weft_write_commit(&write);
}

static void on_exit(void *channel, struct task_struct *task WEFT_EXIT_GROUP_PARAMETER)
{
	record_task(channel, task, WEFT_KERNEL_SCHED_PROCESS_EXIT);
}

static void on_free(void *channel, struct task_struct *task)
{
	record_task(channel, task, WEFT_KERNEL_SCHED_PROCESS_FREE);
}

const struct weft_probe weft_sched_probes[WEFT_NR_KERNEL_EVENTS] = {
	[WEFT_KERNEL_SCHED_SWITCH] = WEFT_PROBE(sched_switch, on_switch),
	[WEFT_KERNEL_SCHED_WAKING] = WEFT_PROBE(sched_waking, on_waking),
	[WEFT_KERNEL_SCHED_WAKEUP] = WEFT_PROBE(sched_wakeup, on_wakeup),
	[WEFT_KERNEL_SCHED_WAKEUP_NEW] = WEFT_PROBE(sched_wakeup_new, on_wakeup_new),
	[WEFT_KERNEL_SCHED_MIGRATE_TASK] = WEFT_PROBE(sched_migrate_task, on_migrate),
	[WEFT_KERNEL_SCHED_PROCESS_FORK] = WEFT_PROBE(sched_process_fork, on_fork),
	[WEFT_KERNEL_SCHED_PROCESS_EXEC] = WEFT_PROBE(sched_process_exec, on_exec),
	[WEFT_KERNEL_SCHED_PROCESS_EXIT] = WEFT_PROBE(sched_process_exit, on_exit),
	[WEFT_KERNEL_SCHED_PROCESS_FREE] = WEFT_PROBE(sched_process_free, on_free),
	[WEFT_KERNEL_SCHED_PROCESS_FORK_NS] = WEFT_PROBE(sched_process_fork, on_fork_ns),
};
