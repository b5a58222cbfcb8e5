// SPDX-License-Identifier: MIT
/* Who holds each lock and who waits for it, from the events of the pthread helper. */
#include <string.h>

#include "tools/report/lock-state.h"

#define IDLE_LOCKS_KEPT 16384

static gboolean lock_is_idle(void *key, void *value, void *unused)
{
	const struct lock *lock = key;

	return !lock->nr_holders && !lock->waiters.length && !lock->waits.count;
}

static struct lock *lock_get(struct analysis *analysis, const struct event *event)
{
	struct object object = { event_process(event), (uint64_t)event_integer(event, 0) };
	struct lock *lock = g_hash_table_lookup(analysis->locks, &object);

	if (lock)
		return lock;
	/* A program may have a lock in each of millions of objects. */
	if (g_hash_table_size(analysis->locks) > analysis->locks_room) {
		g_hash_table_foreach_remove(analysis->locks, lock_is_idle, NULL);
		analysis->locks_room = 2 * g_hash_table_size(analysis->locks) + IDLE_LOCKS_KEPT;
	}
	lock = g_new0(struct lock, 1);
	lock->object = object;
	g_hash_table_add(analysis->locks, lock);
	return lock;
}

/* Closes the part of a wait that falls to the holder who is blamed now. */
static void stretch_end(struct analysis *analysis, struct task *task, int64_t now_ns)
{
	struct lock_wait *wait = &task->wait;

	task_advance(analysis, task, now_ns);
	if (now_ns - wait->stretch_begin_ns >= wait->longest_stretch_ns) {
		wait->longest_stretch_ns = now_ns - wait->stretch_begin_ns;
		wait->longest_holder = wait->lock->blamed;
	}
	wait->stretch_begin_ns = now_ns;
}

static void blame_pass(struct analysis *analysis, struct lock *lock, int64_t now_ns)
{
	for (const GList *waiter = lock->waiters.head; waiter; waiter = waiter->next) {
		struct task *task = waiter->data;

		stretch_end(analysis, task, now_ns);
		task->wait.contended |= !(task->wait.shared && lock->shared);
	}
	lock->blamed = lock->holders[0];
}

static void wait_end(struct analysis *analysis, struct task *task, int64_t now_ns, bool counts)
{
	struct lock_wait *wait = &task->wait;
	struct lock *lock = wait->lock;

	if (!lock)
		return;
	stretch_end(analysis, task, now_ns);
	if (counts && wait->contended) {
		if (now_ns - wait->begin_ns >= lock->waits.most_ns) {
			lock->worst_holder = wait->longest_holder;
			lock->worst_waiter = task;
		}
		histogram_add(&lock->waits, now_ns - wait->begin_ns);
		/* Name the lock now, because its library may be unloaded before the trace ends. */
		lock_name(analysis, lock);
	}
	g_queue_unlink(&lock->waiters, &wait->link);
	wait->lock = NULL;
}

static void wait_begin(struct analysis *analysis, struct lock *lock, struct task *task, bool shared,
		       int64_t now_ns)
{
	wait_end(analysis, task, now_ns, false);
	task_advance(analysis, task, now_ns);
	task->wait = (struct lock_wait){
		.lock = lock,
		.shared = shared,
		.contended = lock->nr_holders && lock->holders[0].task != task &&
			     !(shared && lock->shared),
		.begin_ns = now_ns,
		.stretch_begin_ns = now_ns,
		.link.data = task,
	};
	g_queue_push_tail_link(&lock->waiters, &task->wait.link);
}

static void lock_acquire(struct analysis *analysis, struct lock *lock, const struct event *event,
			 struct task *task, bool shared)
{
	uint64_t site = (uint64_t)event_context_integer(event, CONTEXT_IP, 0);

	analysis->lacked_lock_site |= !site;
	/* LTTng's helper reports an unlock after it is done, and so perhaps after this event. */
	if (!(shared && lock->shared) && lock->holders[0].task != task)
		lock->nr_holders = 0;
	lock->shared = shared;
	if (lock->nr_holders < MAX_HOLDERS)
		lock->holders[lock->nr_holders++] = (struct holder){ task, site };
	blame_pass(analysis, lock, event->time_ns);
}

static void lock_release(struct analysis *analysis, struct lock *lock, struct task *task,
			 int64_t now_ns)
{
	unsigned int at = lock->nr_holders;

	while (at && lock->holders[at - 1].task != task)
		at--;
	if (at) {
		memmove(&lock->holders[at - 1], &lock->holders[at],
			(lock->nr_holders-- - at) * sizeof(*lock->holders));
		if (lock->nr_holders)
			blame_pass(analysis, lock, now_ns);
	} else if (!lock->blamed.task) {
		/* The lock was taken before the trace began. */
		lock->blamed.task = task;
		for (const GList *waiter = lock->waiters.head; waiter; waiter = waiter->next)
			((struct task *)waiter->data)->wait.contended = true;
	}
}

void locks_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	struct lock *lock = lock_get(analysis, event);
	bool shared = !strcmp(event->type->subject, "rd");
	int64_t status = event_integer(event, 1);
	enum meaning meaning = event->type->meaning;

	if (meaning == MEANING_CONDITION_WAIT || meaning == MEANING_CONDITION_WOKEN) {
		task_advance(analysis, task, event->time_ns);
		task->in_condition = meaning == MEANING_CONDITION_WAIT;
	}
	if (meaning == MEANING_LOCK_REQUEST) {
		wait_begin(analysis, lock, task, shared, event->time_ns);
	} else if (meaning == MEANING_LOCK_RESULT || meaning == MEANING_CONDITION_WOKEN) {
		wait_end(analysis, task, event->time_ns, task->wait.lock == lock);
		if (!status || status == EOWNERDEAD)
			lock_acquire(analysis, lock, event, task, shared);
	} else if (!status) {
		lock_release(analysis, lock, task, event->time_ns);
	}
}

static json_t *lock_describe(struct analysis *analysis, struct lock *lock)
{
	const char *site = lock_site_name(analysis, lock, lock->worst_holder);

	return histogram_describe(
		&lock->waits,
		json_pack("{so sI so so so?}", "name", wire_text(lock_name(analysis, lock)), "pid",
			  (json_int_t)(uint32_t)lock->object.process, "max_waiter",
			  thread_describe((const struct thread *)lock->worst_waiter), "max_holder",
			  thread_describe((const struct thread *)lock->worst_holder.task),
			  "max_taken_at", site ? wire_text(site) : NULL));
}

void locks_report(struct analysis *analysis)
{
	const GPtrArray *all = analysis->threads.all;
	json_t *rows = json_array();
	GHashTableIter locks;
	void *lock;

	/* Count the waits that were still going on at the end of the trace. */
	for (guint i = 0; i < all->len; i++)
		wait_end(analysis, all->pdata[i], analysis->events.last_ns, true);
	g_hash_table_iter_init(&locks, analysis->locks);
	while (g_hash_table_iter_next(&locks, &lock, NULL)) {
		if (((struct lock *)lock)->waits.count)
			json_array_append_new(rows, lock_describe(analysis, lock));
	}
	report_add_rows(analysis, "locks", rows, "total_ns");
}
