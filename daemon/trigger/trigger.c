// SPDX-License-Identifier: MIT
#include "daemon/trigger/trigger.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/worker.h"
#include "daemon/session/lifecycle.h"
#include "daemon/session/rotation.h"
#include "daemon/trigger/shot.h"

/* A worker that was woken runs well within this time, but a trigger may fire without pause. */
#define BEGIN_WAIT_NS (100 * NS_PER_MS)

/* A daemon that is ending gives the actions this long, before it ends their sessions. */
#define END_WAIT_NS (2 * NS_PER_S)

#define SAVE_PERIOD_NS (250 * NS_PER_MS)
#define IDLE_NS (3600 * NS_PER_S)

CDS_LIST_HEAD(triggers);

static bool all_are_ending;

static uint32_t doorbell_read(const struct trigger *trigger)
{
	/* Pairs with the release in condition_ring(), or we could sleep through a firing. */
	return load_acquire(&trigger->condition.doorbell);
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

static void action_run(struct action *action, bool beside_next)
{
	struct session *session;
	struct error error;

	if (action->kind == ACTION_SNAPSHOT ? shot_join(action) : action_wait_ns(action))
		return;
	/* While we wait for its turn, the session may be destroyed, or replaced by a load. */
	do
		session = session_find_for(action->session, action->owner);
	while (session && action->kind != ACTION_SNAPSHOT && !session_take_turn(session));

	if (!session) {
		fail(&error, "there was no session \"%s\".", action->session);
		action_fail(action, &error);
	} else if (action->kind == ACTION_SNAPSHOT) {
		shot_start(action, session, beside_next);
	} else {
		action_begin(action);
		action_end(action, session_change(session, action->kind, &error) ? &error : NULL);
		sessions_save();
		session_end_turn(session);
	}
}

static bool any_action(const struct trigger *trigger, bool (*holds)(const struct action *action))
{
	for (unsigned int i = 0; i < trigger->nr_actions; i++) {
		if (holds(&trigger->actions[i]))
			return true;
	}
	return false;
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
		action->is_owed |= due;
		if (due || (action->is_owed && !action->shot))
			action_run(action, beside_next);
		CONTROL_AWAIT(beside_next || !any_action(trigger, shot_is_awaited));
	}
}

/* Saves the counts for the next daemon, unless that was just done. Returns when to look again. */
static uint64_t counts_save(struct trigger *trigger)
{
	uint64_t sum = trigger->nr_taken + READ_ONCE(trigger->condition.nr_unseen) +
		       READ_ONCE(trigger->condition.nr_forgotten);
	uint64_t now_ns = weft_now_ns();

	if (sum == trigger->saved_sum)
		return IDLE_NS;
	if (now_ns < trigger->saved_ns + SAVE_PERIOD_NS)
		return trigger->saved_ns + SAVE_PERIOD_NS - now_ns;
	trigger->saved_sum = sum;
	trigger->saved_ns = now_ns;
	sessions_save();
	return IDLE_NS;
}

static bool has_shot(const struct action *action)
{
	return action->shot;
}

static void trigger_run(void *arg)
{
	struct trigger *trigger = arg;

	for (;;) {
		uint32_t rung = doorbell_read(trigger);
		/* The last round must begin after the end, so that no action still waits for its
		 * rate. */
		bool is_last = trigger->ending;
		uint64_t sleep_ns;

		trigger->acting = true;
		control_notify();
		actions_run(trigger);
		trigger->acting = false;
		if (is_last)
			break;
		sleep_ns = counts_save(trigger);
		for (unsigned int i = 0; i < trigger->nr_actions; i++) {
			const struct action *action = &trigger->actions[i];

			if (action->is_owed && !action->shot)
				sleep_ns = MIN(sleep_ns, action_wait_ns(action) + 1);
		}
		MAY_WAIT;
		weft_futex(&trigger->condition.doorbell, FUTEX_WAIT, rung, sleep_ns);
	}
	CONTROL_AWAIT(!any_action(trigger, has_shot));
	trigger->has_worker = false;
	control_notify();
}

static bool is_unfinished(const struct action *action)
{
	return action->is_owed || action->shot;
}

bool trigger_is_busy(const struct trigger *trigger)
{
	return trigger->acting || READ_ONCE(trigger->condition.nr_fired) != trigger->nr_taken ||
	       any_action(trigger, is_unfinished);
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

static void trigger_end(struct trigger *trigger)
{
	trigger->ending = true;
	for (unsigned int i = 0; i < trigger->nr_actions; i++)
		trigger->actions[i].ending = true;
	condition_ring(&trigger->condition);
	control_notify();
}

int trigger_start(struct trigger *trigger, struct error *error)
{
	int err = worker_start(trigger_run, trigger);

	if (all_are_ending)
		trigger_end(trigger);
	trigger->has_worker = !err;
	return err ? fail(error, "cannot start a thread for the trigger: %s.", strerror(err)) : 0;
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
	for (unsigned int i = 0; i < trigger->nr_actions; i++)
		action_free(&trigger->actions[i]);
	if (trigger->condition.filter)
		filter_free(trigger->condition.filter);
	free(trigger->condition.event);
	free(trigger->condition.end);
	free(trigger->condition.key);
	json_decref(trigger->message);
	json_decref(trigger->lost);
	free(trigger->name);
	free(trigger);
}

void triggers_destroy(void)
{
	while (!cds_list_empty(&triggers))
		trigger_destroy(cds_list_first_entry(&triggers, struct trigger, link));
}
