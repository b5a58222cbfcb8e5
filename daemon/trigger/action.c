// SPDX-License-Identifier: MIT
#include "daemon/trigger/action.h"

#include <sys/param.h>

/* Returns how many of the first @nr_fired firings the rate policy chooses. */
static uint64_t due_count(const struct action *action, uint64_t nr_fired)
{
	return action->repeats ? nr_fired / action->count : nr_fired >= action->count;
}

bool action_is_due(const struct action *action, uint64_t nr_fired)
{
	return due_count(action, nr_fired) > due_count(action, action->nr_seen);
}

uint64_t action_wait_ns(const struct action *action)
{
	uint64_t allowed_ns = weft_now_ns() + (action->burst - 1) * action->interval_ns;

	return action->ending || action->rested_ns <= allowed_ns ? 0 :
								   action->rested_ns - allowed_ns;
}

void action_begin(struct action *action)
{
	uint64_t now_ns = weft_now_ns();

	/* A run that could not wait does not put off the next by more than an interval. */
	action->rested_ns = MIN(MAX(action->rested_ns, now_ns) + action->interval_ns,
				now_ns + action->burst * action->interval_ns);
	action->nr_runs++;
	action->is_owed = false;
	action->is_running = action->is_pending = true;
}

void action_end(struct action *action, const struct error *failure)
{
	if (failure)
		*action->failure = *failure;
	action->nr_failed += failure != NULL;
	action->is_running = action->is_pending = false;
}

void action_fail(struct action *action, const struct error *failure)
{
	action->nr_runs++;
	action->is_owed = false;
	action_end(action, failure);
}

json_t *action_status(const struct action *action)
{
	const struct kept *kept = &action->kept;
	json_t *status = json_pack("{sI sI sI sb}", "runs",
				   (json_int_t)(action->nr_runs - action->is_pending), "failed",
				   (json_int_t)action->nr_failed, "skipped",
				   (json_int_t)(due_count(action, action->nr_seen) -
						action->nr_runs - action->is_owed),
				   "waiting", action->is_owed && action_wait_ns(action));

	if (action->kind >= ACTION_ROTATE)
		json_object_update_new(status, json_pack("{sI sI}", "interval_ns",
							 (json_int_t)action->interval_ns, "burst",
							 (json_int_t)action->burst));
	if (action->kind == ACTION_SNAPSHOT)
		json_object_update_new(status, json_pack("{sI sI sI sI}", "keep_bytes",
							 (json_int_t)kept->most_bytes, "keep_count",
							 (json_int_t)kept->most_count, "kept_bytes",
							 (json_int_t)kept_bytes(kept), "removed",
							 (json_int_t)kept->nr_removed));
	return status;
}

json_t *action_save(const struct action *action, uint64_t nr_fired)
{
	/* The next daemon finishes a rotation, but removes a snapshot that is not whole. */
	bool would_fail = action->is_running && action->kind == ACTION_SNAPSHOT;

	return json_pack("{sI sI sI sb sI sI so}", "behind",
			 (json_int_t)(nr_fired - action->nr_seen), "runs",
			 (json_int_t)action->nr_runs, "failed",
			 (json_int_t)action->nr_failed + would_fail, "owed", action->is_owed,
			 "rested_ns", (json_int_t)action->rested_ns, "removed",
			 (json_int_t)action->kept.nr_removed, "kept", json_copy(action->kept.list));
}

void action_restore(struct action *action, const json_t *saved, uint64_t nr_fired)
{
	action->nr_seen = nr_fired - json_count(saved, "behind");
	action->nr_runs = json_count(saved, "runs");
	action->nr_failed = json_count(saved, "failed");
	action->is_owed = json_flag(saved, "owed");
	action->rested_ns = json_count(saved, "rested_ns");
	action->kept.nr_removed = json_count(saved, "removed");
	json_array_extend(action->kept.list, json_object_get(saved, "kept"));
}

void action_free(struct action *action)
{
	free(action->session);
	snapshot_output_free(&action->output);
	json_decref(action->kept.list);
}
