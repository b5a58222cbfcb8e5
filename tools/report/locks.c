// SPDX-License-Identifier: MIT
/* Who holds each lock and who waits for it, from the events of the pthread helper. */
#include <string.h>

#include "tools/report/lock-state.h"

/* With no holder known, a shorter wait at the end may be a thread between its two events. */
#define LEAST_UNEXPLAINED_NS 1000000

/* Closes the part of a wait that falls to the holder who is blamed now. */
static void stretch_end(struct analysis *analysis, struct task *task, int64_t now_ns)
{
	struct lock_wait *wait = &task->wait;

	task_advance(analysis, task, now_ns);
	if (wait->contended && now_ns - wait->stretch_begin_ns >= wait->longest_stretch_ns) {
		wait->longest_stretch_ns = now_ns - wait->stretch_begin_ns;
		wait->longest_holder = lock_blamed(wait->lock);
	}
	wait->stretch_begin_ns = now_ns;
}

static void stretches_end(struct analysis *analysis, const struct lock *lock, int64_t now_ns)
{
	for (const GList *waiter = lock->waiters.head; waiter; waiter = waiter->next)
		stretch_end(analysis, waiter->data, now_ns);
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

static void wait_drop(struct task *task)
{
	struct lock *lock = task->wait.lock;

	if (!lock)
		return;
	g_queue_unlink(&lock->waiters, &task->wait.link);
	task->wait.lock = NULL;
	if (!lock->nr_holders && !lock->waiters.length)
		lock->blamed = (struct holder){ 0 };
}

/* The names are looked up now, because a library may be unloaded before the trace ends. */
static void worst_note(struct analysis *analysis, struct task *task, int64_t ns)
{
	struct lock *lock = task->wait.lock;

	if (ns < lock->worst_ns)
		return;
	lock->worst_ns = ns;
	lock->worst_waiter = task;
	lock->worst_holder = task->wait.longest_holder.task;
	lock->worst_site = lock_site_name(analysis, task->wait.longest_holder);
	lock_name(analysis, lock);
}

static void wait_end(struct analysis *analysis, struct task *task, int64_t now_ns)
{
	struct lock_wait *wait = &task->wait;

	stretch_end(analysis, task, now_ns);
	if (wait->contended)
		retention_note_wait(analysis, task, wait->longest_holder.task,
				    (struct period){ wait->begin_ns, now_ns });
	if (wait->contended && task_is_chosen(analysis, task)) {
		worst_note(analysis, task, now_ns - wait->begin_ns);
		histogram_add(&wait->lock->waits, now_ns - wait->begin_ns);
	}
}

static void wait_begin(struct analysis *analysis, struct lock *lock, struct task *task, bool shared,
		       int64_t now_ns)
{
	task_advance(analysis, task, now_ns);
	wait_drop(task);
	task->wait = (struct lock_wait){
		.lock = lock,
		.shared = shared,
		.is_timed = task->next_is_timed,
		.contended = lock->nr_holders && lock->holders[0].task != task &&
			     !(shared && lock->shared),
		.begin_ns = now_ns,
		.stretch_begin_ns = now_ns,
		.link.data = task,
	};
	g_queue_push_tail_link(&lock->waiters, &task->wait.link);
	if (task->wait.contended)
		lock_name(analysis, lock);
}

static void lock_acquire(struct analysis *analysis, struct lock *lock, const struct event *event,
			 struct task *task, bool shared)
{
	uint64_t site = (uint64_t)event_context_integer(event, CONTEXT_IP, 0);

	analysis->lacked_lock_site |= !site;
	lock->blamed = lock_blamed(lock);
	/* LTTng's helper reports an unlock after it is done, and so perhaps after this event. */
	if (lock->nr_holders && !(shared && lock->shared) &&
	    (lock->holders[0].task != task || lock->shared || shared))
		lock->nr_holders = 0;
	lock->shared = shared;
	if (lock->nr_holders == lock->room) {
		lock->room = 2 * lock->room + 1;
		lock->holders = g_renew(struct holder, lock->holders, lock->room);
	}
	lock->holders[lock->nr_holders++] =
		(struct holder){ task, task->base.thread.process, site };
	task->nr_held++;
	blame_pass(analysis, lock, event->time_ns);
}

static void lock_release(struct analysis *analysis, struct lock *lock, const struct event *event,
			 struct task *task)
{
	unsigned int at = lock->nr_holders;
	int64_t now_ns = event->time_ns;

	while (at && lock->holders[at - 1].task != task)
		at--;
	/* Any thread may unlock a plain mutex. In LTTng's traces, this may be an earlier holder. */
	if (!at && !lock->shared && event->type->layout->trace->is_wefts)
		at = lock->nr_holders;
	if (at) {
		if (lock->nr_holders == 1 && lock->shared && !lock->has_all_readers)
			stretches_end(analysis, lock, now_ns);
		task->nr_held--;
		memmove(&lock->holders[at - 1], &lock->holders[at],
			(lock->nr_holders-- - at) * sizeof(*lock->holders));
		if (lock->nr_holders)
			blame_pass(analysis, lock, now_ns);
		else if (!lock->waiters.length)
			lock->blamed = (struct holder){ 0 };
	} else if (!lock->nr_holders && lock->waiters.length) {
		/* It took the lock before the trace began, so it has held it through these waits.
		 */
		lock->blamed = (struct holder){ .task = task };
		lock->shared = false;
		for (const GList *waiter = lock->waiters.head; waiter; waiter = waiter->next)
			((struct task *)waiter->data)->wait.contended = true;
		/* Other readers may hold it still, and nothing says who they are. */
		stretches_end(analysis, lock, now_ns);
		lock->blamed = (struct holder){ 0 };
	}
}

static struct lock *event_lock(struct analysis *analysis, const struct event *event,
			       const struct task *task)
{
	struct lock *lock =
		lock_get(analysis, task->base.thread.process, (uint64_t)event_integer(event, 0));

	if (unlikely(machine_was_blind(event->type->machine, false, lock->used_ns))) {
		lock->nr_holders = 0;
		lock->blamed = (struct holder){ 0 };
		lock->has_all_readers = false;
	}
	if (event->type->meaning != MEANING_LOCK_REQUEST &&
	    event->type->meaning != MEANING_LOCK_TIMED)
		lock->inherited.task = NULL;
	lock->used_ns = event->time_ns;
	return lock;
}

void locks_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	bool shared = *event->type->subject == 'r';
	int64_t status = event_integer(event, 1);
	enum meaning meaning = event->type->meaning;
	struct lock *lock;

	/* With no ids, nothing says whose request an event answers. */
	if (task->base.thread.tid < 0 || task->base.thread.process->is_confused ||
	    machine_was_blind(event->type->machine, false, event->time_ns))
		return;
	lock = event_lock(analysis, event, task);
	task_note_known(task, false);
	/* A wait that is cancelled has no last event, but the handler's unlock shows its end. */
	if (meaning == MEANING_CONDITION_WAIT || meaning == MEANING_CONDITION_WOKEN ||
	    task->in_condition) {
		task_advance(analysis, task, event->time_ns);
		task->in_condition = meaning == MEANING_CONDITION_WAIT;
		task->condition_mutex = (uint64_t)event_integer(event, 0);
		task->condition_ns = event->time_ns;
	}
	if (meaning == MEANING_LOCK_REQUEST) {
		wait_begin(analysis, lock, task, shared, event->time_ns);
	} else if (meaning == MEANING_LOCK_RESULT || meaning == MEANING_CONDITION_WOKEN) {
		/* A writer gets the lock only when all readers have left. */
		lock->has_all_readers |= !shared && !status;
		if (task->wait.lock == lock)
			wait_end(analysis, task, event->time_ns);
		wait_drop(task);
		if (!status || status == EOWNERDEAD)
			lock_acquire(analysis, lock, event, task, shared);
	} else if (meaning != MEANING_LOCK_TIMED && !status) {
		lock_release(analysis, lock, event, task);
	}
	task->next_is_timed = meaning == MEANING_LOCK_TIMED;
}

