// SPDX-License-Identifier: MIT
#include "daemon/trigger/shot.h"

#include <sys/param.h>

#include "daemon/base/worker.h"
#include "daemon/session/snapshot.h"

/* A snapshot goes on to the end of the span that set it off, if that comes within this time. */
#define SPAN_WAIT_NS NS_PER_S
#define EXTEND_PERIOD_NS (NS_PER_MS / 2)

/* In a storm of firings, a shot rests this many times as long as it copies. */
#define REST_FACTOR 3
#define LONGEST_REST_NS (100 * NS_PER_MS)

struct shot {
	struct action *action;
	struct session *session;
	struct snapshot *snapshot; /* NULL if its folder could not be made */
	struct rights rights; /* that it is written with */
	uint64_t began_ns; /* when it took in its latest firing */
	uint64_t until_ns; /* it grows until then, or for longer while a span is awaited */
	uint64_t rest_ns;
	bool may_wait; /* it has a worker of its own */
	bool is_waiting; /* it has all that its firings ask for, and only the rate holds it back */
	bool is_listed; /* among the action's kept snapshots */
};

static void pause_for(uint64_t ns)
{
	MAY_WAIT;

	usleep((useconds_t)(ns / NS_PER_US));
}

static bool may_grow(const struct shot *shot)
{
	return !shot->action->ending && shot->session->phase < SESSION_ENDING;
}

/* Returns how long the shot has yet to stay in memory, or 0. */
static uint64_t shot_wait_ns(const struct shot *shot)
{
	return shot->may_wait && may_grow(shot) ? action_wait_ns(shot->action) : 0;
}

static bool span_is_awaited(const struct shot *shot)
{
	return READ_ONCE(shot->action->condition->awaited) &&
	       clock_now_ns() < shot->began_ns + SPAN_WAIT_NS;
}

/*
 * Keeps up with the rings until the span that set the snapshot off has ended. Nothing is written
 * meanwhile, since the end could be overwritten while we wait for the disk. Returns false if the
 * snapshot is full before that.
 */
static bool span_await(struct shot *shot)
{
	bool awaited = shot->action->condition->end;

	shot->began_ns = clock_now_ns();
	shot->until_ns = shot->began_ns + shot->action->after_ns;
	/* The last copy begins after the end was seen, and so has it. */
	while (awaited) {
		awaited = may_grow(shot) && span_is_awaited(shot);
		shot->until_ns = clock_now_ns() + shot->action->after_ns;
		if (!snapshot_hold(shot->snapshot))
			return !awaited;
		if (awaited)
			pause_for(EXTEND_PERIOD_NS);
	}
	return true;
}

/* Takes the action's time after the firing into memory. Returns false if that does not fit. */
static bool after_hold(struct shot *shot)
{
	bool is_over = !shot->action->after_ns;

	while (!is_over && shot_wait_ns(shot)) {
		pause_for(EXTEND_PERIOD_NS);
		is_over = clock_now_ns() >= shot->until_ns;
		if (!snapshot_hold(shot->snapshot))
			return false;
	}
	return true;
}

/*
 * Returns whether the shot should wait in memory. One that is full goes to disk early, so that it
 * can grow further, unless it has its whole size, or a newer firing is about to replace it.
 */
static bool shot_fill(struct shot *shot)
{
	const struct action *action = shot->action;
	bool fits = span_await(shot) && after_hold(shot);

	return shot_wait_ns(shot) &&
	       (fits || snapshot_is_limited(shot->snapshot) ||
		action_is_due(action, READ_ONCE(action->condition->nr_fired)));
}

/* Returns true if another firing has come, and false once the shot is to be written. */
static bool shot_wait(struct shot *shot)
{
	uint64_t wait_ns;

	shot->is_waiting = true;
	control_notify();
	pause_for(shot->rest_ns);
	while (shot->is_waiting && (wait_ns = shot_wait_ns(shot)))
		control_await(wait_ns);
	return !shot->is_waiting;
}

