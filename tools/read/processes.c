// SPDX-License-Identifier: MIT
/* Follows processes through fork, exec, exit and the reuse of their ids. */
#include "tools/read/threads.h"

static struct process *process_new(struct threads *threads, const struct event *event)
{
	struct process *process = g_new0(struct process, 1);

	process->key = event_process(event);
	process->machine = event->type->machine;
	process->pid = event_context_integer(event, CONTEXT_VPID, 0);
	process->pid_ns = (uint64_t)event_context_integer(event, CONTEXT_PID_NS, 0);
	process->threads = g_ptr_array_new();
	process->first_ns = event->time_ns;
	g_hash_table_replace(threads->processes_by_key, &process->key, process);
	g_ptr_array_add(threads->processes, process);
	return process;
}

static void process_end(struct threads *threads, struct process *process, enum fate fate)
{
	process->fate = process_fate_review(threads, process, fate);
	g_hash_table_remove(threads->processes_by_key, &process->key);
	process->lost_until_ns = process->machine->blind[false].until_ns;
	for (guint i = 0; i < process->threads->len; i++) {
		struct thread *thread = process->threads->pdata[i];

		if (thread->process != process)
			continue;
		if (thread_is_of(thread, process))
			process->alive_ns =
				MAX(process->alive_ns, thread_alive_ns(threads, thread));
		threads_retire(threads, thread);
	}
	if (threads->process_ended)
		threads->process_ended(process, threads->data);
	threads_forget_recent(threads);
}

/* Begins the process that has the event's ids from now on. @old had them, and may be NULL. */
static struct process *process_succeed(struct threads *threads, const struct event *event,
				       struct process *old, enum fate fate)
{
	struct process *process;

	if (old)
		process_end(threads, old, fate);
	process = process_new(threads, event);
	process->is_born = true;
	if (old && old->is_doubted)
		process->first_ns = old->dumped_ns;
	return process;
}

/* The trace tells an exec from a reused id only if the kernel's thread has lived through it. */
static enum fate fate_guess(const struct process *old, const struct thread *thread)
{
	if (old->has_exited)
		return FATE_ENDED;
	if (!thread->is_placed || !old->machine->declared_meanings[MEANING_SWITCH] ||
	    machine_was_blind(old->machine, true, old->first_ns))
		return FATE_REPLACED;
	return thread->process == old ? FATE_EXECED : FATE_ENDED;
}

static void start_take(struct threads *threads, const struct event *event, struct process *old)
{
	uint64_t pid_ns = (uint64_t)event_integer(event, START_PID_NS);
	uint64_t started = (uint64_t)event_integer(event, START_TIME) + 1;
	int64_t parent_pid = event_integer(event, START_PARENT);
	struct process *process = old;
	uint64_t parent_key;

	if (old && old->started) {
		bool is_same = old->pid_ns == pid_ns && old->started == started && !parent_pid;

		process = process_succeed(threads, event, old,
					  is_same && !old->has_exited ? FATE_EXECED : FATE_ENDED);
		process->is_confused =
			(old->pid_ns != pid_ns || old->is_confused) && !old->has_exited;
		threads->has_confusion |= process->is_confused;
	} else if (!old || !old->is_born || old->is_doubted) {
		process = process_succeed(threads, event, old,
					  parent_pid || (old && old->has_exited) ? FATE_ENDED :
										   FATE_REPLACED);
	}
	process->pid_ns = pid_ns;
	process->started = started;
	process->is_forked = parent_pid;
	parent_key = process->key ^ (uint32_t)process->pid ^ (uint32_t)parent_pid;
	if (parent_pid && parent_key != process->key)
		process->parent = g_hash_table_lookup(threads->processes_by_key, &parent_key);
}

/*
 * A program of Weft's dumps its own state once, as it starts or after a fork. The helper's start
 * says more, and comes after that dump. So the dump only casts doubt on the process that had the
 * id.
 */
static void birth_take(struct threads *threads, const struct event *event, struct thread *thread,
		       struct process *old)
{
	enum meaning meaning = event->type->meaning;

	if (meaning == MEANING_PROCESS_START) {
		start_take(threads, event, old);
	} else if (meaning == MEANING_DUMP_START && !old) {
		process_succeed(threads, event, NULL, FATE_ENDED);
	} else if (meaning == MEANING_DUMP_START) {
		/* Several successors may come and go, and fire nothing but their dumps. */
		if (!old->is_doubted)
			old->doubted_ns = event->time_ns;
		old->is_doubted = true;
		old->dumped_ns = event->time_ns;
		threads_forget_recent(threads);
	} else if (old->started && !old->has_exited) {
		/* A second copy of libweft has started in the same program. */
		old->is_doubted = false;
	} else {
		process_succeed(threads, event, old, fate_guess(old, thread));
	}
}

