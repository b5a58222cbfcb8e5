/* SPDX-License-Identifier: MIT */
/* The state of one lock, which locks.c keeps up to date, and its description in a report. */
#ifndef WEFT_REPORT_LOCK_STATE_H
#define WEFT_REPORT_LOCK_STATE_H

#include "tools/report/analysis.h"

struct lock {
	/* A process and an address; or for a lock in shared memory a machine, a file and an offset.
	 */
	const void *scope;
	uint64_t device, inode, offset;

	const struct process *process; /* the latest to use it, which has it at @address */
	uint64_t address;
	const char *name;
	int64_t used_ns;
	bool shared; /* among its holders */
	bool has_all_readers; /* none can be left from before the trace, or from before a loss */
	unsigned int nr_holders, room;
	struct holder *holders; /* the earliest first */
	/* The earliest holder. It stays set after the unlock, until the waiters have woken. */
	struct holder blamed;
	struct holder
		inherited; /* had it when the process was forked, if no event has used it since */
	GQueue waiters;
	GList taken_link; /* its data is NULL unless it is in its process's queue */
	struct histogram waits;
	GArray *open_waits; /* the lower bounds of those that never ended; or NULL */
	int64_t worst_ns;
	const struct task *worst_waiter, *worst_holder;
	const char *worst_site;
};

/* When its last known reader has left, a wait may be for another, or for the lock to change hands.
 */
static inline struct holder lock_blamed(const struct lock *lock)
{
	return lock->shared && !lock->nr_holders && !lock->has_all_readers ? (struct holder){ 0 } :
									     lock->blamed;
}

/* Returns the lock that the process has at that address. */
struct lock *lock_get(struct analysis *analysis, const struct process *process, uint64_t address);

/* These take the events that say which locks a process shares, and that it was forked. */
void lock_share(const struct event *event, const struct process *process);
void locks_inherit(struct analysis *analysis, const struct process *child);

/* Returns the name of the lock's address. The first call looks it up, and keeps it. */
const char *lock_name(struct analysis *analysis, struct lock *lock);

/* Returns the name of the place where @holder took the lock, or NULL if that is not known. */
const char *lock_site_name(struct analysis *analysis, struct holder holder);

/* Returns the cause of a wait for the lock at this moment. */
struct cause lock_cause(struct analysis *analysis, struct lock *lock);

/* deadlocks.c: notes that @wait still went on at @end_ns, and the task never got the lock. */
void deadlocks_note(struct analysis *analysis, struct task *task, const struct lock_wait *wait,
		    int64_t end_ns);
void deadlocks_report(struct analysis *analysis);

#endif
