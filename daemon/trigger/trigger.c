// SPDX-License-Identifier: MIT
#include "daemon/trigger/trigger.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/worker.h"
#include "daemon/session/lifecycle.h"
#include "daemon/session/rotation.h"
#include "daemon/session/snapshot.h"

/* A snapshot goes on to the end of the span that set it off, if that comes within this time. */
#define SPAN_WAIT_NS NS_PER_S
#define EXTEND_PERIOD_NS (NS_PER_MS / 2)

CDS_LIST_HEAD(triggers);

static bool all_are_ending;

static uint32_t doorbell_read(const struct trigger *trigger)
{
	/* Pairs with the release in condition_ring(), or we could sleep through a firing. */
	return load_acquire(&trigger->condition.doorbell);
}

static void pause_for(uint64_t ns)
{
	MAY_WAIT;

	usleep((useconds_t)(ns / NS_PER_US));
}

static bool may_grow(const struct trigger *trigger, const struct session *session)
{
	return !trigger->ending && session->phase < SESSION_ENDING;
}

static bool span_is_awaited(const struct trigger *trigger, uint64_t began_ns)
{
	return READ_ONCE(trigger->condition.awaited) && clock_now_ns() < began_ns + SPAN_WAIT_NS;
}

/*
 * Keeps up with the rings until the span that set the snapshot off has ended, and returns when that
 * was. Nothing is written meanwhile, since the end could be overwritten while we wait for the disk.
 */
static uint64_t span_await(struct trigger *trigger, struct session *session,
			   struct snapshot *snapshot, uint64_t began_ns)
{
	uint64_t ended_ns = began_ns;
	bool awaited = trigger->condition.end;

	/* The last copy begins after the end was seen, and so has it. */
	while (awaited) {
		awaited = may_grow(trigger, session) && span_is_awaited(trigger, began_ns);
		ended_ns = clock_now_ns();
		if (!snapshot_hold(snapshot))
			break;
		if (awaited)
			pause_for(EXTEND_PERIOD_NS);
	}
	return ended_ns;
}

/* Adds to a snapshot until the span has ended, and the action's time after that is over. */
static void snapshot_grow(struct trigger *trigger, struct action *action, struct session *session,
			  struct snapshot *snapshot, uint64_t began_ns, uint64_t until_ns)
{
	while (may_grow(trigger, session)) {
		uint64_t now_ns = clock_now_ns();

		if (span_is_awaited(trigger, began_ns))
			until_ns = now_ns + action->after_ns + 1;
		if (now_ns >= until_ns || !snapshot_extend(snapshot))
			return;
		action->is_pending = false;
		pause_for(EXTEND_PERIOD_NS);
	}
}

static int snapshot_take(struct trigger *trigger, struct action *action, struct session *session,
			 struct error *error)
{
	uint64_t began_ns = clock_now_ns(), ended_ns, nr_fired;
	struct snapshot *snapshot =
		snapshot_begin(session, &action->output, &trigger->owner, error);
	AUTO_JSON *result = NULL;
	bool grew;

	if (!snapshot)
		return -1;
	ended_ns = span_await(trigger, session, snapshot, began_ns);
	if (snapshot_write(snapshot, error))
		return -1;
	snapshot_grow(trigger, action, session, snapshot, began_ns, ended_ns + action->after_ns);
	nr_fired = load_acquire(&trigger->condition.nr_fired);
	grew = snapshot_extend(snapshot);
	result = snapshot_end(snapshot, error);
	/* The snapshot has the firings since it began, unless it lost events or was cut short. */
	if (grew && result && !json_count(result, "lost"))
		action->nr_seen = nr_fired;
	return result ? 0 : -1;
}

static int session_change(struct session *session, enum action_kind kind, struct error *error)
{
	AUTO_FREE char *archive = NULL;

	if (kind == ACTION_START)
		return session_start_and_dump(session, error);
	if (kind == ACTION_STOP)
		return session_stop(session, error);
	archive = rotation_run(session, error);
	return archive ? 0 : -1;
}

static int action_run(struct trigger *trigger, struct action *action, struct error *error)
{
	struct session *session = session_find_for(action->session, &trigger->owner);
	int result;

	if (session && action->kind == ACTION_SNAPSHOT) {
		result = snapshot_take(trigger, action, session_get(session), error);
		session_put(session);
	} else if (session && session_take_turn(session)) {
		result = session_change(session, action->kind, error);
		sessions_save();
		session_end_turn(session);
	} else {
		result = fail(error, "there was no session \"%s\".", action->session);
	}
	return result;
}

static bool action_is_due(const struct action *action, uint64_t nr_fired)
{
	if (action->repeats)
		return nr_fired / action->count > action->nr_seen / action->count;
	return action->nr_seen < action->count && nr_fired >= action->count;
}

static void actions_run(struct trigger *trigger)
{
	trigger->nr_taken = load_acquire(&trigger->condition.nr_fired);
	for (unsigned int i = 0; i < trigger->nr_actions && !trigger->ending; i++) {
		struct action *action = &trigger->actions[i];
		bool due = action_is_due(action, trigger->nr_taken);
		struct error error;

		action->nr_seen = MAX(action->nr_seen, trigger->nr_taken);
		if (!due)
			continue;
		action->nr_runs++;
		action->is_pending = true;
		if (action_run(trigger, action, &error))
			trigger->failure = error;
		action->is_pending = false;
	}
}

static void trigger_run(void *arg)
{
	struct trigger *trigger = arg;

	while (!trigger->ending) {
		uint32_t rung = doorbell_read(trigger);

		trigger->acting = true;
		actions_run(trigger);
		trigger->acting = false;
		if (trigger->ending)
			break;
		MAY_WAIT;
		weft_futex(&trigger->condition.doorbell, FUTEX_WAIT, rung, 3600 * NS_PER_S);
	}
	trigger->has_worker = false;
}

int trigger_start(struct trigger *trigger, struct error *error)
{
	int err = worker_start(trigger_run, trigger);

	trigger->ending = all_are_ending;
	trigger->has_worker = !err;
	return err ? fail(error, "cannot start a thread for the trigger: %s.", strerror(err)) : 0;
}

static void trigger_end(struct trigger *trigger)
{
	trigger->ending = true;
	condition_ring(&trigger->condition);
}

void triggers_end(void)
{
	struct trigger *trigger;

	all_are_ending = true;
	cds_list_for_each_entry(trigger, &triggers, link)
		trigger_end(trigger);
}

void trigger_destroy(struct trigger *trigger)
{
	cds_list_del(&trigger->link);
	trigger_end(trigger);
	CONTROL_AWAIT(!trigger->has_worker);
	if (trigger->session && session_take_turn(trigger->session)) {
		session_destroy(trigger->session);
		session_end_turn(trigger->session);
	}
	for (unsigned int i = 0; i < MAX_ACTIONS; i++) {
		free(trigger->actions[i].session);
		snapshot_output_free(&trigger->actions[i].output);
	}
	if (trigger->condition.filter)
		filter_free(trigger->condition.filter);
	free(trigger->condition.event);
	free(trigger->condition.end);
	free(trigger->condition.key);
	json_decref(trigger->message);
	free(trigger->name);
	free(trigger);
}

void triggers_destroy(void)
{
	while (!cds_list_empty(&triggers))
		trigger_destroy(cds_list_first_entry(&triggers, struct trigger, link));
}
