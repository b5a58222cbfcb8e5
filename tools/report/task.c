// SPDX-License-Identifier: MIT
/* Extends a thread's history with the cause that its present state implies. */
#include "tools/report/analysis.h"
#include "tools/report/lock-state.h"
#include "tools/view/choice.h"

#define TRACED_SEGMENTS 512
#define BYSTANDER_SEGMENTS 16

/* Without the module, a trace has no switch from one untracked task to another. */
static bool may_hide_others(const struct task *current)
{
	const struct processors *processors = processors_of(current->base.thread.machine);

	return !current->is_tracked && !current->traced && !processors->dump_is_whole &&
	       (processors->has_dump || processors->lacks_switches);
}

static struct cause cause_now(struct analysis *analysis, struct task *task)
{
	const struct cpu *cpu = cpu_of(task->base.thread.machine, task->cpu);
	const char *call = task->in_condition ? "pthread_cond_wait" : task->syscall;
	struct cause cause = { .what = call };

	switch (task->state) {
	case TASK_RUNNING:
		if (cpu->depth)
			return (struct cause){ .kind = CAUSE_INTERRUPTED,
					       .what = cpu->interrupts->pdata[0] };
		return (struct cause){ .kind = CAUSE_RUNNING, .what = task->syscall };
	case TASK_PREEMPTED:
	case TASK_WOKEN:
		cause.kind = task->state == TASK_WOKEN ? CAUSE_WOKEN : CAUSE_PREEMPTED;
		cause.what = NULL;
		/* Only a task in the queue is brought up to date at each switch. */
		if (!task->queue_link.data)
			return cause;
		cause.by = cpu->current && cpu->current != task ? &cpu->current->base.thread : NULL;
		/* The task that took the CPU is known, even if those that followed it are not. */
		if (task->state == TASK_PREEMPTED && cpu->earlier && cpu->earlier->tid)
			cause.by = cpu->earlier;
		cause.has_others = cause.by && cause.by->tid &&
				   (cpu->earlier || may_hide_others(cpu->current));
		return cause;
	case TASK_BLOCKED:
		task->wait.contended = true;
		cause = task->waker;
		cause.kind = CAUSE_BLOCKED;
		cause.what = call || !task->uninterruptible ? call : "an uninterruptible wait";
		break;
	default:
		cause.kind = call ? CAUSE_CALL : CAUSE_UNKNOWN;
	}
	if (!task->wait.lock || !task->wait.contended)
		return cause;
	cause = lock_cause(analysis, task->wait.lock);
	/* It has let the lock go, so it does not wait for itself. */
	if (cause.by == &task->base.thread && !task->wait.lock->nr_holders)
		return (struct cause){ .kind = CAUSE_LOCK, .what = cause.what };
	return cause;
}

static int time_compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/*
 * A span that begins in another thread, or began before the trace, needs all the history. So does
 * a thread's life, in a trace with no spans.
 */
static NOINLINE void task_shrink(struct analysis *analysis, struct task *task)
{
	g_autoptr(GArray) edges = g_array_new(false, false, sizeof(int64_t));
	const struct process *process = task->base.thread.process;
	const struct spans *spans = &analysis->spans;
	bool keeps_all = task->traced &&
			 (spans->has_keyed || spans->has_tasks || !spans->kinds->len || !process ||
			  !process->is_born || analysis->events.window.is_placed);

	for (const struct span *span = task->base.top; span; span = span->below)
		g_array_append_val(edges, span->begin_ns);
	for (const GList *link = task->base.loose.head; link; link = link->next)
		g_array_append_val(edges, ((struct span *)link->data)->begin_ns);
	if (keeps_all)
		g_array_append_val(edges, task->traced_ns);
	g_array_sort(edges, time_compare);
	history_shrink(&task->history, task->traced ? TRACED_SEGMENTS : BYSTANDER_SEGMENTS, edges,
		       keeps_all);
}

void task_add_segment(struct analysis *analysis, struct task *task, int64_t now_ns,
		      struct cause cause)
{
	bool has_cpu = task->state != TASK_UNKNOWN && task->state != TASK_BLOCKED;
	struct segment segment = { task->since_ns,	     now_ns, cause,
				   has_cpu ? task->cpu : -1, false,  false };

	if (history_add(&task->history, &segment))
		task_shrink(analysis, task);
	task->since_ns = now_ns;
}

void task_advance(struct analysis *analysis, struct task *task, int64_t now_ns)
{
	if (!task->history.segments)
		task->since_ns = analysis->events.first_ns;
	if (task_is_followed(task) && now_ns > task->since_ns)
		task_add_segment(analysis, task, now_ns, cause_now(analysis, task));
}

bool task_has_chosen_pid(struct analysis *analysis, struct task *task)
{
	struct thread *thread = &task->base.thread;

	if (!thread->pid && thread->process && !task->was_sought) {
		task->was_sought = true;
		thread_update_by_life(&analysis->threads, thread);
	}
	if (ids_have(analysis->options.pids, thread->pid > 0 ? thread->pid : thread->tid) ||
	    (thread->own_pid && ids_have(analysis->options.pids, thread->own_pid)))
		return analysis->has_chosen = true;
	analysis->lacked_pid |= !thread->pid && !thread->own_pid && thread->process;
	return false;
}
