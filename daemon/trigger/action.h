/* SPDX-License-Identifier: MIT */
/* One action of a trigger: when it is due, how often it may run, and what became of its firings. */
#ifndef WEFTD_TRIGGER_ACTION_H
#define WEFTD_TRIGGER_ACTION_H

#include "daemon/session/session.h"
#include "daemon/trigger/condition.h"
#include "daemon/trigger/kept.h"

enum action_kind {
	ACTION_START,
	ACTION_STOP,
	ACTION_ROTATE,
	ACTION_SNAPSHOT,
	NR_ACTION_KINDS
};

struct action {
	/* These belong to the trigger. */
	const struct condition *condition;
	const struct rights *owner;
	struct error *failure;

	enum action_kind kind;
	char *session;
	uint64_t count; /* it runs on this firing, and if it repeats, on each multiple */
	bool repeats;
	uint64_t after_ns; /* how long a snapshot goes on after the firing */
	struct snapshot_output output;
	struct kept kept;

	/* It may run @burst times at once, and regains one of those runs in each interval. */
	uint64_t interval_ns;
	uint64_t burst;
	uint64_t rested_ns; /* when it will have regained all of them */

	uint64_t nr_seen; /* firings */
	uint64_t nr_runs;
	uint64_t nr_failed;
	bool is_owed; /* a firing is due, and its run has yet to begin */
	bool is_running;
	bool is_pending; /* the latest run has begun, but a list does not show it yet */
	bool ending;
	struct shot *shot; /* the snapshot that is being taken, or that waits to be written */
};

/* Whether a firing up to @nr_fired that the action has not seen yet should make it run. */
bool action_is_due(const struct action *action, uint64_t nr_fired);

/* Returns how long it is until the action's rate lets it run, or 0. */
uint64_t action_wait_ns(const struct action *action);

/* These bracket a run. @failure is NULL if it worked. */
void action_begin(struct action *action);
void action_end(struct action *action, const struct error *failure);

/* Counts a run that could not even begin. It leaves the action's rate alone. */
void action_fail(struct action *action, const struct error *failure);

/* Returns the members that list-triggers adds to the action. */
json_t *action_status(const struct action *action);

/* These pass the action's state to the next daemon. @nr_fired is the trigger's saved count. */
json_t *action_save(const struct action *action, uint64_t nr_fired);
void action_restore(struct action *action, const json_t *saved, uint64_t nr_fired);

void action_free(struct action *action);

#endif
