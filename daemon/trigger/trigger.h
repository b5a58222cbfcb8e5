/* SPDX-License-Identifier: MIT */
/* Triggers: a condition, which a session of its own watches, and actions. For the main thread. */
#ifndef WEFTD_TRIGGER_H
#define WEFTD_TRIGGER_H

#include "daemon/session/session.h"
#include "daemon/trigger/condition.h"

#define MAX_ACTIONS 16

struct action {
	const char *verb; /* of the request that does it */
	char *session;
	uint64_t count; /* it runs on this firing, and if it repeats, on each multiple */
	bool repeats;
	uint64_t after_ns; /* of a snapshot, like the next */
	struct snapshot_output output;

	uint64_t nr_seen; /* firings */
	uint64_t nr_runs;
};

struct trigger {
	struct cds_list_head link;
	char *name;
	struct rights owner;
	json_t *message; /* that would add it again */
	struct watch watch;
	struct session *session;
	struct action actions[MAX_ACTIONS];
	unsigned int nr_actions;
	struct error failure; /* the latest */

	/* Each action runs once for all the firings up to @nr_taken, and then the next does. */
	uint64_t nr_taken;
	unsigned int next_action;
	struct snapshot *snapshot; /* that the action before it is still adding to */
	const struct session *snapshot_of;
	uint64_t began_ns;
	uint64_t until_ns;
};

extern struct cds_list_head triggers;

void trigger_destroy(struct trigger *trigger);
void triggers_destroy(void);

/* Runs the actions that are due. Returns when it must be called again. */
uint64_t triggers_run(void);

/* The session is about to go, so snapshots of it end now. */
void triggers_let_go(const struct session *session);

/* For the state folder. */
json_t *triggers_json(void);
void triggers_restore(const json_t *list);

#endif
