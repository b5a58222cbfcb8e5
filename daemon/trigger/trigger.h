/* SPDX-License-Identifier: MIT */
/*
 * A trigger has a condition, which a hidden session of its own tests, and actions. Each trigger has
 * a worker that runs its actions in order, so a slow action delays no other trigger.
 */
#ifndef WEFTD_TRIGGER_TRIGGER_H
#define WEFTD_TRIGGER_TRIGGER_H

#include "daemon/session/session.h"
#include "daemon/trigger/condition.h"

#define MAX_ACTIONS 16

enum action_kind {
	ACTION_START,
	ACTION_STOP,
	ACTION_ROTATE,
	ACTION_SNAPSHOT,
	NR_ACTION_KINDS
};

struct action {
	enum action_kind kind;
	char *session;
	uint64_t count; /* it runs on this firing, and if it repeats, on each multiple */
	bool repeats;
	uint64_t after_ns; /* how long a snapshot goes on after the firing */
	struct snapshot_output output;
	uint64_t nr_seen; /* firings */
	uint64_t nr_runs;
	bool is_pending; /* the latest run has begun, but a list does not show it yet */
};

struct trigger {
	struct cds_list_head link;
	uint64_t place; /* in the last daemon's list, or UINT64_MAX */
	char *name;
	struct rights owner;
	json_t *message; /* that would add it again; NULL while it is still being added */
	struct condition condition;
	struct session *session;
	struct action actions[MAX_ACTIONS];
	unsigned int nr_actions;
	struct error failure; /* the latest */
	uint64_t nr_taken; /* each action runs once for all the firings up to this one */
	bool acting; /* the worker is running the actions for those */
	unsigned int nr_shots; /* snapshots that are being taken */
	bool has_worker;
	bool ending;
};

extern struct cds_list_head triggers;

/* Starts the worker that runs the trigger's actions. */
int trigger_start(struct trigger *trigger, struct error *error);

/* It waits until each trigger that has fired has begun to act, so that a command comes after it. */
void triggers_let_begin(void);

/* Tells every trigger, present and future, to end after its actions. It waits briefly for that. */
void triggers_end(void);

/* These wait for an action that is running. A snapshot that is still growing ends early. */
void trigger_destroy(struct trigger *trigger);
void triggers_destroy(void);

#endif
