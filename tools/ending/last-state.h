/* SPDX-License-Identifier: MIT */
/*
 * What each CPU, thread and lock was last seen to do. The rest of the report forgets all that
 * precedes the time which every ring covers. A hang is often older than that, and a stuck thread's
 * last events are still in their ring. So these are kept with their times, and what a missing event
 * may have changed since is told as "last seen".
 */
#ifndef WEFT_ENDING_LAST_STATE_H
#define WEFT_ENDING_LAST_STATE_H

#include "tools/report/lock-state.h"

#define MAX_NESTED_INTERRUPTS 8

struct last_hold {
	struct last_thread *thread;
	struct holder holder;
	int64_t since_ns; /* or 0 if only a waiter has told of it */
	int64_t seen_ns; /* the latest time at which it is known to have lasted */
};

struct last_lock {
	const void *scope; /* these four are as in struct lock */
	uint64_t device, inode, offset;
	const struct process *process;
	uint64_t address;
	bool shared;
	GArray *holds; /* the earliest first */
	unsigned int nr_waiters;

	/* Who had it, as a waiter has read in the lock since its last other event; or 0. */
	int64_t owner_vtid, owner_ns;
	struct last_thread *witness;
};

struct last_wait {
	struct last_lock *lock; /* NULL if there is no wait */
	uint64_t site;
	int64_t since_ns, seen_ns;
	bool shared, is_timed;
};

struct last_thread {
	struct task *task;
	enum task_state state;
	int64_t since_ns;
	bool began_earlier; /* than that */
	bool uninterruptible;
	int cpu;
	uint8_t priority; /* or 0 */
	const char *syscall;
	int64_t syscall_ns;

	/* It has not been seen asleep since the first time, and has run for the second before its
	 * present state. */
	int64_t awake_ns, ran_ns;
	bool has_moved; /* to another CPU, since that time */

	int home_cpu; /* the only one on which it was seen to run since the next time */
	int64_t home_ns; /* or 0 */

	const struct trace_facts *trace; /* of its own events; or NULL */
	struct last_wait wait;
	bool next_is_timed, in_condition;
	GPtrArray *locks; /* that it holds; set only at the end, and else NULL */
	json_t *row;
};

struct last_cpu {
	struct last_thread *current; /* or NULL */
	int64_t event_ns; /* of its last event, or 0 */
	bool has_kernel_event;
	int64_t lost_until_ns; /* of the kernel's events in its ring, or 0 */
	unsigned int depth;
	const char *interrupts[MAX_NESTED_INTERRUPTS];
	int64_t interrupt_ns; /* when the outermost began */
};

/* What is kept for a machine. */
struct ending {
	struct analysis *analysis;
	const struct machine *machine;
	GArray *cpus;
	GHashTable *threads_by_task, *locks;
	GPtrArray *threads;
	int64_t lost_until_ns[2]; /* of programs' events, and of the kernel's */
	int64_t all_lost_until_ns; /* the same, of the kernel's losses that name no CPU */
	const struct trace_facts *kernel_trace; /* or NULL */
	json_t *panic; /* or NULL */
	int64_t last_ns; /* at which the kernel is known to have run */
	int64_t whole_ns; /* no ring lacks its end before this time */
};

/* last-state.c */
struct ending *ending_get(struct analysis *analysis, const struct machine *machine);
struct last_thread *last_thread_get(struct ending *ending, struct thread *thread);

struct last_cpu *last_cpu_get(struct ending *ending, int number);

/* Whether none of the kernel's events on that CPU that follow @ns, which it still has, is lost. */
bool last_cpu_covers(const struct ending *ending, int number, int64_t ns);

/* Whether none of the events that follow @ns in @trace, which may be NULL, can be missing. */
bool ending_covers(const struct ending *ending, const struct trace_facts *trace, int64_t ns);

/* Whether the trace has all the thread's own events that follow one of them at @ns. */
bool last_thread_covers(const struct ending *ending, const struct last_thread *thread, int64_t ns);

/* last-locks.c: takes a program's event, and at the end gives each thread its locks. */
void last_locks_take(struct ending *ending, const struct event *event, struct last_thread *thread);
void last_locks_finish(struct ending *ending);
const struct last_hold *last_hold_find(const struct last_lock *lock,
				       const struct last_thread *thread);

static inline bool last_thread_lives(const struct last_thread *thread)
{
	const struct thread *base = &thread->task->base.thread;

	return base->tid > 0 && !base->is_dead && !thread->task->is_superseded &&
	       !(base->process && base->process->has_exited);
}

/* How long it is known to have lasted, if it began at @since_ns and was never seen to end. */
static inline int64_t ending_lasted_ns(const struct ending *ending, int64_t since_ns)
{
	return MAX(ending->whole_ns - since_ns, 0);
}

/* findings.c: returns what had been stuck, the culprit first. The threads must have their rows. */
json_t *findings_describe(const struct ending *ending, const json_t *cpus);

#endif
