/* SPDX-License-Identifier: MIT */
/*
 * A trigger has a condition, which a hidden session of its own tests, and actions. Each trigger has
 * a worker that runs its actions in order, so a slow action delays no other trigger.
 */
#ifndef WEFTD_TRIGGER_TRIGGER_H
#define WEFTD_TRIGGER_TRIGGER_H

#include "daemon/trigger/action.h"

#define MAX_ACTIONS 16

struct trigger {
	struct cds_list_head link;
	uint64_t place; /* in the last daemon's list, or UINT64_MAX */
	char *name;
	struct rights owner;
	json_t *message; /* that would add it again; NULL while it is still being added */
	json_t *lost; /* if this daemon could not add it again, the last one's account; else NULL */
	const void *load; /* that is adding it; until that ends, it is hidden and does not act */
	struct condition condition;
	struct session *session;
	struct action actions[MAX_ACTIONS];
	unsigned int nr_actions;
	struct error failure; /* the latest */
	uint64_t nr_taken; /* each action runs once for all the firings up to this one */
	bool acting; /* the worker is running the actions for those */
	uint64_t nr_outages; /* times when no daemon ran */
	uint64_t resumed_ns; /* when the latest of those ended, from 1970 */
	uint64_t saved_ns; /* when the worker last saved the counts */
	uint64_t saved_sum; /* of those counts */
	bool has_worker;
	bool ending;
};

extern struct cds_list_head triggers;

/* Starts the worker that runs the trigger's actions. */
int trigger_start(struct trigger *trigger, struct error *error);

/* Whether it has fired, and the actions for that have yet to end. */
bool trigger_is_busy(const struct trigger *trigger);

/* It waits until each trigger that has fired has begun to act, so that a command comes after it. */
void triggers_let_begin(void);

/* Tells every trigger, present and future, to end after its actions. It waits briefly for that. */
void triggers_end(void);

/*
 * These wait for an action that is running. A snapshot that is still growing ends early,
 * and an action that waits for its rate runs at once.
 */
void trigger_destroy(struct trigger *trigger);
void triggers_destroy(void);

#endif