void locks_forget(struct task *task)
{
	wait_drop(task);
	task->in_condition = task->next_is_timed = false;
}

/* Whether the holder is known to have ended before @waiter was last seen. */
static bool has_ended(const struct holder *holder, const struct task *waiter)
{
	const struct thread *thread = &holder->task->base.thread;

	if (holder->process->fate == FATE_EXECED)
		return holder->process != waiter->base.thread.process;
	return (thread->is_dead && thread->last_ns < waiter->wait.begin_ns) ||
	       (holder->process->has_exited && holder->process != waiter->base.thread.process);
}

/* Counts a wait that never ended. */
static void wait_outlive(struct analysis *analysis, struct task *task, int64_t end_ns)
{
	struct lock_wait *wait = &task->wait;
	struct lock *lock = wait->lock;
	int64_t ns = end_ns - wait->begin_ns;

	wait->contended |= ns >= LEAST_UNEXPLAINED_NS;
	if (!wait->contended)
		return;
	if (!lock->blamed.task && lock->inherited.task) {
		lock->blamed = lock->inherited;
		analysis->forked_lock = lock_name(analysis, lock);
	} else if (lock->nr_holders && has_ended(&lock->holders[0], task)) {
		analysis->orphaned_lock = lock_name(analysis, lock);
	}
	stretch_end(analysis, task, MAX(end_ns, wait->stretch_begin_ns));
	deadlocks_note(analysis, task, wait, end_ns);
	if (!task_is_chosen(analysis, task))
		return;
	worst_note(analysis, task, ns);
	if (!lock->open_waits)
		lock->open_waits = g_array_new(false, false, sizeof(ns));
	g_array_append_val(lock->open_waits, ns);
}

