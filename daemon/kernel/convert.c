// SPDX-License-Identifier: MIT
/*
 * Converts tracefs records to ring records, and keeps track of the facts about threads that tracefs
 * records leave out.
 */
#include <sched.h>

#include "daemon/kernel/pump.h"

/* One to four seconds. After that, the id of a thread that is not followed may be another's. */
#define FRESH_TICKS (1LL << 32)

/* Whether the exit of an exec has the new program's number for that call, or the old one's. */
#ifdef __x86_64__
#define EXEC_TAKES_NEW_NUMBER true
#else
#define EXEC_TAKES_NEW_NUMBER false
#endif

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

/* One event that is being converted. */
struct passage {
	struct pump *pump;
	const struct raw_event *event;
	struct pump_task *task; /* the task that was running */
	enum weft_interrupt_level level;
	struct weft_record *record;
};

static struct pump_task *task_get(const struct passage *passage, pid_t tid)
{
	struct pump_task *task = pump_task_get(passage->pump, tid);
	uint64_t ticks = passage->event->ticks;

	if (likely(task->is_followed) || !tid || !passage->pump->proc_has_tids ||
	    (int64_t)(ticks - task->known_ticks) < FRESH_TICKS)
		return task;
	if (task->known_ticks) {
		*task = (struct pump_task){ .next = task->next };
		if (pump_task_look_up(passage->pump, tid, &task->is))
			pump_task_find_abi(passage->pump, task, NULL);
	}
	task->known_ticks = ticks;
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
	struct pump_cpu *cpu = event->feed->cpu;
	struct weft_record *record;
	uint8_t *to;

	if (unlikely(event->ticks < cpu->hole_end_ticks)) {
		add_relaxed(&cpu->control->lost_full, 1);
		return NULL;
	}
	record = pump_write_begin(
		passage->pump, cpu,
		(uint32_t)(passage->pump->header_bytes + stack_bytes + fields_bytes));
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
	pump_write_commit(passage->event->feed->cpu, passage->record);
}

/* The kernel's lists have untracked threads too, and every child. */
static bool is_covered(const struct passage *passage)
{
	const struct tracker *pids = &passage->pump->pids;
	const struct pump_task *task = passage->task;

	if (unlikely(task->standing == STANDING_UNTRACKED))
		return false;
	return likely(!pids->alone) || passage->level != WEFT_IN_TASK || task->is.in_kernel ||
	       tracker_has(pids, (uint32_t)task->is.ids.pid);
}

/* Perf has the hits of all threads, and the hardware's lane their events. */
static bool hit_is_tracked(const struct pump *pump, pid_t tid)
{
	const struct pump_task *task = pump_task_find(pump, tid);

	return !pump->pids.narrowed || (task && task->standing == STANDING_TRACKED && !task->exits);
}

/* A switch or a wake-up has two threads, and is wanted if either is tracked. */
static bool format_is_covered(const struct passage *passage, const struct kernel_format *format)
{
	enum standing own = passage->task->standing;
	const struct pump_task *other = NULL;
	unsigned int offset = 0;
	pid_t tid;

	/* That lane has all threads. Its events are kept as the module would keep them. */
	if (unlikely(passage->event->feed->kind == LANE_HARDWARE))
		return format->tap.flags & WEFT_TAP_UNTRACKED || passage->level != WEFT_IN_TASK ||
		       passage->task->is.in_kernel ||
		       hit_is_tracked(passage->pump, passage->task->is.ids.tid);
	if (!(format->tap.flags & WEFT_TAP_UNTRACKED))
		return is_covered(passage);
	if (likely(own == STANDING_TRACKED || !passage->pump->progress->has_lists))
		return true;
	if (!strcmp(format->origin, "sched:sched_switch"))
		offset = kernel_format_offset(format, "next_tid");
	else if (!strncmp(format->origin, "sched:sched_wak", strlen("sched:sched_wak")))
		offset = kernel_format_offset(format, "tid");
	if (offset) {
		memcpy(&tid, passage->event->raw + offset, sizeof(tid));
		other = pump_task_find(passage->pump, tid);
	}
	if (other && other->standing)
		return other->standing == STANDING_TRACKED;
	return own != STANDING_UNTRACKED;
}

