/* SPDX-License-Identifier: MIT */
/*
 * A shot is one run of a snapshot action. It copies the rings as soon as the trigger fires. If the
 * action's rate does not let it write yet, it waits in memory, and takes in the later firings.
 */
#ifndef WEFTD_TRIGGER_SHOT_H
#define WEFTD_TRIGGER_SHOT_H

#include "daemon/trigger/action.h"

/*
 * It waits for a shot that is being written. Then, if the action has one that waits in memory, it
 * has that take in the latest firing, and returns true.
 */
bool shot_join(struct action *action);

/* It waits. With @beside_next, another worker takes the shot, so that the next action need not
 * wait. */
void shot_start(struct action *action, struct session *session, bool beside_next);

/* Whether the trigger's next action must wait for this one's shot. */
bool shot_is_awaited(const struct action *action);

/* Appends the shot that is being written to a list of kept snapshots that lacks it. */
void shot_list(const struct action *action, json_t *list);

#endif
