// SPDX-License-Identifier: MIT
/*
 * Converts tracefs records to ring records, and keeps track of the facts about threads that tracefs
 * records leave out.
 */
#include <elf.h>
#include <sched.h>

#include "daemon/base/elf-info.h"
#include "daemon/kernel/pump.h"

/* A thread that is pushed out of this cache is looked up in /proc again. */
#define NR_TASKS 16384

#define CLONE_ANY_NAMESPACE                                                            \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
	 CLONE_NEWPID | CLONE_NEWNET)

struct raw_header {
	uint16_t id;
	uint8_t flags;
	uint8_t preempt_count;
	int32_t tid;
};

enum raw_flag {
	RAW_HARDIRQ = 0x08,
	RAW_SOFTIRQ = 0x10,
	RAW_NMI = 0x40,
};

struct pump_task {
	struct kernel_task is;
	bool present;
	bool compat;
	bool after_exec;
};

/* One event that is being converted. */
struct passage {
	struct pump *pump;
	const struct raw_event *event;
	struct pump_task *task; /* the task that was running */
	enum weft_interrupt_level level;
	struct weft_record *record;
};

/* Returns the file's ELF class, or ELFCLASSNONE if that is unknown. */
static int elf_class(const char *path)
{
	AUTO_CLOSE int fd = regular_file_open(path);
	char start[EI_NIDENT];

	if (fd < 0 || read(fd, start, sizeof(start)) != sizeof(start) ||
	    memcmp(start, ELFMAG, SELFMAG) != 0)
		return ELFCLASSNONE;
	return start[EI_CLASS];
}

/* The kernel's record of a system call does not say which table its number is from. */
static void abi_find(const struct pump *pump, struct pump_task *task, const char *program)
{
	int class = program && *program == '/' ? elf_class(program) : ELFCLASSNONE;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", task->is.ids.tid);
	task->compat = pump->long_bytes == 8 && (class ? class : elf_class(path)) == ELFCLASS32;
}

static struct pump_task *task_slot(struct pump *pump, pid_t tid)
{
	if (!pump->tasks)
		pump->tasks = must(calloc(NR_TASKS, sizeof(*pump->tasks)));
	return &pump->tasks[(uint32_t)tid % NR_TASKS];
}

static bool task_look_up(const struct pump *pump, pid_t tid, struct kernel_task *task)
{
	*task = UNKNOWN_TASK(tid);
	if (!pump->proc_has_tids || !kernel_task_read(tid, task))
		return false;
	kernel_task_read_namespaces(task);
	return true;
}

void pump_task_load(pid_t tid, void *pump)
{
	struct pump_task *task = task_slot(pump, tid);

	*task = (struct pump_task){ .present = true };
	if (!tid) {
		task->is = (struct kernel_task){ .name = "swapper",
						 .priority.prio = 20,
						 .in_kernel = true };
	} else if (task_look_up(pump, tid, &task->is)) {
		abi_find(pump, task, NULL);
	}
}

static struct pump_task *task_get(struct pump *pump, pid_t tid)
{
	struct pump_task *task = task_slot(pump, tid);

	if (unlikely(!task->present || task->is.ids.tid != tid))
		pump_task_load(tid, pump);
	return task;
}

/* Returns NULL if this kernel's record has no such field. */
static const char *helper_field(const struct passage *passage, enum helper helper, const char *name)
{
	unsigned int offset = kernel_format_offset(passage->pump->helpers[helper], name);

	return offset ? passage->event->raw + offset : NULL;
}

static int32_t helper_int(const struct passage *passage, enum helper helper, const char *name,
			  int32_t otherwise)
{
	const char *at = helper_field(passage, helper, name);

	return at ? *(int32_t *)memcpy(&otherwise, at, sizeof(otherwise)) : otherwise;
}

/* Begins a ring record. Returns where its fields go, or NULL if the event is lost. */
static char *write_begin(struct passage *passage, uint32_t id, uint32_t fields_bytes)
{
	const struct raw_event *event = passage->event;
	uint32_t mask = passage->pump->kernel.context_mask;
	size_t stack_bytes = mask & 1U << WEFT_CONTEXT_CALLSTACK ? (1 + event->nr_frames) * 8 : 0;
	struct weft_record *record = pump_write_begin(
		passage->pump, event->cpu,
		(uint32_t)(passage->pump->header_bytes + stack_bytes + fields_bytes));
	uint8_t *to;

	passage->record = record;
	if (!record)
		return NULL;
	record->id_cpu = id;
	record->ticks = event->ticks;
	to = kernel_task_write_contexts(&passage->task->is, passage->level, mask,
					(void *)(record + 1));
	if (stack_bytes)
		to = mempcpy(mempcpy(to, &event->nr_frames, 8), event->frames, stack_bytes - 8);
	return (char *)to;
}

