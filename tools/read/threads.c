// SPDX-License-Identifier: MIT
#include "tools/read/threads.h"

#include <string.h>

#include "tools/read/field.h"

static NOINLINE struct thread *kernel_thread_seek(struct threads *threads, struct machine *machine,
						  uint64_t key, int64_t tid)
{
	struct thread *thread = g_hash_table_lookup(machine->kernel_threads, &key);

	if (!thread) {
		thread = thread_new(threads, machine, tid);
		thread->kernel_key = key;
		thread->is_kernels = true;
		g_hash_table_insert(machine->kernel_threads, &thread->kernel_key, thread);
	}
	return memo_keep(&threads->recent, key, (uintptr_t)machine, thread);
}

/* Each CPU has an idle thread of its own, and they all have the id 0. */
ALWAYS_INLINE struct thread *kernel_thread_get(struct threads *threads, const struct event *event,
					       int64_t tid)
{
	struct machine *machine = event->type->machine;
	uint64_t key = tid ? (uint32_t)tid : (uint64_t)(event->cpu + 2) << 32;
	const struct memo_entry *known = memo_find(&threads->recent, key, (uintptr_t)machine);

	return known ? known->answer : kernel_thread_seek(threads, machine, key, tid);
}

/* The rest of the name is zeroes, as it is in an event. */
static void thread_name(struct thread *thread, const char *name)
{
	if (name && strcmp(thread->name, name) != 0) {
		thread->is_new &= !*thread->name;
		strncpy(thread->name, name, sizeof(thread->name) - 1);
	}
}

ALWAYS_INLINE void thread_name_by_context(struct thread *thread, const struct event *event)
{
	const struct slot *name = &event->type->contexts[CONTEXT_PROCNAME];

	if (name->is_comm ? memcmp(event->context + name->offset, thread->name, COMM_BYTES) != 0 :
			    name->member != NULL)
		thread_name(thread, field_text(event_context(event, CONTEXT_PROCNAME)));
}

struct thread *threads_get(struct threads *threads, const struct event *event, int64_t tid,
			   const char *name)
{
	struct thread *thread = kernel_thread_get(threads, event, tid);

	thread_name(thread, tid ? name : "idle");
	thread->kernel_named |= name != NULL;
	return thread;
}

/* Forgets the thread that had the id, because the event shows that a new one has it. */
static NOINLINE void kernel_thread_forget(struct threads *threads, const struct event *event,
					  int64_t tid)
{
	GHashTable *table = event->type->machine->kernel_threads;
	uint64_t key = (uint32_t)tid;
	struct thread *old = g_hash_table_lookup(table, &key);

	if (!old)
		return;
	old->switched_ns = 0;
	threads_retire(threads, old);
	g_hash_table_remove(table, &key);
}

/* For a thread that the event shows to be alive. */
ALWAYS_INLINE struct thread *living_get(struct threads *threads, const struct event *event,
					int64_t tid, const char *name)
{
	struct thread *thread;

	if (unlikely(kernel_thread_get(threads, event, tid)->is_dead))
		kernel_thread_forget(threads, event, tid);
	thread = threads_get(threads, event, tid, name);
	thread->last_ns = event->time_ns;
	return thread;
}

static struct thread *switch_take(struct threads *threads, const struct event *event)
{
	struct thread *previous = threads_get(threads, event, event_integer(event, PREV_TID),
					      event_text(event, PREV_NAME));
	struct thread *next = living_get(threads, event, event_integer(event, NEXT_TID),
					 event_text(event, NEXT_NAME));

	previous->switched_ns = next->switched_ns = event->time_ns;
	previous->is_dead = previous->tid && event_integer(event, PREV_STATE) & STATE_DEAD;
	event->type->machine->running[event->cpu] = next;
	return previous;
}

