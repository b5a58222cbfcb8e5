// SPDX-License-Identifier: MIT
/* Who was last seen to hold each lock, and to wait for it. Only locks that are in use are kept. */
#include "tools/ending/last-state.h"

static guint key_hash(const void *key)
{
	const struct last_lock *lock = key;

	return g_int64_hash(&lock->offset) ^ g_direct_hash(lock->scope);
}

static gboolean key_equal(const void *first, const void *second)
{
	const struct last_lock *a = first, *b = second;

	return a->scope == b->scope && a->device == b->device && a->inode == b->inode &&
	       a->offset == b->offset;
}

static void last_lock_free(void *lock)
{
	g_array_unref(((struct last_lock *)lock)->holds);
	g_free(lock);
}

static struct last_lock *last_lock_get(struct ending *ending, const struct process *process,
				       uint64_t address)
{
	const struct lock *known = lock_get(ending->analysis, process, address);
	const struct last_lock wanted = { .scope = known->scope,
					  .device = known->device,
					  .inode = known->inode,
					  .offset = known->offset };
	struct last_lock *lock;

	if (!ending->locks)
		ending->locks = g_hash_table_new_full(key_hash, key_equal, last_lock_free, NULL);
	lock = g_hash_table_lookup(ending->locks, &wanted);
	if (!lock) {
		lock = g_memdup2(&wanted, sizeof(wanted));
		lock->holds = g_array_new(false, false, sizeof(struct last_hold));
		g_hash_table_add(ending->locks, lock);
	}
	lock->process = process;
	lock->address = address;
	return lock;
}

static void last_lock_put(struct ending *ending, struct last_lock *lock)
{
	if (!lock->holds->len && !lock->nr_waiters)
		g_hash_table_remove(ending->locks, lock);
}

static void wait_end(struct ending *ending, struct last_thread *thread)
{
	struct last_lock *lock = g_steal_pointer(&thread->wait.lock);

	if (!lock)
		return;
	lock->nr_waiters--;
	last_lock_put(ending, lock);
}

static void wait_begin(struct last_thread *thread, struct last_lock *lock,
		       const struct event *event, int64_t since_ns)
{
	thread->wait = (struct last_wait){
		.lock = lock,
		.site = (uint64_t)event_context_integer(event, CONTEXT_IP, 0),
		.since_ns = since_ns,
		.seen_ns = event->time_ns,
		.shared = event->type->meaning && *event->type->subject == 'r',
		.is_timed = thread->next_is_timed,
	};
	lock->nr_waiters++;
}

const struct last_hold *last_hold_find(const struct last_lock *lock,
				       const struct last_thread *thread)
{
	for (guint i = 0; i < lock->holds->len; i++) {
		if (g_array_index(lock->holds, struct last_hold, i).thread == thread)
			return &g_array_index(lock->holds, struct last_hold, i);
	}
	return NULL;
}

/* A second hold counts as recursion only if no release of the first can be missing. */
static void hold_begin(struct ending *ending, struct last_lock *lock, const struct event *event,
		       struct last_thread *thread, bool shared)
{
	const struct last_hold *own = last_hold_find(lock, thread);
	const struct last_hold hold = {
		.thread = thread,
		.holder = { thread->task, thread->task->base.thread.process,
			    (uint64_t)event_context_integer(event, CONTEXT_IP, 0) },
		.since_ns = event->time_ns,
		.seen_ns = event->time_ns,
	};

	if (shared != lock->shared || (!shared && !own))
		g_array_set_size(lock->holds, 0);
	else if (own && !last_thread_covers(ending, thread, own->since_ns))
		g_array_remove_index(lock->holds,
				     (guint)(own - (struct last_hold *)lock->holds->data));
	lock->shared = shared;
	g_array_append_val(lock->holds, hold);
}

/* Any thread may unlock a plain mutex. */
static void hold_end(struct last_lock *lock, const struct last_thread *thread)
{
	guint at = lock->holds->len;

	while (at && g_array_index(lock->holds, struct last_hold, at - 1).thread != thread)
		at--;
	if (at)
		g_array_remove_index(lock->holds, at - 1);
	else if (!lock->shared)
		g_array_set_size(lock->holds, 0);
}

/* In a persistent channel, the helper repeats a long wait, since its request may be overwritten. */
static void reminder_take(struct ending *ending, const struct event *event,
			  struct last_thread *thread)
{
	struct field_ref payload = event_payload(event);
	int64_t waited_ns = field_integer(field_member(payload, "waited_ns"), 0);
	int64_t since_ns = event->time_ns - CLAMP(waited_ns, 0, -LEAST_TIME_NS / 2);
	struct last_lock *lock;