static bool tells_of_birth(const struct event *event, const struct process *process)
{
	enum meaning meaning = event->type->meaning;

	if (!event->type->contexts[CONTEXT_VPID].member || event->is_from_dump)
		return false;
	if (meaning == MEANING_DUMP_START)
		return event->type->layout->trace->is_wefts;
	return meaning == MEANING_PROCESS_START ||
	       (process && process->is_doubted && !meaning_is_dump(meaning));
}

static void ending_take(struct process *process, const struct event *event)
{
	enum meaning meaning = event->type->meaning;

	if (meaning == MEANING_PROCESS_EXIT) {
		process->has_exited = true;
	} else if (meaning == MEANING_PROCESS_EXEC && process->pid) {
		process->nr_execs++;
		process->exec_ns = event->time_ns;
	} else if (meaning == MEANING_PROCESS_EXEC_FAILED && process->nr_execs) {
		process->nr_execs--;
	}
}

/* Whether the kernel has shown @old die, and then give its id to the process of @thread. */
static bool pid_was_reused(const struct process *old, const struct thread *thread)
{
	uint64_t key = (uint32_t)thread->pid;
	const struct thread *leader = g_hash_table_lookup(old->machine->kernel_threads, &key);

	if (!leader || !leader->forked_ns || leader->forked_ns <= old->first_ns)
		return false;
	for (guint i = 0; i < old->threads->len; i++) {
		const struct thread *member = old->threads->pdata[i];

		if (!member->is_dead || member->pid != thread->pid)
			return false;
	}
	return old->threads->len;
}

/*
 * Returns what became of @old, if the observer has seen its first thread end and @thread is new
 * with the same id. Another thread takes that id by an exec, and then has no end of its own.
 */
static enum fate observed_fate(const struct process *old, const struct thread *thread)
{
	bool has_lost_leader = false, has_survivor = false;

	if (thread->vtid != old->pid || !old->machine->declared_meanings[MEANING_THREAD_EXIT] ||
	    old->is_doubted)
		return FATE_RUNNING;
	for (guint i = 0; i < old->threads->len; i++) {
		const struct thread *member = old->threads->pdata[i];

		has_lost_leader |= member->is_dead && member->vtid == old->pid;
		has_survivor |= !member->is_dead;
	}
	return !has_lost_leader ? FATE_RUNNING : has_survivor ? FATE_REPLACED : FATE_ENDED;
}

static NOINLINE struct thread *process_seek(struct threads *threads, const struct event *event,
					    struct thread *thread, uint64_t key)
{
	struct process *process = g_hash_table_lookup(threads->processes_by_key, &key);
	int64_t pid = event_context_integer(event, CONTEXT_VPID, 0);

	if (pid && process && !thread->process && thread->is_placed &&
	    pid_was_reused(process, thread)) {
		process_end(threads, process, FATE_ENDED);
		process = NULL;
	}
	if (pid && process && !thread->process && observed_fate(process, thread)) {
		process_end(threads, process, observed_fate(process, thread));
		process = NULL;
	}
	/* An event that is looked at again has been taken already. */
	if (threads->taken_birth != event->context && tells_of_birth(event, process)) {
		birth_take(threads, event, thread, process);
		threads->taken_birth = event->context;
		return NULL;
	}
	if (thread->process && thread->process->fate == FATE_RUNNING && thread->tid > 0 &&
	    pid != thread->own_pid && pid && thread->own_pid) {
		threads_retire(threads, thread);
		thread->process = thread->is_kernels ? NULL : thread->process;
		return NULL;
	}
	threads->taken_birth = NULL;
	if (!process)
		process = process_new(threads, event);
	ending_take(process, event);
	/* A thread's events in a channel with no process id are still those of its process. */
	if (thread->process == process || (!pid && thread->process && !thread->process->fate))
		return thread;
	if (thread->tid > 0)
		g_ptr_array_add(process->threads, thread);
	thread->process = process;
	thread->own_pid = pid;
	if (thread->gone_ns)
		thread->has_execed = false;
	thread->gone_ns = 0;
	thread->first_ns = event->time_ns;
	return thread;
}

struct thread *process_take(struct threads *threads, const struct event *event,
			    struct thread *thread)
{
	const struct process *process = thread->process;
	uint64_t key = event_process(event);

	if (likely(process && process->key == key && !process->fate && !process->is_doubted &&
		   !meaning_is_of_process(event->type->meaning) && !threads->taken_birth))
		return thread;
	return process_seek(threads, event, thread, key);
}

void process_take_exec(struct threads *threads, struct thread *thread)
{
	if (!thread->process || !thread->process->pid || thread->process->fate)
		return;
	/* This is the more exact time. */
	thread->process->nr_execs = 0;
	process_end(threads, thread->process, FATE_EXECED);
}

void processes_finish(struct threads *threads)
{
	for (guint i = 0; i < threads->processes->len; i++) {
		struct process *process = threads->processes->pdata[i];

		if (!process->fate)
			process_end(threads, process,
				    process->is_doubted && !process->started ? FATE_REPLACED :
									       FATE_ENDED);
	}
	for (guint i = 0; i < threads->all->len; i++)
		threads_retire(threads, threads->all->pdata[i]);
}
