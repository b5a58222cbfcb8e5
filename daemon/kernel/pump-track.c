// SPDX-License-Identifier: MIT
/* Changes the tracked processes, while the kernel records and threads come and go. */
#include <signal.h>

#include "daemon/kernel/pump-lists.h"

#define MAX_TRIES 8

struct change {
	struct pump *pump;
	const struct tracker *pids;
	struct tracker added;
	bool recording;
	bool skipped_are_stale;
	uint64_t begin_ns;
};

static bool thread_exists(pid_t tid)
{
	return !kill(tid, 0) || errno != ESRCH;
}

static void leavers_mark(struct change *change)
{
	const struct tracker *pids = change->pids;
	struct pump *pump = change->pump;

	for_each_pump_task(task, pump) {
		pid_t root;

		if (task->standing != STANDING_TRACKED || !task->is_followed)
			continue;
		/* An orphan has no tracked ancestor, and goes with the one that it had. */
		root = kernel_task_nearest(task->is.ids.tid, &pump->pids, pids);
		task->root = root ? root : task->root;
		if (pids->count && (!task->root || tracker_has(pids, (uint32_t)task->root)))
			continue;
		task->standing = STANDING_UNTRACKED;
		change->skipped_are_stale = true;
	}
}

/* Lists the threads of the added processes that the kernel's lists lack. */
static void added_find(struct change *change, struct tids *missing)
{
	struct pump *pump = change->pump;
	AUTO_TIDS threads = { 0 };
	AUTO_TIDS listed = { 0 };

	for (size_t i = 0; i < change->added.count; i++)
		kernel_threads_for_each((pid_t)change->added.values[i], tids_add, &threads);
	listed = list_read(pump, LANE_CHANNEL, TRACKED_LIST);
	for (size_t i = 0; i < threads.count; i++) {
		struct pump_task *task = pump_task_find(pump, threads.values[i]);
		bool is_listed = tids_have(&listed, threads.values[i]);

		if (!task || !task->is_followed || !is_listed)
			task = pump_task_load(pump, threads.values[i]);
		if (!task)
			continue;
		change->skipped_are_stale |= task->standing == STANDING_UNTRACKED;
		task->standing = STANDING_TRACKED;
		task->root = task->is.ids.pid;
		if (!is_listed)
			tids_add(threads.values[i], missing);
	}
}

/* Returns a bit for each lane whose list lacks the task, and that has not shown its exit. */
static unsigned int lanes_lacking(const struct change *change, const struct pump_task *task,
				  const struct tids *lists)
{
	unsigned int lanes = 0;

	if (!task || task->standing != STANDING_TRACKED ||
	    (task->exits && !(task->is_newborn && change->recording)))
		return 0;
	for (enum lane lane = 0; lane < NR_TRACKING_LANES; lane++)
		lanes |= (unsigned int)!tids_have(&lists[lane], task->is.ids.tid) << lane;
	return lanes & ~(unsigned int)task->exits;
}

/*
 * The kernel adds to a list by replacing it with a copy, and forgets a thread that is made while
 * it copies. Lists those that still exist, and returns a bit for each lane that forgot any.
 */
static unsigned int forgotten_find(struct change *change, struct tids *missing)
{
	struct pump *pump = change->pump;
	AUTO_TIDS suspects = { 0 };
	struct tids lists[NR_TRACKING_LANES];
	unsigned int found = 0;

	lists[LANE_CHANNEL] = list_read(pump, LANE_CHANNEL, TRACKED_LIST);
	lists[LANE_HELPERS] = list_read(pump, LANE_HELPERS, TRACKED_LIST);
	for_each_pump_task(task, pump) {
		if (lanes_lacking(change, task, lists))
			tids_add(task->is.ids.tid, &suspects);
	}
	/* A thread leaves the lists after its exit, which the pump may have yet to read. */
	pump_round(pump, false);
	for (size_t i = 0; i < suspects.count; i++) {
		struct pump_task *task = pump_task_find(pump, suspects.values[i]);
		unsigned int lanes = lanes_lacking(change, task, lists);

		if (!lanes)
			continue;
		found |= lanes;
		if (thread_exists(suspects.values[i]))
			tids_add(suspects.values[i], missing);
		else
			task->standing = STANDING_UNKNOWN;
	}
	/* The pump knows nothing of the threads that a forgotten one has made. */
	for (size_t i = 0; found && i < lists[LANE_CHANNEL].count; i++) {
		pid_t tid = lists[LANE_CHANNEL].values[i];

		if (!tids_have(&lists[LANE_HELPERS], tid) && thread_exists(tid))
			tids_add(tid, missing);
	}
	for (enum lane lane = 0; lane < NR_TRACKING_LANES; lane++)
		tids_free(&lists[lane]);
	return found;
}

