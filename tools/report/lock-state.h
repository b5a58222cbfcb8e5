/* SPDX-License-Identifier: MIT */
/* The state of one lock, which locks.c keeps up to date, and its description in a report. */
#ifndef WEFT_REPORT_LOCK_STATE_H
#define WEFT_REPORT_LOCK_STATE_H

#include "tools/report/analysis.h"

#define MAX_HOLDERS 6

struct lock {
	struct object object;
	const char *name;
	bool shared;
	unsigned int nr_holders;
	struct holder holders[MAX_HOLDERS]; /* the earliest first */
	/* The earliest holder. It stays set after the unlock, until the waiters have woken. */
	struct holder blamed;
	GQueue waiters;
	struct histogram waits;
	struct holder worst_holder;
	const struct task *worst_waiter;
};

/* Returns the name of the lock's address. The first call looks it up, and keeps it. */
const char *lock_name(struct analysis *analysis, struct lock *lock);

/* Returns the name of the place where @holder took the lock, or NULL if that was not recorded. */
const char *lock_site_name(struct analysis *analysis, const struct lock *lock,
			   struct holder holder);

/* Returns the cause of a wait for the lock at this moment. */
struct cause lock_cause(struct analysis *analysis, struct lock *lock);

#endif