static void write_commit(const struct passage *passage)
{
	pump_write_commit(passage->event->cpu, passage->record);
}

/*
 * The kernel adds every child to its list of tracked threads, so unwanted children are filtered out
 * here.
 */
static bool is_covered(const struct passage *passage)
{
	return likely(!passage->pump->alone.narrowed) || passage->level != WEFT_IN_TASK ||
	       passage->task->is.in_kernel ||
	       tracker_has(&passage->pump->alone, (uint32_t)passage->task->is.ids.pid);
}

/*
 * A call's strings are in the program's memory, which may have changed by now, so their parts are
 * left empty.
 */
static void syscall_convert(struct passage *passage, enum helper helper)
{
	struct pump *pump = passage->pump;
	const char *at = passage->event->raw + pump->helpers[helper]->tap.plan.start;
	bool exit = helper == HELPER_SYS_EXIT;
	uint64_t number = (uint64_t)pump_long(pump, at);
	struct pump_task *task = passage->task;
	uint32_t id, words = exit ? 1 : 6, parts_bytes;
	char *fields;

#ifdef __x86_64__
	/* The exit of an exec has the number that the new program would have used. */
	if (exit && task->after_exec && (number == I386_EXECVE || number == SYS_execve))
		task->compat = number == I386_EXECVE;
#endif
	task->after_exec = false;
	id = SYSCALL_ID((task->compat ? WEFT_SYSCALL_COMPAT_ENTRY : WEFT_SYSCALL_ENTRY) + exit,
			(uint32_t)(number < WEFT_MAX_SYSCALLS ? number : WEFT_MAX_SYSCALLS - 1));
	if ((exit && number == UINT64_MAX) || !selection_has_syscall(&pump->selection, id) ||
	    !is_covered(passage))
		return;
	parts_bytes = ALIGN_UP(4U * pump->nr_strings[id - WEFT_KERNEL_SYSCALLS], WEFT_RECORD_ALIGN);
	fields = write_begin(passage, id, 8 * words + parts_bytes);
	if (!fields)
		return;
	while (words--)
		fields = mempcpy(fields, &(int64_t){ pump_long(pump, at += pump->long_bytes) }, 8);
	memset(fields, 0, parts_bytes);
	write_commit(passage);
}

/*
 * A child is looked up in /proc, while it still exists, only if its namespaces may differ from its
 * parent's.
 */
static void task_create(struct passage *passage)
{
	pid_t tid = helper_int(passage, HELPER_NEW_TASK, "pid", 0);
	int32_t flags = helper_int(passage, HELPER_NEW_TASK, "clone_flags", 0);
	struct pump_task child = *passage->task;
	pid_t pid = flags & CLONE_THREAD ? child.is.ids.pid : tid;

	if (child.is.settled && !(flags & CLONE_ANY_NAMESPACE)) {
		child.is.vids = (struct weft_context_ids){ pid, tid };
		child.is.vtids[0] = tid;
	} else {
		task_look_up(passage->pump, tid, &child.is);
		memcpy(child.is.name, passage->task->is.name, sizeof(child.is.name));
		child.is.priority = passage->task->is.priority;
	}
	child.is.ids = (struct weft_context_ids){ pid, tid };
	*task_slot(passage->pump, tid) = child;
}

static void fork_convert(struct passage *passage)
{
	struct pump_task parent = *passage->task;
	const struct kernel_task *child =
		&task_get(passage->pump, helper_int(passage, HELPER_FORK, "child_tid", 0))->is;
	struct weft_sched_fork_ns fork = {
		.fork = { .parent_tid = parent.is.ids.tid,
			  .parent_pid = parent.is.ids.pid,
			  .child_tid = child->ids.tid,
			  .child_pid = child->ids.pid },
		.parent_ns = parent.is.namespaces.pid,
		.child_ns = child->namespaces.pid,
	};
	uint32_t ids_bytes = child->nr_levels * sizeof(*child->vtids);
	struct passage own = *passage;
	char *fields;

	memcpy(fork.fork.parent_comm, parent.is.name, sizeof(parent.is.name));
	memcpy(fork.fork.child_comm, child->name, sizeof(child->name));
	/* The child may have taken the parent's place in the cache. */
	own.task = &parent;
	fields = write_begin(&own, WEFT_KERNEL_SCHED_PROCESS_FORK_NS,
			     sizeof(fork) + ALIGN_UP(4 + ids_bytes, WEFT_RECORD_ALIGN));
	if (!fields)
		return;
	memcpy(mempcpy(mempcpy(fields, &fork, sizeof(fork)), &ids_bytes, 4), child->vtids,
	       ids_bytes);
	write_commit(&own);
}

