// SPDX-License-Identifier: MIT
#include "tools/read/threads.h"

#include <string.h>

/* If events carry no thread ids, all those of one CPU are put down to one stand-in thread. */
#define STAND_IN_KEY(cpu) (UINT64_MAX - (uint64_t)((cpu) + 1))

void threads_init(struct threads *threads, const struct events *events, size_t thread_bytes)
{
	threads->events = events;
	threads->thread_bytes = thread_bytes;
	threads->all = g_ptr_array_new();
	threads->by_key = g_hash_table_new(g_int64_hash, g_int64_equal);
}

static NOINLINE struct thread *thread_seek(struct threads *threads, uint64_t key, int64_t tid)
{
	struct thread *thread = g_hash_table_lookup(threads->by_key, &key);

	if (!thread) {
		thread = g_malloc0(threads->thread_bytes);
		thread->key = key;
		thread->tid = tid;
		g_hash_table_insert(threads->by_key, &thread->key, thread);
		g_ptr_array_add(threads->all, thread);
	}
	return memo_keep(&threads->recent, key, 0, thread);
}

ALWAYS_INLINE struct thread *thread_get(struct threads *threads, uint64_t key, int64_t tid)
{
	const struct memo_entry *known = memo_find(&threads->recent, key, 0);

	return known ? known->answer : thread_seek(threads, key, tid);
}

/* The rest of the name is zeroes, as it is in an event. */
static void thread_name(struct thread *thread, const char *name)
{
	if (name && strcmp(thread->name, name) != 0)
		strncpy(thread->name, name, sizeof(thread->name) - 1);
}

ALWAYS_INLINE void thread_name_by_context(struct thread *thread, const struct event *event)
{
	const struct slot *name = &event->type->contexts[CONTEXT_PROCNAME];

	if (name->is_comm ? memcmp(event->context + name->offset, thread->name, COMM_BYTES) != 0 :
			    name->member != NULL)
		thread_name(thread, field_text(event_context(event, CONTEXT_PROCNAME)));
}

struct thread *threads_get(struct threads *threads, int64_t tid, const char *name)
{
	struct thread *thread = thread_get(threads, (uint32_t)tid, tid);

	thread_name(thread, tid ? name : "idle");
	thread->kernel_named |= name != NULL;
	return thread;
}

static NOINLINE struct thread *kernel_event_take(struct threads *threads, const struct event *event)
{
	struct thread *thread = event->cpu < 0 ? NULL : threads->running[event->cpu];
	int64_t tid = event_context_integer(event, CONTEXT_TID, -1);
	enum meaning meaning = event->type->meaning;

	if (meaning == MEANING_SWITCH && event->cpu >= 0) {
		thread = threads_get(threads, event_integer(event, PREV_TID),
				     event_text(event, PREV_NAME));
		threads->running[event->cpu] = threads_get(threads, event_integer(event, NEXT_TID),
							   event_text(event, NEXT_NAME));
	} else if (tid > 0 && thread && thread->tid == tid && !thread->vtid) {
		/* is_alias() goes by the name, which may have changed since the last switch. */
		thread_name_by_context(thread, event);
	} else if (tid >= 0 && (!thread || thread->tid != tid)) {
		thread = threads_get(threads, tid,
				     field_text(event_context(event, CONTEXT_PROCNAME)));
	}
	if (thread && thread->tid == tid)
		thread->pid = event_context_integer(event, CONTEXT_PID, thread->pid);
	if (meaning == MEANING_FORK || meaning == MEANING_TASK_STATE) {
		uint64_t key = (uint32_t)event_integer(event, 0);

		/* Forget any earlier thread that had the child's id. */
		if (meaning == MEANING_FORK && g_hash_table_remove(threads->by_key, &key)) {
			memo_forget(&threads->recent);
			memset(threads->latest, 0, sizeof(threads->latest));
		}
		threads_get(threads, (int64_t)key, event_text(event, 1))->pid =
			event_integer(event, 2);
	}
	return thread;
}

/*
 * Whether the thread on the CPU fired an event that bears another id. It may have, from a
 * namespace; or the trace lacks a switch, or has it a little early or late.
 */
static NOINLINE bool is_alias(const struct threads *threads, const struct thread *running,
			      const struct event *event, uint64_t vtid)
{
	const struct thread *namesake = g_hash_table_lookup(threads->by_key, &vtid);
	const char *name = field_text(event_context(event, CONTEXT_PROCNAME));

	return running->tid > 0 && !running->vtid &&
	       !(namesake && namesake->vtid == namesake->tid) &&
	       (!name || !strcmp(name, running->name)) && !event_is_replayed(event);
}

static struct thread *user_thread_find(struct threads *threads, const struct event *event)
{
	struct thread *running = event->cpu < 0 ? NULL : threads->running[event->cpu];
	int64_t vtid = event_context_integer(event, CONTEXT_VTID, 0);
	struct thread **latest = &threads->latest[(unsigned int)event->cpu % NR_LATEST];
	uint64_t key = (uint32_t)vtid;

	if (!vtid && running && running->tid)
		return running;
	if (!vtid) {
		threads->lacked_ids |= !meaning_is_dump(event->type->meaning);
		return thread_get(threads, STAND_IN_KEY(event->cpu), -1);
	}
	if (running && (running->vtid == vtid || running->tid == vtid ||
			is_alias(threads, running, event, key))) {
		running->vtid = vtid;
		return running;
	}
	if (event->type->contexts[CONTEXT_PID_NS].member &&
	    !threads->events->declared_meanings[MEANING_SWITCH])
		key |= (uint64_t)event_context_integer(event, CONTEXT_PID_NS, 0) << 32;
	if (unlikely(!*latest || (*latest)->key != key))
		*latest = thread_get(threads, key, vtid);
	return *latest;
}

static NOINLINE struct thread *any_event_take(struct threads *threads, const struct event *event)
{
	struct thread *thread;

	if (unlikely(threads->nr_kernel_losses != threads->events->nr_kernel_losses)) {
		threads->nr_kernel_losses = threads->events->nr_kernel_losses;
		memset(threads->running, 0, sizeof(threads->running));
	}
	if (event->type->kernel)
		return kernel_event_take(threads, event);
	thread = user_thread_find(threads, event);
	if (thread->tid < 0)
		return thread;
	if (!thread->kernel_named)
		thread_name_by_context(thread, event);
	if (!thread->pid && (!thread->vtid || thread->vtid == thread->tid))
		thread->pid = event_context_integer(event, CONTEXT_VPID, 0);
	return thread;
}

/* Most events are from the same thread as the last on their CPU, and tell nothing new of it. */
struct thread *threads_take(struct threads *threads, const struct event *event)
{
	const struct slot *contexts = event->type->contexts;
	struct thread *latest = threads->latest[(unsigned int)event->cpu % NR_LATEST];

	if (likely(latest && latest->pid && !event->type->kernel &&
		   !threads->events->declared_meanings[MEANING_SWITCH] &&
		   contexts[CONTEXT_VTID].mask && !contexts[CONTEXT_PID_NS].member &&
		   contexts[CONTEXT_PROCNAME].is_comm &&
		   latest->key == (uint64_t)event_context_integer(event, CONTEXT_VTID, 0) &&
		   !memcmp(event->context + contexts[CONTEXT_PROCNAME].offset, latest->name,
			   COMM_BYTES)))
		return latest;
	return any_event_take(threads, event);
}
