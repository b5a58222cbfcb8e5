/* SPDX-License-Identifier: MIT */
/* A thread as kernel events know it, from what /proc says. */
#ifndef WEFTD_KERNEL_TASK_H
#define WEFTD_KERNEL_TASK_H

#include <uapi/ring.h>

#include "daemon/event/tracker.h"

#define MAX_PID_LEVELS 33

/* The groups that the daemon can fill in by itself. */
#define TASK_CONTEXTS                                                                     \
	(1U << WEFT_CONTEXT_VIDS | 1U << WEFT_CONTEXT_PROCNAME | 1U << WEFT_CONTEXT_IDS | \
	 1U << WEFT_CONTEXT_NAMESPACES | 1U << WEFT_CONTEXT_PRIORITY |                    \
	 1U << WEFT_CONTEXT_INTERRUPT)

/* An unknown id is -1, and an unknown namespace is 0. */
struct kernel_task {
	struct weft_context_ids ids;
	struct weft_context_ids vids;
	char name[WEFT_PROCNAME_BYTES];
	struct weft_context_priority priority;
	struct weft_context_namespaces namespaces;
	int32_t vtids[MAX_PID_LEVELS]; /* outermost first */
	uint32_t nr_levels;
	int32_t ppid;
	uint32_t cpu;
	char state;
	bool in_kernel; /* a kernel thread */
	bool settled; /* the thread is in the first pid namespace, as its children will be */
};

#define UNKNOWN_TASK(tid)      \
	((struct kernel_task){ \
		.ids = { -1, tid }, .vids = { -1, -1 }, .vtids = { tid }, .nr_levels = 1 })

/* Both functions return false if the thread has gone. The first leaves out the namespaces. */
bool kernel_task_read(pid_t tid, struct kernel_task *task);
bool kernel_task_read_namespaces(struct kernel_task *task);

/* Visits the threads of one process, or of all processes if @pid is 0. */
void kernel_threads_for_each(pid_t pid, void (*visit)(pid_t tid, void *arg), void *arg);

/*
 * Returns the nearest process that either tracker has, from the thread's own up through its
 * ancestors; or 0.
 */
pid_t kernel_task_nearest(pid_t tid, const struct tracker *one, const struct tracker *other);

/* Whether that process stops being tracked when @before gives way to @after. */
bool kernel_task_leaves(pid_t tid, const struct tracker *before, const struct tracker *after);

/*
 * Writes the context groups that have a fixed size, and returns their end. Groups that the daemon
 * cannot fill in are set to all ones.
 */
uint8_t *kernel_task_write_contexts(const struct kernel_task *task, uint64_t interrupt_level,
				    uint32_t mask, uint8_t *to);

/* Whether ids in /proc are the ones in kernel events. */
bool in_first_pid_namespace(void);

#endif