/* LTTng's state dump has an event for each namespace of a thread, the innermost first. */
static NOINLINE void inner_ids_take(struct threads *threads, const struct event *event)
{
	struct thread *thread = threads_get(threads, event, event_integer(event, 0), NULL);
	bool is_fork = event->type->meaning == MEANING_FORK;
	uint32_t ns = (uint32_t)event_integer(event, is_fork ? 4 : 2);
	int64_t tid = is_fork ? 0 : event_integer(event, 1);
	struct field_ref id;

	if (is_fork && field_is(event_slot(event, 3), FIELD_ARRAY)) {
		for (uint64_t left = field_elements(event_slot(event, 3), &id); left;
		     left--, id.at = field_end(id))
			tid = field_integer(id, 0);
	}
	if (tid > 0 && ns && ns != FIRST_PID_NS && !thread->inner_tid) {
		thread->inner_tid = tid;
		thread->inner_ns = ns;
	}
}

static NOINLINE struct thread *kernel_event_take(struct threads *threads, const struct event *event)
{
	struct thread *thread = event->cpu < 0 ? NULL : event->type->machine->running[event->cpu];
	int64_t tid = event_context_integer(event, CONTEXT_TID, -1);
	enum meaning meaning = event->type->meaning;

	event->type->machine->kernel_last_ns = event->time_ns;
	if (meaning == MEANING_SWITCH && event->cpu >= 0) {
		thread = switch_take(threads, event);
	} else if (tid > 0 && thread && thread->tid == tid) {
		/* Its name may have changed since the last switch. */
		thread_name_by_context(thread, event);
	} else if (tid >= 0 && (!thread || thread->tid != tid)) {
		thread = threads_get(threads, event, tid,
				     field_text(event_context(event, CONTEXT_PROCNAME)));
	}
	if (thread && thread->tid == tid)
		thread->pid = event_context_integer(event, CONTEXT_PID, thread->pid);
	/* The old program's other threads had ended before this event. */
	if (meaning == MEANING_EXEC && thread)
		process_take_exec(threads, thread);
	/* Amid a loss, another thread may have the CPU by now. */
	if (thread && !event_is_replayed(event) &&
	    (tid >= 0 || meaning == MEANING_SWITCH ||
	     !machine_was_blind(thread->machine, true, event->time_ns)))
		thread->last_ns = event->time_ns;
	if (meaning == MEANING_FORK) {
		struct thread *child;

		kernel_thread_forget(threads, event, event_integer(event, 0));
		child = threads_get(threads, event, event_integer(event, 0), NULL);
		child->is_new = true;
		child->forked_ns = event->time_ns;
	} else if (thread &&
		   (meaning == MEANING_SYSCALL_ENTRY || meaning == MEANING_SYSCALL_EXIT)) {
		thread->returned_ns = meaning == MEANING_SYSCALL_EXIT ? event->time_ns : 0;
	}
	if (meaning == MEANING_FORK || meaning == MEANING_TASK_STATE)
		threads_get(threads, event, event_integer(event, 0), event_text(event, 1))->pid =
			event_integer(event, 2);
	else if (meaning == MEANING_WAKING)
		living_get(threads, event, event_integer(event, WOKEN_TID), NULL);
	/* The event does not have the new program's name. */
	if (meaning == MEANING_EXEC && thread && !event->type->contexts[CONTEXT_PROCNAME].member)
		thread->kernel_named = false;
	if (meaning == MEANING_FORK || meaning == MEANING_TASK_IDS)
		inner_ids_take(threads, event);
	return thread;
}

/* Whether the event is from the kernel's own pid namespace. The answer is -1 if it does not say. */
static int has_kernels_ids(const struct event *event)
{
	uint32_t pid_ns = (uint32_t)event_context_integer(event, CONTEXT_PID_NS, 0);

	return pid_ns ? pid_ns == FIRST_PID_NS : -1;
}

static bool has_name_of(const struct event *event, const struct thread *thread)
{
	const char *name = field_text(event_context(event, CONTEXT_PROCNAME));

	return !name || !thread->kernel_named || !strcmp(name, thread->name);
}

static bool has_inner_ids(const struct event *event, int64_t vtid, const struct thread *thread)
{
	uint32_t pid_ns = (uint32_t)event_context_integer(event, CONTEXT_PID_NS, 0);

	return thread->inner_tid == vtid && (!pid_ns || pid_ns == thread->inner_ns);
}

/* An id in a namespace may equal the kernel's id of another thread, whose switch was lost. */
static bool has_outer_ids(const struct event *event, int64_t vtid, const struct thread *thread)
{
	if (thread->tid != vtid)
		return false;
	if (!machine_was_blind(thread->machine, true, event->time_ns))
		return true;
	return has_kernels_ids(event) < 0 ? !thread->inner_tid : has_kernels_ids(event);
}