/* Returns @id if this is not the exit of the exec, but of a later call. */
static uint32_t exec_exit_id(const struct pump_task *task, uint32_t id)
{
	bool is_compat =
		EXEC_TAKES_NEW_NUMBER ? id % WEFT_MAX_SYSCALLS != SYS_execve : task->was_compat;
	uint32_t exec_id =
		SYSCALL_ID((is_compat ? WEFT_SYSCALL_COMPAT_ENTRY : WEFT_SYSCALL_ENTRY) + 1,
			   id % WEFT_MAX_SYSCALLS);
	char name[WEFT_MAX_NAME + 1];

	return fixed_event_name(exec_id, name) && strstr(name, "_execve") ? exec_id : id;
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

	id = SYSCALL_ID((task->compat ? WEFT_SYSCALL_COMPAT_ENTRY : WEFT_SYSCALL_ENTRY) + exit,
			(uint32_t)(number < WEFT_MAX_SYSCALLS ? number : WEFT_MAX_SYSCALLS - 1));
	if (unlikely(task->after_exec) && exit && pump->long_bytes == 8)
		id = exec_exit_id(task, id);
	task->after_exec = false;
	if ((exit && number == UINT64_MAX) ||
	    !selection_has_syscall(&pump->progress->selection, id) || !is_covered(passage))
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
 * A child is looked up in /proc, while it still exists, only for what may differ from its parent.
 * What the child may have changed since, with a call of its own, comes from the parent.
 */
static void child_place(const struct passage *passage, struct kernel_task *child, int32_t flags)
{
	const struct kernel_task *parent = &passage->task->is;
	struct kernel_task found;
	bool exists = pump_task_look_up(passage->pump, child->ids.tid, &found);

	child->vids = found.vids;
	child->nr_levels = found.nr_levels;
	memcpy(child->vtids, found.vtids, sizeof(child->vtids));
	if (flags & CLONE_THREAD && parent->vids.pid > 0)
		child->vids.pid = parent->vids.pid;
	if (flags & CLONE_NEWPID)
		child->vids = (struct weft_context_ids){ 1, 1 };
	if (flags & CLONE_ANY_NAMESPACE || !parent->namespaces.pid) {
		child->namespaces = found.namespaces;
		child->settled = found.settled;
	} else if (!(flags & CLONE_THREAD)) {
		child->namespaces.pid = exists ? found.namespaces.pid : 0;
		child->namespaces.time = found.namespaces.time;
	}
}

static void task_create(struct passage *passage)
{
	pid_t tid = helper_int(passage, HELPER_NEW_TASK, "pid", 0);
	int32_t flags = helper_int(passage, HELPER_NEW_TASK, "clone_flags", 0);
	const struct pump_task *parent = passage->task;
	struct pump *pump = passage->pump;
	struct pump_task child = { .is = parent->is,
				   .standing = parent->standing,
				   .root = parent->root,
				   .is_followed = true,
				   .is_newborn = pump->lists_are_changing,
				   .compat = parent->compat };

	child.is.ids =
		(struct weft_context_ids){ flags & CLONE_THREAD ? child.is.ids.pid : tid, tid };
	if (child.is.settled && !(flags & CLONE_ANY_NAMESPACE)) {
		child.is.vids = child.is.ids;
		child.is.vtids[0] = tid;
	} else {
		child_place(passage, &child.is, flags);
	}
	/* The kernel gave us this record, so it has the parent on its lists. */
	if (pump->progress->has_lists && !child.standing)
		child.standing = STANDING_TRACKED;
	pump_task_put(pump, &child);
}

static void task_end(struct pump_task *task, enum lane lane, uint64_t ticks)
{
	task->exits |= (uint8_t)(1U << lane);
	task->is_followed = false;
	task->known_ticks = ticks;
}

static void fork_convert(struct passage *passage)
{
	struct pump_task parent = *passage->task;
	const struct kernel_task *child =
		&task_get(passage, helper_int(passage, HELPER_FORK, "child_tid", 0))->is;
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
	/* The child may have taken the parent's place in the table. */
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
 * An exec may change the task's table of system calls. Only a native program's exit from the call
 * has an event of its own, so the program counts as a 32-bit one until that event comes.
 */
static void exec_note(struct passage *passage)
{
	const struct pump *pump = passage->pump;
	const struct weft_repack_step *name = pump->helpers[HELPER_EXEC]->tap.plan.steps;
	struct pump_task *task = passage->task;
	struct pump_task *former =
		pump_task_find(pump, helper_int(passage, HELPER_EXEC, "old_tid", 0));
	const struct raw_event *event = passage->event;
	uint32_t place,
		size_bytes = weft_repack_locate(name, event->raw, event->size_bytes, &place);
	AUTO_FREE char *program = must(strndup(event->raw + place, size_bytes));

	/* A thread that is not its process's first takes the id of the first, which has ended. */
	if (former && former != task) {
		task_end(former, LANE_HELPERS, event->ticks);
		former->standing = STANDING_UNKNOWN;
		task->exits = 0;
		task->is_followed = true;
	}
	task->was_compat = task->compat;
	task->compat = task->after_exec = true;
	if (!pump->helpers[HELPER_NATIVE_EXEC] || (task->was_compat && !EXEC_TAKES_NEW_NUMBER))
		pump_task_find_abi(pump, task, program);
}

static void switch_note(struct passage *passage)
{
	struct kernel_task *next =
		&task_get(passage, helper_int(passage, HELPER_SWITCH, "next_tid", 0))->is;

	next->priority.prio = helper_int(passage, HELPER_SWITCH, "next_prio", 0) - 100;
	if (next->priority.prio >= 0)
		next->priority.nice = next->priority.prio - 20;
}

static void rename_note(struct passage *passage, const char *field)
{
	const char *name = helper_field(passage, HELPER_RENAME, field);
	pid_t tid = helper_int(passage, HELPER_RENAME, "pid", passage->task->is.ids.tid);
	struct pump_task *task = pump_task_find(passage->pump, tid);

	if (name && task)
		strncpy(task->is.name, name, WEFT_PROCNAME_BYTES - 1);
}

static void namespaces_note(struct kernel_task *task)
{
	uint32_t pid_namespace = task->namespaces.pid;

	/* Keep the pid namespace: it cannot change, and the thread may be gone by now. */
	kernel_task_read_namespaces(task);
	task->namespaces.pid = pid_namespace;
}

static void task_note(struct passage *passage, enum helper helper)
{
	if (helper == HELPER_NEW_TASK)
		task_create(passage);
	else if (helper == HELPER_EXIT)
		task_end(passage->task, LANE_HELPERS, passage->event->ticks);
	else if (helper == HELPER_RENAME)
		rename_note(passage, "newcomm");
	else if (helper == HELPER_EXEC)
		exec_note(passage);
	else if (helper == HELPER_NATIVE_EXEC || helper == HELPER_NATIVE_EXEC_AT)
		passage->task->compat = passage->task->after_exec = false;
	else if (helper == HELPER_SWITCH)
		switch_note(passage);
	else if ((helper == HELPER_UNSHARE || helper == HELPER_SETNS) &&
		 passage->pump->proc_has_tids)
		namespaces_note(&passage->task->is);
}

static void format_convert(struct passage *passage, const struct kernel_format *format)
{
	const struct raw_event *event = passage->event;
	char *fields;

	if (!format || event->size_bytes < format->tap.plan.end ||
	    !format_is_covered(passage, format))
		return;
	fields = write_begin(passage, format->id,
			     weft_repack_bytes(&format->tap.plan, event->raw, event->size_bytes));
	if (!fields)
		return;
	weft_repack(fields, &format->tap.plan, event->raw, event->size_bytes);
	write_commit(passage);
}

static void event_convert(struct passage *passage, const struct kernel_format *format,
			  enum helper helper)
{
	/* The helpers' lane may have shown the new name already, but the event precedes it. */
	if (helper == HELPER_RENAME)
		rename_note(passage, "oldcomm");
	format_convert(passage, format);
	if (helper == HELPER_SYS_ENTER || helper == HELPER_SYS_EXIT)
		syscall_convert(passage, helper);
	else if (helper == HELPER_FORK && passage->pump->progress->selection.events &&
		 passage->task->standing != STANDING_UNTRACKED)
		fork_convert(passage);
	else if (helper == HELPER_EXIT)
		task_end(passage->task, LANE_CHANNEL, passage->event->ticks);
	else if (helper == HELPER_RENAME)
		rename_note(passage, "newcomm");
}

void pump_convert(struct pump *pump, const struct raw_event *event)
{
	struct passage passage = { .pump = pump, .event = event };
	enum helper helper = NR_HELPERS;
	const struct route *route;
	struct raw_header header;

	if (event->size_bytes < sizeof(header))
		return;
	memcpy(&header, event->raw, sizeof(header));
	route = &pump->routes[header.id];
	if (route->helper && event->size_bytes >= pump->helpers[route->helper - 1]->tap.plan.end)
		helper = route->helper - 1U;
	if (event->feed->kind == FEED_UPROBES && !hit_is_tracked(pump, header.tid))
		return;
	passage.task = task_get(&passage, header.tid);
	passage.level = header.flags & RAW_NMI	   ? WEFT_IN_NMI :
			header.flags & RAW_HARDIRQ ? WEFT_IN_HARDIRQ :
			header.flags & RAW_SOFTIRQ ? WEFT_IN_SOFTIRQ :
						     WEFT_IN_TASK;
	if (event->feed->kind == LANE_HELPERS)
		task_note(&passage, helper);
	else
		event_convert(&passage, route->format, helper);
}