/* Threads come and go meanwhile, so this goes on until the lists lack nothing. */
static int lists_complete(struct change *change, bool *any_listed)
{
	struct pump *pump = change->pump;
	bool had_lists = pump->progress->has_lists;
	unsigned int lanes = 0; /* that have missed a thread */
	int err = 0;

	for (int tries = 0; !err && tries < MAX_TRIES; tries++) {
		AUTO_TIDS missing = { 0 };

		pthread_mutex_lock(&pump->lock);
		pump_round(pump, false);
		pump->lists_are_changing = true;
		if (had_lists && tries)
			lanes |= forgotten_find(change, &missing);
		added_find(change, &missing);
		pthread_mutex_unlock(&pump->lock);
		if (!missing.count)
			break;
		/* Such a thread was recorded with all others until the lists were made. */
		if (tries && !pump->pids.narrowed)
			lanes |= 1U << LANE_CHANNEL;
		for (enum lane lane = 0; !err && lane < NR_TRACKING_LANES; lane++)
			err = list_append(pump, lane, TRACKED_LIST, &missing);
		*any_listed |= !err;
	}
	/* Of the channel's events, only the hits of uprobes depend on the helpers' lane. */
	if (change->recording && (pump->progress->has_uprobes ? lanes : lanes & 1U << LANE_CHANNEL))
		pump_gap(pump, GAP_THREAD_MISSED, change->begin_ns, "a new thread in ");

	pthread_mutex_lock(&pump->lock);
	if (lanes && had_lists)
		pump_tasks_reload(pump);
	pump->lists_are_changing = false;
	for_each_pump_task(task, pump)
		task->is_newborn = false;
	pthread_mutex_unlock(&pump->lock);
	return err;
}

/* Keeps the threads that exist. Returns whether all of them do. */
static bool tids_prune(struct tids *tids)
{
	size_t before = tids->count;

	tids->count = 0;
	for (size_t i = 0; i < before; i++) {
		if (thread_exists(tids->values[i]))
			tids->values[tids->count++] = tids->values[i];
	}
	return tids->count == before;
}

/*
 * A thread that ends just before it is listed stays on the list, and would hide the next thread
 * with its id. One that is missing from the list only costs time, as on a kernel before 5.7.
 */
static void skipped_renew(struct pump *pump)
{
	AUTO_TIDS untracked = { 0 };

	list_clear(pump, LANE_CHANNEL, SKIPPED_LIST);
	pthread_mutex_lock(&pump->lock);
	pump_round(pump, false);
	for_each_pump_task(task, pump) {
		if (task->standing == STANDING_UNTRACKED && task->is_followed)
			tids_add(task->is.ids.tid, &untracked);
	}
	pthread_mutex_unlock(&pump->lock);
	tids_prune(&untracked);
	while (!list_append(pump, LANE_CHANNEL, SKIPPED_LIST, &untracked) &&
	       !tids_prune(&untracked))
		list_clear(pump, LANE_CHANNEL, SKIPPED_LIST);
}

static void pids_set(struct pump *pump, const struct tracker *pids)
{
	tracker_reset(&pump->pids, true);
	tracker_copy(&pump->pids, pids);
}

static void lists_remove(struct pump *pump, const struct tracker *pids)
{
	pthread_mutex_lock(&pump->lock);
	pump_round(pump, false);
	pids_set(pump, pids);
	pump->progress->has_lists = false;
	for_each_pump_task(task, pump)
		task->standing = STANDING_UNKNOWN;
	pthread_mutex_unlock(&pump->lock);
	list_clear(pump, LANE_HELPERS, TRACKED_LIST);
	list_clear(pump, LANE_CHANNEL, TRACKED_LIST);
	list_clear(pump, LANE_CHANNEL, SKIPPED_LIST);
	pthread_mutex_lock(&pump->lock);
	pump_tasks_reload(pump);
	pthread_mutex_unlock(&pump->lock);
}

static int lists_change(struct pump *pump, const struct tracker *pids, bool recording)
{
	struct change change = { pump, pids, .recording = recording, .begin_ns = clock_now_ns() };
	bool had_lists = pump->progress->has_lists, any_listed = had_lists;
	int err;

	for (size_t i = 0; i < pids->count; i++) {
		if ((pid_t)pids->values[i] > 0 &&
		    !(had_lists && tracker_has(&pump->pids, pids->values[i])))
			tracker_add(&change.added, pids->values[i], &(struct error){ 0 });
	}
	err = lists_complete(&change, &any_listed);
	tracker_reset(&change.added, true);
	if (err)
		return err;

	pthread_mutex_lock(&pump->lock);
	pump_round(pump, false);
	if (had_lists)
		leavers_mark(&change);
	pids_set(pump, pids);
	pump->progress->has_lists = any_listed;
	if (!had_lists)
		pump_tasks_reload(pump);
	pthread_mutex_unlock(&pump->lock);
	if (change.skipped_are_stale)
		skipped_renew(pump);
	return 0;
}

int pump_track(struct pump *pump, const struct tracker *pids, bool recording)
{
	struct pump_progress *progress = pump->progress;
	int err = pids->narrowed ? lists_change(pump, pids, recording) : 0;

	if (err)
		return err;
	if (!pids->narrowed)
		lists_remove(pump, pids);
	/* A daemon that is killed before this leaves the next one to make the change again. */
	for (size_t i = 0; i < pids->count; i++)
		progress->pids[i] = pids->values[i];
	progress->nr_pids = (uint32_t)pids->count;
	progress->narrowed = pids->narrowed;
	progress->alone = pids->alone;
	return 0;
}