/*
 * An exec may change the task's table of system calls. On x86-64 the call's exit shows the new
 * table. Other machines have to look at the program's file.
 */
static void exec_note(struct passage *passage)
{
#ifndef __x86_64__
	const struct weft_repack_step *name = passage->pump->helpers[HELPER_EXEC]->tap.plan.steps;
	const struct raw_event *event = passage->event;
	uint32_t place,
		size_bytes = weft_repack_locate(name, event->raw, event->size_bytes, &place);
	AUTO_FREE char *program = must(strndup(event->raw + place, size_bytes));

	abi_find(passage->pump, passage->task, program);
#endif
	passage->task->after_exec = true;
}

static void switch_note(struct passage *passage)
{
	struct kernel_task *next =
		&task_get(passage->pump, helper_int(passage, HELPER_SWITCH, "next_tid", 0))->is;

	next->priority.prio = helper_int(passage, HELPER_SWITCH, "next_prio", 0) - 100;
	if (next->priority.prio >= 0)
		next->priority.nice = next->priority.prio - 20;
}

static void rename_note(struct passage *passage)
{
	const char *name = helper_field(passage, HELPER_RENAME, "newcomm");
	pid_t tid = helper_int(passage, HELPER_RENAME, "pid", passage->task->is.ids.tid);

	if (name)
		strncpy(task_get(passage->pump, tid)->is.name, name, WEFT_PROCNAME_BYTES - 1);
}

static void helper_run(struct passage *passage, enum helper helper)
{
	const struct pump *pump = passage->pump;

	if (passage->event->size_bytes < pump->helpers[helper]->tap.plan.end)
		return;
	if (helper == HELPER_SYS_ENTER || helper == HELPER_SYS_EXIT) {
		syscall_convert(passage, helper);
	} else if (helper == HELPER_NEW_TASK) {
		task_create(passage);
	} else if (helper == HELPER_RENAME) {
		rename_note(passage);
	} else if (helper == HELPER_FORK && pump->selection.events) {
		fork_convert(passage);
	} else if (helper == HELPER_EXEC) {
		exec_note(passage);
	} else if (helper == HELPER_SWITCH &&
		   pump->kernel.context_mask & 1U << WEFT_CONTEXT_PRIORITY) {
		switch_note(passage);
	} else if ((helper == HELPER_UNSHARE || helper == HELPER_SETNS) && pump->proc_has_tids) {
		struct kernel_task *task = &passage->task->is;
		uint32_t pid_namespace = task->namespaces.pid;

		/* Keep the pid namespace: it cannot change, and the thread may be gone by now. */
		kernel_task_read_namespaces(task);
		task->namespaces.pid = pid_namespace;
	}
}

void pump_convert(struct pump *pump, const struct raw_event *event)
{
	struct passage passage = { .pump = pump, .event = event };
	const struct kernel_format *format;
	struct raw_header header;
	char *fields;

	if (event->size_bytes < sizeof(header))
		return;
	memcpy(&header, event->raw, sizeof(header));
	passage.task = task_get(pump, header.tid);
	passage.level = header.flags & RAW_NMI	   ? WEFT_IN_NMI :
			header.flags & RAW_HARDIRQ ? WEFT_IN_HARDIRQ :
			header.flags & RAW_SOFTIRQ ? WEFT_IN_SOFTIRQ :
						     WEFT_IN_TASK;
	format = pump->routes[header.id].format;
	if (format && event->size_bytes >= format->tap.plan.end &&
	    (format->tap.flags & WEFT_TAP_UNTRACKED || is_covered(&passage))) {
		fields = write_begin(
			&passage, format->id,
			weft_repack_bytes(&format->tap.plan, event->raw, event->size_bytes));
		if (fields) {
			weft_repack(fields, &format->tap.plan, event->raw, event->size_bytes);
			write_commit(&passage);
		}
	}
	if (pump->routes[header.id].helper)
		helper_run(&passage, pump->routes[header.id].helper - 1U);
}