	if (thread->wait.lock && last_thread_covers(ending, thread, thread->wait.seen_ns))
		since_ns = MIN(since_ns, thread->wait.since_ns);
	wait_end(ending, thread);
	lock = last_lock_get(ending, thread->task->base.thread.process,
			     (uint64_t)field_integer(field_member(payload, "mutex"), 0));
	thread->next_is_timed = thread->in_condition = false;
	wait_begin(thread, lock, event, since_ns);
	lock->owner_vtid = field_integer(field_member(payload, "owner"), 0);
	lock->owner_ns = event->time_ns;
	lock->witness = thread;
}

void last_locks_take(struct ending *ending, const struct event *event, struct last_thread *thread)
{
	const struct process *process = thread->task->base.thread.process;
	enum meaning meaning = event->type->meaning;
	int64_t status = event_integer(event, 1);
	struct last_lock *lock;

	if (process->is_confused)
		return;
	if (!meaning && !strcmp(event->type->name, "lttng_ust_pthread:weft_waiting")) {
		reminder_take(ending, event, thread);
		return;
	}
	if (meaning < MEANING_LOCK_REQUEST || meaning > MEANING_CONDITION_WOKEN) {
		/* Only a signal handler fires an event amid a wait. More likely, its end is
		 * missing. */
		if (!last_thread_covers(ending, thread, thread->wait.seen_ns)) {
			wait_end(ending, thread);
			thread->in_condition = false;
		}
		return;
	}
	wait_end(ending, thread);
	lock = last_lock_get(ending, process, (uint64_t)event_integer(event, 0));
	thread->in_condition = meaning == MEANING_CONDITION_WAIT;
	thread->wait.seen_ns = event->time_ns;
	if (meaning == MEANING_LOCK_REQUEST) {
		wait_begin(thread, lock, event, event->time_ns);
	} else if (meaning == MEANING_LOCK_RESULT || meaning == MEANING_CONDITION_WOKEN) {
		if (!status || status == EOWNERDEAD) {
			hold_begin(ending, lock, event, thread, *event->type->subject == 'r');
			lock->owner_vtid = 0;
		}
	} else if (meaning != MEANING_LOCK_TIMED && !status) {
		hold_end(lock, thread);
		lock->owner_vtid = 0;
	}
	thread->next_is_timed = meaning == MEANING_LOCK_TIMED;
	last_lock_put(ending, lock);
}

/* The owner's id is one of the waiter's namespace. None of its own events may be left. */
static struct last_thread *owner_find(struct ending *ending, const struct last_lock *lock)
{
	const struct thread *witness = &lock->witness->task->base.thread;
	struct last_thread *by_kernel = NULL;

	for (guint i = ending->threads->len; i--;) {
		struct last_thread *last = ending->threads->pdata[i];
		const struct thread *thread = &last->task->base.thread;

		if (thread->process == witness->process && thread->vtid == lock->owner_vtid)
			return last;
		if (!by_kernel && thread->is_kernels && !thread->is_dead &&
		    thread->tid == lock->owner_vtid && thread_is_joined(witness) &&
		    witness->tid == witness->vtid)
			by_kernel = last;
	}
	return by_kernel;
}

/* What a waiter has read in the lock itself is later than any event of its holder. */
static void owner_settle(struct ending *ending, struct last_lock *lock)
{
	struct last_hold hold = { .thread = owner_find(ending, lock) };
	const struct last_hold *known = last_hold_find(lock, hold.thread);

	if (known)
		hold = *known;
	hold.seen_ns = lock->owner_ns;
	g_array_set_size(lock->holds, 0);
	if (hold.thread)
		g_array_append_val(lock->holds, hold);
}

void last_locks_finish(struct ending *ending)
{
	GHashTableIter walk;
	void *key;

	if (!ending->locks)
		return;
	g_hash_table_iter_init(&walk, ending->locks);
	while (g_hash_table_iter_next(&walk, &key, NULL)) {
		struct last_lock *lock = key;

		if (lock->owner_vtid > 0)
			owner_settle(ending, lock);
		for (guint i = 0; i < lock->holds->len; i++) {
			const struct last_hold *hold =
				&g_array_index(lock->holds, struct last_hold, i);
			GPtrArray **locks = &hold->thread->locks;

			/* A private lock has gone with its program. */
			if (last_hold_find(lock, hold->thread) != hold ||
			    (lock->scope == lock->process && lock->process->fate))
				continue;
			*locks = *locks ? *locks : g_ptr_array_new();
			g_ptr_array_add(*locks, lock);
		}
	}
}