static void shot_update(struct shot *shot)
{
	uint64_t began_ns = weft_now_ns();

	snapshot_update(shot->snapshot);
	shot->rest_ns = MIN(REST_FACTOR * (weft_now_ns() - began_ns), LONGEST_REST_NS);
}

/* Adds to a snapshot until the span has ended, and the action's time after that is over. */
static void shot_grow(struct shot *shot)
{
	while (may_grow(shot)) {
		uint64_t now_ns = clock_now_ns();

		if (span_is_awaited(shot))
			shot->until_ns = now_ns + shot->action->after_ns + 1;
		if (now_ns >= shot->until_ns || !snapshot_extend(shot->snapshot))
			return;
		shot->action->is_pending = false;
		pause_for(EXTEND_PERIOD_NS);
	}
}

/* Returns how many firings are over. A snapshot that is extended now has all of their events. */
static uint64_t firings_over(const struct condition *condition)
{
	/* Pairs with fire(), so @awaited is at least as new as the count. */
	uint64_t nr_fired = load_acquire(&condition->nr_fired);
	uint64_t awaited = READ_ONCE(condition->awaited);

	return awaited ? MIN(awaited - 1, nr_fired) : nr_fired;
}

/* One that has waited does not grow, since the rings may have been overwritten meanwhile. */
static int shot_write(struct shot *shot, struct error *error)
{
	struct action *action = shot->action;
	AUTO_JSON *result = NULL;
	uint64_t nr_over = 0;

	if (snapshot_write(shot->snapshot, error)) {
		shot->snapshot = NULL;
		return -1;
	}
	shot_list(action, action->kept.list);
	shot->is_listed = true;
	if (!shot->is_waiting) {
		shot_grow(shot);
		nr_over = firings_over(action->condition);
		nr_over = snapshot_extend(shot->snapshot) ? nr_over : 0;
	}
	result = snapshot_end(shot->snapshot, error);
	/* It has the firings since it began, unless it lost events or was cut short. */
	if (result && !json_count(result, "lost"))
		action->nr_seen = MAX(action->nr_seen, nr_over);
	return result ? 0 : -1;
}

static void shot_run(void *arg)
{
	AUTO_FREE struct shot *shot = arg;
	struct action *action = shot->action;
	struct error error;
	int result;

	snapshot_copy(shot->snapshot);
	while (shot_fill(shot) && shot_wait(shot))
		shot_update(shot);

	shot->may_wait = false;
	action_begin(action);
	result = shot_write(shot, &error);
	session_put(shot->session);
	action_end(action, result ? &error : NULL);
	sessions_save();
	kept_prune(&action->kept, &shot->rights, action->failure);
	action->shot = NULL;
	sessions_save();
	control_notify();
}

bool shot_join(struct action *action)
{
	CONTROL_AWAIT(!action->shot || action->shot->may_wait);
	if (!action->shot)
		return false;
	action->shot->is_waiting = false;
	control_notify();
	return true;
}

void shot_start(struct action *action, struct session *session, bool beside_next)
{
	struct shot *shot = NEW(struct shot);
	struct error error;

	shot->action = action;
	shot->session = session_get(session);
	shot->rights = action->output.path ? *action->owner : session->output.rights;
	shot->snapshot = snapshot_create(session, &action->output, action->owner, &error);
	if (!shot->snapshot) {
		action_fail(action, &error);
		session_put(session);
		free(shot);
		return;
	}
	action->shot = shot;
	shot->may_wait = (beside_next || action_wait_ns(action)) && !worker_start(shot_run, shot);
	if (!shot->may_wait)
		shot_run(shot);
}

bool shot_is_awaited(const struct action *action)
{
	return action->shot && !action->shot->is_waiting;
}

void shot_list(const struct action *action, json_t *list)
{
	const struct shot *shot = action->shot;
	const char *path;

	if (!shot || shot->is_listed || !shot->snapshot)
		return;
	path = snapshot_path(shot->snapshot);
	if (path)
		kept_list_add(list, path, shot->rights.uid);
}
