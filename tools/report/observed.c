// SPDX-License-Identifier: MIT
/*
 * Follows each thread through the observer's switches, in a trace that has none of the kernel's.
 * Those tell running from asleep from preempted. They show no wake-up, and no thread that was not
 * watched.
 */
#include "tools/report/analysis.h"

/* The threads that wait for the CPU have waited until now behind the one that had it. */
static void cpu_hand_over(struct analysis *analysis, const struct event *event, struct task *next)
{
	struct cpu *cpu = cpu_of(event->type->machine, event->cpu);

	for (const GList *waiter = cpu->queue.head; waiter; waiter = waiter->next)
		task_advance(analysis, waiter->data, event->time_ns);
	cpu->current = next;
}

/* The event shows that the task has the CPU, and has had it since its last switch. */
static void presence_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	if (task_runs_on(task, event->cpu))
		return;
	task_place(task, task->was_runnable ? TASK_RUNNING : TASK_UNKNOWN, event->cpu);
	task_change(analysis, task, TASK_RUNNING, event->cpu, event->time_ns);
	cpu_hand_over(analysis, event, task);
}

static void on_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	if (task->state == TASK_RUNNING)
		task_doubt(task);
	cpu_hand_over(analysis, event, task);
	task_advance(analysis, task, event->time_ns);
	if (task->state == TASK_PREEMPTED && task->cpu != event->cpu)
		history_forget_queue(&task->history, task->cpu);
	task_change(analysis, task, TASK_RUNNING, event->cpu, event->time_ns);
}

static void off_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	bool is_preempted = event->type->meaning == MEANING_THREAD_OFF && event_integer(event, 0);

	presence_take(analysis, event, task);
	cpu_hand_over(analysis, event, NULL);
	task_change(analysis, task, is_preempted ? TASK_PREEMPTED : TASK_BLOCKED, event->cpu,
		    event->time_ns);
}

/* Each program of a thread has a task of its own, and the new one goes on from the old one. */
static void predecessor_succeed(struct analysis *analysis, struct task *task)
{
	struct machine *machine = task->base.thread.machine;
	GHashTable *superseded = processors_of(machine)->superseded;
	struct task *old = NULL;
	void *key;

	if (!superseded || !g_hash_table_steal_extended(superseded, &task->base.thread.user_key,
							&key, (void **)&old))
		return;
	g_free(key);
	if (old == task || machine_was_blind(machine, false, old->since_ns))
		return;
	g_clear_pointer(&task->history.segments, g_array_unref);
	if (old->history.segments)
		task->history.segments = g_array_copy(old->history.segments);
	if (!task->code)
		task->code = g_steal_pointer(&old->code);
	task->since_ns = old->since_ns;
	task->traced_ns = old->traced_ns;
	task->is_observed = true;
	task_place(task, old->state, old->cpu);
	task->was_runnable = old->was_runnable;
	task_note_known(task, true);
	if (cpu_of(machine, old->cpu)->current == old)
		cpu_of(machine, old->cpu)->current = task;
	task_doubt(old);
	old->is_summed = true;
	retention_bury(analysis, old);
}

void observed_end_thread(struct analysis *analysis, struct task *task)
{
	const struct thread *thread = &task->base.thread;
	struct processors *processors = processors_of(thread->machine);

	if (!task->is_observed || thread->is_dead || thread->is_kernels || !thread->user_key ||
	    analysis->is_finishing)
		return;
	if (!processors->superseded)
		processors->superseded =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	task->is_superseded = true;
	g_hash_table_replace(processors->superseded,
			     g_memdup2(&thread->user_key, sizeof(thread->user_key)), task);
}

void observed_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	enum meaning meaning = event->type->meaning;
	const struct machine *machine = event->type->machine;

	if (!task_is_followed(task) || event->cpu < 0)
		return;
	if (!task->is_observed)
		predecessor_succeed(analysis, task);
	task->is_observed |= meaning_is_of_thread(meaning);
	if (task->is_observed && !machine_was_blind(machine, false, event->time_ns)) {
		if (meaning == MEANING_THREAD_FOUND)
			task_take_found(analysis, task, event);
		else if (meaning == MEANING_THREAD_ON)
			on_take(analysis, event, task);
		else if (meaning == MEANING_THREAD_OFF || meaning == MEANING_THREAD_EXIT)
			off_take(analysis, event, task);
		else if (!event_is_replayed(event) || meaning == MEANING_STACK_RUNNING)
			presence_take(analysis, event, task);
	}
	/* Its own events need another look until it is known to run. */
	task->is_live = task->state == TASK_RUNNING;
	if (meaning == MEANING_THREAD_EXIT)
		sched_take_death(analysis, task);
}