/* Returns the living thread that the kernel's events have put in the event's namespace, or NULL. */
static struct thread *inner_thread_find(const struct threads *threads, const struct event *event,
					int64_t vtid)
{
	for (guint i = threads->all->len; i--;) {
		struct thread *thread = threads->all->pdata[i];

		if (thread->machine == event->type->machine && !thread->is_dead &&
		    has_inner_ids(event, vtid, thread))
			return thread;
	}
	return NULL;
}

/*
 * A thread reads its name once, so after a change its events and the kernel's disagree. But one
 * whose system calls are recorded has all its switches recorded too. If it has come back from a
 * call since the last, it is running its own code on that CPU.
 */
static bool may_be_renamed(const struct event *event, int64_t vtid, const struct thread *running)
{
	uint64_t key = (uint32_t)vtid;
	const struct thread *outer = g_hash_table_lookup(running->machine->kernel_threads, &key);

	return running->returned_ns > running->switched_ns && !running->inner_tid &&
	       (!has_kernels_ids(event) || !outer || outer->is_dead || !outer->kernel_named);
}

/*
 * Whether the thread on the CPU fired the event. If the event bears another id it may have, from a
 * namespace; or the trace lacks a switch, or has it a little early or late. @known had that id
 * last.
 */
static bool is_fired_by(const struct threads *threads, const struct event *event, int64_t vtid,
			const struct thread *running, const struct thread *known)
{
	if (known && known != running && !known->is_placed && threads->is_busy &&
	    threads->is_busy(known))
		return false;
	if (has_outer_ids(event, vtid, running) || has_inner_ids(event, vtid, running))
		return true;
	return running->tid > 0 && !running->is_placed && has_kernels_ids(event) != 1 &&
	       !(known && known->is_placed && known->tid == vtid) &&
	       (has_name_of(event, running) || may_be_renamed(event, vtid, running)) &&
	       (!event_is_replayed(event) || event->type->meaning == MEANING_STACK_RUNNING) &&
	       !machine_was_blind(running->machine, true, event->time_ns);
}

static NOINLINE struct thread *user_thread_seek(struct threads *threads, const struct event *event,
						uint64_t key, int64_t vtid, struct thread *running)
{
	struct thread *thread = g_hash_table_lookup(threads->by_user_key, &key);
	struct machine *machine = event->type->machine;

	if (thread && thread->is_dead) {
		user_key_drop(threads, thread);
		thread = NULL;
	}
	if (running && is_fired_by(threads, event, vtid, running, thread)) {
		running->is_placed = true;
		user_key_give(threads, running, key, vtid);
		return running;
	}
	if (thread)
		return memo_keep(&threads->recent, key, 0, thread);
	if (vtid > 0 && machine->has_kernel && has_kernels_ids(event))
		thread = kernel_thread_get(threads, event, vtid);
	else if (vtid > 0 && machine->has_kernel)
		thread = inner_thread_find(threads, event, vtid);
	if (!thread || thread->is_dead || thread->user_key ||
	    (has_kernels_ids(event) < 0 && !has_name_of(event, thread)))
		thread = thread_new(threads, machine, vtid);
	user_key_give(threads, thread, key, vtid);
	return thread;
}

/* With no context for it, a span's identity may tell which thread fired the event. */
static int64_t event_vtid(const struct event *event)
{
	uint64_t identity;

	if (likely(event->type->contexts[CONTEXT_VTID].member))
		return event_context_integer(event, CONTEXT_VTID, 0);
	identity = event_identity(event);
	return weft_span_mode(identity) == WEFT_SPAN_MOVED ||
			       weft_span_mode(identity) == WEFT_SPAN_FORKED ?
		       0 :
		       weft_span_tid(identity);
}

/* Events that name no thread are all put down to one stand-in, whose id is -1. */
static struct thread *user_thread_find(struct threads *threads, const struct event *event)
{
	const struct machine *machine = event->type->machine;
	struct thread *running = event->cpu < 0 ? NULL : machine->running[event->cpu];
	uint64_t pid_ns = (uint64_t)event_context_integer(event, CONTEXT_PID_NS, 0);
	int64_t vtid = event_vtid(event);
	const struct memo_entry *known;
	uint64_t key;

