// SPDX-License-Identifier: MIT
/* Extends a thread's history with the cause that its present state implies. */
#include "tools/report/analysis.h"
#include "tools/report/lock-state.h"

#define TRACED_SEGMENTS 512
#define BYSTANDER_SEGMENTS 16

static struct cause cause_now(struct analysis *analysis, struct task *task)
{
	const struct cpu *cpu = &analysis->cpus[task->cpu];
	const char *call = task->in_condition ? "pthread_cond_wait" : task->syscall;
	struct cause cause = { .what = call };

	switch (task->state) {
	case TASK_RUNNING:
		if (cpu->depth)
			return (struct cause){ .kind = CAUSE_INTERRUPTED,
					       .what = cpu->interrupts[0] };
		return (struct cause){ .kind = CAUSE_RUNNING, .what = task->syscall };
	case TASK_PREEMPTED:
	case TASK_WOKEN:
		cause.kind = task->state == TASK_WOKEN ? CAUSE_WOKEN : CAUSE_PREEMPTED;
		cause.by = cpu->current && cpu->current != task ? &cpu->current->base.thread : NULL;
		cause.what = NULL;
		cause.also_by = task->state == TASK_PREEMPTED ? cpu->earlier : NULL;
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
	return task->wait.lock && task->wait.contended ? lock_cause(analysis, task->wait.lock) :
							 cause;
}

void task_add_segment(struct analysis *analysis, struct task *task, int64_t now_ns,
		      struct cause cause)
{
	bool has_cpu = task->state != TASK_UNKNOWN && task->state != TASK_BLOCKED;
	struct segment segment = { task->since_ns, now_ns, cause, has_cpu ? task->cpu : -1, false };

	if (history_add(&task->history, &segment))
		history_shrink(&task->history, task->traced ? TRACED_SEGMENTS : BYSTANDER_SEGMENTS,
			       &task->base.open,
			       task->traced &&
				       (analysis->spans.has_keyed || !analysis->spans.kinds->len));
	task->since_ns = now_ns;
}

void task_advance(struct analysis *analysis, struct task *task, int64_t now_ns)
{
	if (!task->history.segments)
		task->since_ns = analysis->events.first_ns;
	if (task_is_followed(task) && now_ns > task->since_ns)
		task_add_segment(analysis, task, now_ns, cause_now(analysis, task));
}
