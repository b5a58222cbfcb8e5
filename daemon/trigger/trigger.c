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

/* A worker that was woken runs well within this time, but a trigger may fire without pause. */
#define BEGIN_WAIT_NS (100 * NS_PER_MS)

/* A daemon that is ending gives the actions this long, before it ends their sessions. */
#define END_WAIT_NS (2 * NS_PER_S)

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

/* One run of a snapshot action. */
struct shot {
	struct trigger *trigger;
	struct action *action;
	struct session *session;
	struct snapshot *snapshot;
};

static void action_end(struct trigger *trigger, struct action *action, const struct error *failure)
{
	if (failure)
		trigger->failure = *failure;
	action->is_pending = false;
}

/* Returns how many firings are over. A snapshot that is extended now has all of their events. */
static uint64_t firings_over(const struct condition *condition)
{
	/* Pairs with fire(), so @awaited is at least as new as the count. */
	uint64_t nr_fired = load_acquire(&condition->nr_fired);
	uint64_t awaited = READ_ONCE(condition->awaited);

	return awaited ? MIN(awaited - 1, nr_fired) : nr_fired;
}

static void shot_run(void *arg)
{
	AUTO_FREE struct shot *shot = arg;
	struct trigger *trigger = shot->trigger;
	struct action *action = shot->action;
	uint64_t began_ns = clock_now_ns(), ended_ns, nr_over;
	AUTO_JSON *result = NULL;
	struct error error;
	bool grew;

	snapshot_copy(shot->snapshot);
	ended_ns = span_await(trigger, shot->session, shot->snapshot, began_ns);
	if (!snapshot_write(shot->snapshot, &error)) {
		snapshot_grow(trigger, action, shot->session, shot->snapshot, began_ns,
			      ended_ns + action->after_ns);
		nr_over = firings_over(&trigger->condition);
		grew = snapshot_extend(shot->snapshot);
		result = snapshot_end(shot->snapshot, &error);
		/* It has the firings since it began, unless it lost events or was cut short. */
		if (grew && result && !json_count(result, "lost"))
			action->nr_seen = MAX(action->nr_seen, nr_over);
	}
	action_end(trigger, action, result ? NULL : &error);
	session_put(shot->session);
	trigger->nr_shots--;
	control_notify();
}

/* With @beside_next, another worker takes the snapshot, so that the next action need not wait. */
static void shot_start(struct trigger *trigger, struct action *action, struct session *session,
		       bool beside_next)
{
	struct shot *shot = NEW(struct shot);
	struct error error;

	*shot = (struct shot){ trigger, action, session_get(session), NULL };
	shot->snapshot = snapshot_create(session, &action->output, &trigger->owner, &error);
	if (!shot->snapshot) {
		action_end(trigger, action, &error);
		session_put(session);
		free(shot);
		return;
	}
	trigger->nr_shots++;
	if (!beside_next || worker_start(shot_run, shot))
		shot_run(shot);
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

static void action_run(struct trigger *trigger, struct action *action, bool beside_next)
{
	struct session *session;
	struct error error;

	action->nr_runs++;
	action->is_pending = true;
	/* While we wait for its turn, the session may be destroyed, or replaced by a load. */
	do
		session = session_find_for(action->session, &trigger->owner);
	while (session && action->kind != ACTION_SNAPSHOT && !session_take_turn(session));

	if (!session) {
		fail(&error, "there was no session \"%s\".", action->session);
		action_end(trigger, action, &error);
	} else if (action->kind == ACTION_SNAPSHOT) {
		shot_start(trigger, action, session, beside_next);
	} else {
		action_end(trigger, action,
			   session_change(session, action->kind, &error) ? &error : NULL);
		sessions_save();
		session_end_turn(session);
	}
}

static bool action_is_due(const struct action *action, uint64_t nr_fired)
{
	if (action->repeats)
		return nr_fired / action->count > action->nr_seen / action->count;
	return action->nr_seen < action->count && nr_fired >= action->count;
}

/*
 * Snapshots that follow each other are taken together. Otherwise the events for the second could be
 * overwritten, or its session destroyed, while the first is written.
 */
static void actions_run(struct trigger *trigger)
{
	struct action *end = trigger->actions + trigger->nr_actions;

	trigger->nr_taken = load_acquire(&trigger->condition.nr_fired);
	for (struct action *action = trigger->actions; action < end; action++) {
		bool due = action_is_due(action, trigger->nr_taken);
		bool beside_next = action->kind == ACTION_SNAPSHOT && !action->after_ns &&
				   action + 1 < end && action[1].kind == ACTION_SNAPSHOT;

		action->nr_seen = MAX(action->nr_seen, trigger->nr_taken);
		if (due)
			action_run(trigger, action, beside_next);
		CONTROL_AWAIT(beside_next || !trigger->nr_shots);
	}
}

static void trigger_run(void *arg)
{
	struct trigger *trigger = arg;

	for (;;) {
		uint32_t rung = doorbell_read(trigger);

		trigger->acting = true;
		control_notify();
		actions_run(trigger);
		trigger->acting = false;
		if (trigger->ending)
			break;
		MAY_WAIT;
		weft_futex(&trigger->condition.doorbell, FUTEX_WAIT, rung, 3600 * NS_PER_S);
	}
	trigger->has_worker = false;
	control_notify();
}

/* Waits until @holds is true of no trigger, but for at most @timeout_ns. */
static void triggers_await_none(bool (*holds)(const struct trigger *trigger), uint64_t timeout_ns)
{
	uint64_t deadline_ns = weft_now_ns() + timeout_ns, now_ns;

	while ((now_ns = weft_now_ns()) < deadline_ns) {
		const struct trigger *trigger;
		bool any = false;

		cds_list_for_each_entry(trigger, &triggers, link)
			any |= holds(trigger);
		if (!any)
			return;
		control_await(deadline_ns - now_ns);
	}
}

static bool is_about_to_act(const struct trigger *trigger)
{
	return trigger->has_worker && !trigger->acting &&
	       READ_ONCE(trigger->condition.nr_fired) != trigger->nr_taken;
}

void triggers_let_begin(void)
{
	triggers_await_none(is_about_to_act, BEGIN_WAIT_NS);
}

static bool has_worker(const struct trigger *trigger)
{
	return trigger->has_worker;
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
	triggers_await_none(has_worker, END_WAIT_NS);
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