	if (!vtid && running && running->tid && !event_is_replayed(event) &&
	    !machine_was_blind(machine, true, event->time_ns))
		return running;
	if (vtid <= 0) {
		threads->lacked_ids |= !meaning_is_dump(event->type->meaning);
		running = NULL;
		vtid = -1;
	}
	key = event->type->layout->id_space ^ (pid_ns << 32 | (uint32_t)vtid);
	if (running && running->user_key == key && running->is_placed)
		return running;
	known = running ? NULL : memo_find(&threads->recent, key, 0);
	if (known && !((struct thread *)known->answer)->is_dead)
		return known->answer;
	return user_thread_seek(threads, event, key, vtid, running);
}

/* What runs on the CPUs is forgotten when the kernel's events begin to be lost, and again after. */
static NOINLINE void running_forget(struct machine *machine, int64_t now_ns)
{
	memset(machine->running, 0, MAX_CPUS * sizeof(struct thread *));
	machine->nr_blind_times = machine->blind[true].count;
	machine->running_until_ns = machine_was_blind(machine, true, now_ns) ?
					    machine->blind[true].until_ns :
					    INT64_MAX;
}

/* Returns the thread on the CPU, if it has fired events like this one before; or NULL. */
ALWAYS_INLINE struct thread *placed_take(const struct event *event)
{
	const struct event_type *type = event->type;
	struct thread *thread = event->cpu < 0 ? NULL : type->machine->running[event->cpu];
	const struct process *process = thread ? thread->process : NULL;
	uint64_t key;

	if (!process || !thread->is_placed || !thread->kernel_named ||
	    type->meaning >= MEANING_PROCESS_START || event->is_from_dump || process->fate ||
	    process->is_doubted || !thread->pid)
		return NULL;
	key = event_process(event);
	if (key != process->key ||
	    thread->user_key != (key ^ (uint32_t)process->pid ^
				 (uint32_t)event_context_integer(event, CONTEXT_VTID, 0)))
		return NULL;
	thread->last_ns = thread->fired_ns = event->time_ns;
	return thread;
}

/* A thread reads its name at its first event, and the kernel's may not have shown that name yet. */
static bool has_fresh_name(const struct threads *threads, const struct event *event,
			   const struct thread *thread)
{
	if (thread->first_ns != event->time_ns)
		return false;
	return thread->is_new ||
	       (thread->forked_ns && thread->forked_ns >= threads->events->first_ns &&
		!machine_was_blind(thread->machine, false, thread->forked_ns));
}

struct thread *threads_take_any(struct threads *threads, const struct event *event)
{
	struct machine *machine = event->type->machine;
	struct thread *thread;

	if (unlikely(machine->nr_blind_times != machine->blind[true].count ||
		     event->time_ns > machine->running_until_ns))
		running_forget(machine, event->time_ns);
	if (event->type->kernel)
		return kernel_event_take(threads, event);
	thread = placed_take(event);
	if (thread)
		return thread;
	/* The thread may turn out to have ended, and to have left its ids to a new one. */
	do {
		thread = user_thread_find(threads, event);
		if (event->type->is_numbered)
			thread = namesake_find(threads, event, thread);
		thread = process_take(threads, event, thread);
	} while (unlikely(!thread));
	if (thread->tid < 0 || unlikely(thread->process->is_doubted))
		return thread;
	if (meaning_is_of_stacks(event->type->meaning)) {
		thread->last_ns = event->time_ns;
	} else if (!event->is_from_dump) {
		thread->last_ns = thread->fired_ns = event->time_ns;
		threads->latest[(unsigned int)event->cpu % NR_LATEST] = thread;
	}
	if (!thread->kernel_named || has_fresh_name(threads, event, thread))
		thread_name_by_context(thread, event);
	if (event->type->meaning == MEANING_THREAD_EXIT) {
		thread->is_dead = true;
		thread->numbered_ns = event->time_ns;
	}
	if (!thread->pid && (!thread->vtid || thread->vtid == thread->tid))
		thread->pid = thread->own_pid;
	return thread;
}
