// SPDX-License-Identifier: MIT
#include "tools/report/lock-state.h"

#define IDLE_LOCKS_KEPT 16384

/* Where an address of a process lies in shared memory. */
struct sharing {
	uint64_t address;
	uint64_t device, inode, offset;
};

static guint lock_hash(const void *key)
{
	const struct lock *lock = key;

	return (guint)((lock->offset + ((lock->inode + (uintptr_t)lock->scope) << 20)) *
			       0x9e3779b97f4a7c15ULL >>
		       32);
}

static gboolean lock_equal(const void *first, const void *second)
{
	const struct lock *a = first, *b = second;

	return a->offset == b->offset && a->scope == b->scope && a->inode == b->inode &&
	       a->device == b->device;
}

static void lock_unlist(struct lock *lock)
{
	if (lock->taken_link.data)
		g_queue_unlink(&holdings_of(lock->process)->taken, &lock->taken_link);
	lock->taken_link.data = NULL;
}

static void lock_free(void *lock)
{
	lock_unlist(lock);
	g_free(((struct lock *)lock)->holders);
	g_free(lock);
}

static gboolean lock_is_idle(void *key, void *value, void *unused)
{
	const struct lock *lock = key;

	return !lock->nr_holders && !lock->waiters.length && !lock->worst_waiter &&
	       !lock->inherited.task;
}

static NOINLINE struct lock *lock_add(struct analysis *analysis, const struct lock *wanted)
{
	struct lock *lock = g_new0(struct lock, 1);

	/* A program may have a lock in each of millions of objects. */
	if (g_hash_table_size(analysis->locks) > analysis->locks_room + IDLE_LOCKS_KEPT) {
		g_hash_table_foreach_remove(analysis->locks, lock_is_idle, NULL);
		analysis->locks_room = 2 * g_hash_table_size(analysis->locks);
	}
	memcpy(lock, wanted, offsetof(struct lock, process));
	g_hash_table_add(analysis->locks, lock);
	return lock;
}

struct lock *lock_get(struct analysis *analysis, const struct process *process, uint64_t address)
{
	const struct holdings *holdings = process->data;
	const struct sharing *sharing = holdings && holdings->sharings ?
						g_hash_table_lookup(holdings->sharings, &address) :
						NULL;
	struct lock wanted, *lock;

	wanted.scope = sharing ? (const void *)process->machine : process;
	wanted.device = sharing ? sharing->device : 0;
	wanted.inode = sharing ? sharing->inode : 0;
	wanted.offset = sharing ? sharing->offset : address;
	if (unlikely(!analysis->locks))
		analysis->locks = g_hash_table_new_full(lock_hash, lock_equal, lock_free, NULL);
	lock = g_hash_table_lookup(analysis->locks, &wanted);
	if (unlikely(!lock)) {
		lock = lock_add(analysis, &wanted);
		lock->has_all_readers = !sharing && process->is_born && !process->is_forked &&
					process->first_ns >= analysis->events.window.begin_ns;
		lock->used_ns = lock->has_all_readers ? process->first_ns : 0;
	}
	if (!lock->name) {
		lock->process = process;
		lock->address = address;
	}
	if (unlikely(!lock->taken_link.data) && !sharing) {
		lock->taken_link.data = lock;
		g_queue_push_tail_link(&holdings_of(process)->taken, &lock->taken_link);
	}
	return lock;
}

void lock_share(const struct event *event, const struct process *process)
{
	struct holdings *holdings = holdings_of(process);
	struct sharing sharing = { (uint64_t)event_integer(event, 0),
				   (uint64_t)event_integer(event, 1),
				   (uint64_t)event_integer(event, 2),
				   (uint64_t)event_integer(event, 3) };

	if (!holdings->sharings)
		holdings->sharings =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	if (sharing.inode)
		g_hash_table_add(holdings->sharings, g_memdup2(&sharing, sizeof(sharing)));
	else
		g_hash_table_remove(holdings->sharings, &sharing.address);
}

/*
 * A child has a copy of each lock that was held as it forked, and no thread that would release it.
 * The child's start comes a little after the fork, so this names a holder only if a wait never
 * ends.
 */
void locks_inherit(struct analysis *analysis, const struct process *child)
{
	if (!child->parent)
		return;
	for (const GList *link = holdings_of(child->parent)->taken.head; link;) {
		struct lock *original = link->data;

		if (original->nr_holders &&
		    !machine_was_blind(child->machine, false, original->used_ns))
			lock_get(analysis, child, original->offset)->inherited =
				original->holders[0];
		/* That may have freed idle locks, so the next link is read only now. */
		link = link->next;
		if (!original->nr_holders)
			lock_unlist(original);
	}
}

/* The map of a process that has gone may be its successor's by now. */
static bool has_map(const struct analysis *analysis, const struct process *process)
{
	return !process->is_doubted &&
	       !(process->fate &&
		 g_hash_table_contains(analysis->threads.processes_by_key, &process->key));
}

const char *lock_name(struct analysis *analysis, struct lock *lock)
{
	if (!lock->name)
		lock->name = maps_place(has_map(analysis, lock->process) ? &analysis->maps :
									   &(struct maps){ 0 },
					lock->process->key, lock->address);
	return lock->name;
}

const char *lock_site_name(struct analysis *analysis, struct holder holder)
{
	return holder.site && has_map(analysis, holder.process) ?
		       maps_place(&analysis->maps, holder.process->key, holder.site) :
		       NULL;
}

struct cause lock_cause(struct analysis *analysis, struct lock *lock)
{
	struct holder blamed = lock_blamed(lock);

	return (struct cause){ .kind = CAUSE_LOCK,
			       .what = lock_name(analysis, lock),
			       .detail = lock_site_name(analysis, blamed),
			       .by = (const struct thread *)blamed.task };
}
