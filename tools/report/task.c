// SPDX-License-Identifier: MIT
/* Extends a thread's history with the cause that its present state implies. */
#include "tools/report/analysis.h"
#include "tools/report/lock-state.h"
#include "tools/view/choice.h"

/* A thread may turn out to be traced later, so the waits of this many others are followed too. */
#define MAX_QUEUED_BYSTANDERS 16

void task_place(struct task *task, enum task_state state, int cpu)
{
	GQueue *queue = &cpu_of(task->base.thread.machine, cpu)->queue;
	bool is_queued = (state == TASK_PREEMPTED || state == TASK_WOKEN) &&
			 (task->traced || queue->length < MAX_QUEUED_BYSTANDERS);

	if (task->queue_link.data)
		g_queue_unlink(&cpu_of(task->base.thread.machine, task->cpu)->queue,
			       &task->queue_link);
	task->state = state;
	task->cpu = cpu;
	task->was_runnable = false;
	task->queue_link.data = is_queued ? task : NULL;
	if (is_queued)
		g_queue_push_tail_link(queue, &task->queue_link);
}

void task_change(struct analysis *analysis, struct task *task, enum task_state state, int cpu,
		 int64_t now_ns)
{
	task_advance(analysis, task, now_ns);
	task_place(task, state, cpu);
	task_note_known(task, true);
}

void task_take_found(struct analysis *analysis, struct task *task, const struct event *event)
{
	bool is_runnable = event_integer(event, 0);

	/* An event of the thread's own is more exact. */
	if (task->state != TASK_UNKNOWN)
		return;
	task_change(analysis, task, is_runnable ? TASK_UNKNOWN : TASK_BLOCKED, 0, event->time_ns);
	task->was_runnable = is_runnable;
	task->uninterruptible = false;
	task->priority = 0;
	task->found_ns = is_runnable || task->syscall ? 0 : event->time_ns;
}

int64_t task_known_ns(struct analysis *analysis, struct task *task)
{
	const struct thread *thread = &task->base.thread;

	if (task->state == TASK_UNKNOWN || thread->is_dead || task->is_superseded)
		return thread_alive_ns(&analysis->threads, thread);
	/* Its next switch, and its death, would have been recorded. */
	return MAX(thread->last_ns,
		   task->is_observed ? analysis->events.last_ns : thread->machine->kernel_last_ns);
}

bool task_may_hide_others(const struct task *current)
{
	const struct processors *processors = processors_of(current->base.thread.machine);

	return !current->is_tracked && !current->traced && !processors->dump_is_whole &&
	       (processors->has_dump || processors->lacks_switches);
}

ALWAYS_INLINE struct cause running_cause(const struct task *task, const struct cpu *cpu)
{
	if (cpu->depth)
		return (struct cause){ .kind = CAUSE_INTERRUPTED,
				       .what = cpu->taker ? cpu->taker :
							    cpu->interrupts->pdata[0] };
	if (unlikely(task->stall.what))
		return (struct cause){ .kind = CAUSE_RECLAIM, .what = task->stall.what };
	if (unlikely(cpu->speed.is_throttled))
		return (struct cause){ .kind = CAUSE_THROTTLED, .detail = cpu->speed.words };
	return (struct cause){ .kind = CAUSE_RUNNING,
			       .what = task->syscall,
			       .detail = cpu->speed.words };
}

ALWAYS_INLINE struct cause cause_now(struct analysis *analysis, struct task *task)
{
	const struct cpu *cpu = cpu_of(task->base.thread.machine, task->cpu);
	struct cause cause = { 0 };
	const char *call;

	if (task->state == TASK_RUNNING)
		return running_cause(task, cpu);
	call = task->in_condition ? "pthread_cond_wait" : task->syscall;
	cause.what = call = unlikely(task->stall.what) ? task->stall.what : call;
	switch (task->state) {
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
				   (cpu->earlier || task_may_hide_others(cpu->current));
		return cause;
	case TASK_BLOCKED:
		task->wait.contended = true;
		cause = task->waker;
		cause.kind = CAUSE_BLOCKED;
		cause.lacks_wake = task->is_observed;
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

ALWAYS_INLINE struct segment segment_of(const struct task *task, int64_t now_ns, struct cause cause)
{
	bool has_cpu = task->state != TASK_UNKNOWN && task->state != TASK_BLOCKED;

	return (struct segment){
		.begin_ns = task->since_ns,
		.end_ns = now_ns,
		.cause = cause,
		.cpu = has_cpu ? task->cpu : -1,
		.priority = task->state > TASK_RUNNING ? task->priority : 0,
		.rival_priority = cause_is_queued(&cause) && cause.by && !cause.has_others ?
					  ((const struct task *)cause.by)->priority :
					  0,
	};
}

struct segment task_foresee(struct analysis *analysis, struct task *task, int64_t now_ns)
{
	bool contended = task->wait.contended;
	struct cause cause = cause_now(analysis, task);

	task->wait.contended = contended;
	return segment_of(task, now_ns, cause);
}

void task_add_segment(struct analysis *analysis, struct task *task, int64_t now_ns,
		      struct cause cause)
{
	struct segment segment = segment_of(task, now_ns, cause);

	task->since_ns = now_ns;
	if (unlikely(task->code))
		stacks_settle(task, &segment);
	if (history_add(&task->history, &segment))
		retention_shrink(analysis, task);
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
