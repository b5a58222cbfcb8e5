// SPDX-License-Identifier: MIT
#include "daemon/trigger/trigger.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/session/chores.h"
#include "daemon/base/clock.h"
#include "daemon/event/filter.h"
#include "daemon/control/request.h"

/* A snapshot goes on to the end of the span that set it off, if that comes within this time. */
#define SPAN_WAIT_NS NS_PER_S
#define EXTEND_PERIOD_NS (NS_PER_MS / 2)

CDS_LIST_HEAD(triggers);

static void snapshot_finish(struct trigger *trigger)
{
	struct action *action = &trigger->actions[trigger->next_action - 1];
	uint64_t nr_fired = load_acquire(&trigger->watch.nr_fired);
	struct snapshot *snapshot = trigger->snapshot;
	AUTO_JSON *result = NULL;
	bool grew;

	trigger->snapshot = NULL;
	grew = snapshot_extend(snapshot);
	result = snapshot_end(snapshot, &trigger->failure);
	/* Firings since it began are in it, unless it has a gap or was cut short. */
	if (grew && result && !json_count(result, "lost"))
		action->nr_seen = nr_fired;
}

void triggers_let_go(const struct session *session)
{
	struct trigger *trigger;

	cds_list_for_each_entry(trigger, &triggers, link) {
		if (trigger->snapshot && trigger->snapshot_of == session)
			snapshot_finish(trigger);
	}
}

void trigger_destroy(struct trigger *trigger)
{
	if (trigger->snapshot)
		snapshot_finish(trigger);
	cds_list_del(&trigger->link);
	if (trigger->session)
		session_destroy(trigger->session);
	for (unsigned int i = 0; i < MAX_ACTIONS; i++) {
		free(trigger->actions[i].session);
		snapshot_output_free(&trigger->actions[i].output);
	}
	if (trigger->watch.filter)
		filter_free(trigger->watch.filter);
	free(trigger->watch.event);
	free(trigger->watch.end);
	free(trigger->watch.key);
	json_decref(trigger->message);
	free(trigger->name);
	free(trigger);
}

void triggers_destroy(void)
{
	while (!cds_list_empty(&triggers))
		trigger_destroy(cds_list_first_entry(&triggers, struct trigger, link));
}

static void snapshot_start(struct trigger *trigger, const struct action *action,
			   struct session *session)
{
	trigger->began_ns = clock_now_ns();
	trigger->until_ns = trigger->began_ns + action->after_ns;
	trigger->snapshot_of = session;
	trigger->snapshot =
		snapshot_begin(session, &action->output, &trigger->owner, &trigger->failure);
}

/* Returns whether it goes on. */
static bool snapshot_step(struct trigger *trigger)
{
	const struct action *action = &trigger->actions[trigger->next_action - 1];
	uint64_t now_ns = clock_now_ns();

	if (READ_ONCE(trigger->watch.awaited) && now_ns < trigger->began_ns + SPAN_WAIT_NS)
		trigger->until_ns = now_ns + action->after_ns + 1;
	if (now_ns < trigger->until_ns && snapshot_extend(trigger->snapshot))
		return true;
	snapshot_finish(trigger);
	return false;
}

static void action_run(struct trigger *trigger, const struct action *action)
{
	AUTO_JSON *message = json_pack("{ss}", "verb", action->verb);
	struct session *session = session_find(action->session);
	AUTO_JSON *reply = json_object();
	struct request request = { message, &trigger->owner, session, reply, .loading = false };

	if (!session || !session_is_visible(session, &trigger->owner))
		fail(&trigger->failure, "there was no session \"%s\".", action->session);
	else if (!strcmp(action->verb, "snapshot"))
		snapshot_start(trigger, action, session);
	else if (request_dispatch(&request))
		trigger->failure = request.error;
}

static bool action_is_due(const struct action *action, uint64_t nr_fired)
{
	if (action->repeats)
		return nr_fired / action->count > action->nr_seen / action->count;
	return action->nr_seen < action->count && nr_fired >= action->count;
}

static uint64_t trigger_run(struct trigger *trigger)
{
	if (!trigger->next_action)
		trigger->nr_taken = load_acquire(&trigger->watch.nr_fired);
	for (;;) {
		struct action *action = &trigger->actions[trigger->next_action];
		bool due;

		if (trigger->snapshot && snapshot_step(trigger))
			return clock_now_ns() + EXTEND_PERIOD_NS;
		if (trigger->next_action == trigger->nr_actions)
			break;
		due = action_is_due(action, trigger->nr_taken);
		action->nr_seen = MAX(action->nr_seen, trigger->nr_taken);
		action->nr_runs += due;
		trigger->next_action++;
		if (due)
			action_run(trigger, action);
	}
	trigger->next_action = 0;
	return trigger->nr_taken == READ_ONCE(trigger->watch.nr_fired) ? NEVER : 0;
}

uint64_t triggers_run(void)
{
	uint64_t due_ns = NEVER;
	struct trigger *trigger;

	cds_list_for_each_entry(trigger, &triggers, link) {
		uint64_t next_ns = trigger_run(trigger);

		due_ns = MIN(due_ns, next_ns);
	}
	return due_ns;
}
