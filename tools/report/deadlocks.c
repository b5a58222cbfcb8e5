// SPDX-License-Identifier: MIT
/* Finds the cycles among waits for locks that never ended. */
#include "tools/report/lock-state.h"

/* A thread that takes a recursive lock again may be caught between its two events. */
#define LEAST_SELF_WAIT_NS 1000000

struct stuck {
	struct task *task;
	int64_t begin_ns, end_ns;
	const char *lock_name;
	bool is_condition;
	GArray *blockers; /* of struct blocker */

	/* The search's state. */
	bool is_seen, is_on_path, is_listed;
	guint next_blocker;
};

struct blocker {
	const struct task *task;
	const char *site;
};

/* Readers do not keep a reader out. */
static void blockers_find(struct analysis *analysis, GArray *blockers, const struct lock_wait *wait)
{
	const struct lock *lock = wait->lock;

	for (unsigned int i = 0; i < lock->nr_holders && !(wait->shared && lock->shared); i++) {
		struct blocker holder = { lock->holders[i].task,
					  lock_site_name(analysis, lock->holders[i]) };

		g_array_append_val(blockers, holder);
	}
}

void deadlocks_note(struct analysis *analysis, struct task *task, const struct lock_wait *wait,
		    int64_t end_ns)
{
	struct stuck *stuck;

	/* A cycle through such a wait ends by itself. */
	if (wait->is_timed)
		return;
	stuck = g_new0(struct stuck, 1);
	stuck->task = task;
	stuck->begin_ns = wait->begin_ns;
	stuck->end_ns = end_ns;
	stuck->lock_name = lock_name(analysis, wait->lock);
	stuck->is_condition = task->in_condition;
	stuck->blockers = g_array_new(false, false, sizeof(struct blocker));
	blockers_find(analysis, stuck->blockers, wait);
	task->stuck = stuck;
}

static const struct blocker *blocker_of(const struct stuck *stuck)
{
	return &g_array_index(stuck->blockers, struct blocker, stuck->next_blocker - 1);
}

static json_t *member_describe(const struct stuck *stuck)
{
	const struct blocker *blocker = blocker_of(stuck);

	return json_pack("{so so so so? so*}", "thread", thread_describe(&stuck->task->base.thread),
			 "lock", wire_text(stuck->lock_name), "holder",
			 thread_describe(&blocker->task->base.thread), "taken_at",
			 blocker->site ? wire_text(blocker->site) : NULL, "in_condition",
			 stuck->is_condition ? json_true() : NULL);
}

/* The cycle is the end of @path, from @first on. */
static void cycle_describe(struct analysis *analysis, const GPtrArray *path,
			   const struct stuck *first, json_t *rows)
{
	int64_t begin_ns = INT64_MIN, end_ns = INT64_MAX, death_ns = INT64_MAX;
	AUTO_JSON *cycle = json_array();
	bool is_chosen = false;

	for (guint i = path->len; i--;) {
		const struct stuck *stuck = path->pdata[i];

		begin_ns = MAX(begin_ns, stuck->begin_ns);
		end_ns = MIN(end_ns, stuck->end_ns);
		if (stuck->task->base.thread.is_dead)
			death_ns = MIN(death_ns, stuck->end_ns);
		is_chosen |= task_is_chosen(analysis, stuck->task);
		json_array_insert_new(cycle, 0, member_describe(stuck));
		if (stuck == first)
			break;
	}
	if (!is_chosen || death_ns < begin_ns ||
	    (json_array_size(cycle) == 1 && end_ns - begin_ns < LEAST_SELF_WAIT_NS))
		return;
	for (size_t i = path->len - json_array_size(cycle); i < path->len; i++)
		((struct stuck *)path->pdata[i])->is_listed = true;
	json_array_append_new(
		rows,
		json_pack("{sI sI sO}", "at_ns",
			  (json_int_t)(begin_ns - events_origin_ns(&analysis->events)),
			  "duration_ns", (json_int_t)MAX(end_ns - begin_ns, 0), "cycle", cycle));
}

static void cycles_search(struct analysis *analysis, struct stuck *start, json_t *rows)
{
	g_autoptr(GPtrArray) path = g_ptr_array_new();

	start->is_seen = start->is_on_path = true;
	g_ptr_array_add(path, start);
	while (path->len) {
		struct stuck *stuck = path->pdata[path->len - 1], *next;

		if (stuck->next_blocker == stuck->blockers->len) {
			stuck->is_on_path = false;
			g_ptr_array_remove_index(path, path->len - 1);
			continue;
		}
		stuck->next_blocker++;
		next = blocker_of(stuck)->task->stuck;
		if (next && next->is_on_path) {
			/* Readers who all wait to write form more cycles than anyone could read. */
			if (!stuck->is_listed && !next->is_listed)
				cycle_describe(analysis, path, next, rows);
		} else if (next && !next->is_seen) {
			next->is_seen = next->is_on_path = true;
			g_ptr_array_add(path, next);
		}
	}
}

void deadlocks_report(struct analysis *analysis)
{
	const GPtrArray *all = analysis->threads.all;
	json_t *rows = json_array();

	for (guint i = 0; i < all->len; i++) {
		struct stuck *stuck = task_of(all->pdata[i])->stuck;

		if (stuck && !stuck->is_seen)
			cycles_search(analysis, stuck, rows);
	}
	report_add_rows(analysis, "deadlocks", rows, "duration_ns");
}