/* Whether it is signalled or times out, a thread returns from a condition only with the mutex. */
static void condition_outlive(struct analysis *analysis, struct task *task, int64_t end_ns)
{
	const struct lock_wait wait = {
		.lock = lock_get(analysis, task->base.thread.process, task->condition_mutex),
		.begin_ns = task->condition_ns,
	};

	/* It may have a recursive mutex still. */
	if (wait.lock->nr_holders && wait.lock->holders[0].task != task)
		deadlocks_note(analysis, task, &wait, end_ns);
}

void locks_end_thread(struct analysis *analysis, struct task *task)
{
	const struct thread *thread = &task->base.thread;

	/* While a daemon records, the event that ends the wait may have yet to be written. */
	if ((task->wait.lock || task->in_condition) &&
	    (!analysis->events.is_live || analysis->events.is_over))
		(task->wait.lock ? wait_outlive : condition_outlive)(
			analysis, task, thread_alive_ns(&analysis->threads, thread));
	wait_drop(task);
}

/* The waits that never ended are all counted, so each figure is a lower bound if there is one. */
static json_t *lock_describe(struct lock *lock)
{
	guint nr_open = lock->open_waits ? lock->open_waits->len : 0;
	json_t *row = json_pack(
		"{so sI so so so? sI}", "name", wire_text(lock->name), "pid",
		(json_int_t)lock->process->pid, "max_waiter",
		thread_describe((const struct thread *)lock->worst_waiter), "max_holder",
		thread_describe((const struct thread *)lock->worst_holder), "max_taken_at",
		lock->worst_site ? wire_text(lock->worst_site) : NULL, "open", (json_int_t)nr_open);

	for (guint i = 0; i < nr_open; i++)
		histogram_add(&lock->waits, g_array_index(lock->open_waits, int64_t, i));
	histogram_describe(&lock->waits, row);
	if (nr_open)
		histogram_mark_bounds(&lock->waits, 0, row);
	return row;
}

void locks_report(struct analysis *analysis)
{
	json_t *rows = json_array();
	GHashTableIter locks;
	void *lock;

	if (analysis->locks)
		g_hash_table_iter_init(&locks, analysis->locks);
	while (analysis->locks && g_hash_table_iter_next(&locks, &lock, NULL)) {
		if (((struct lock *)lock)->worst_waiter)
			json_array_append_new(rows, lock_describe(lock));
	}
	report_add_rows(analysis, "locks", rows, "total_ns");
	deadlocks_report(analysis);
}
