// SPDX-License-Identifier: MIT
/* Hands the stacks and the finished spans to tools/code/, and adds the flame graphs. */
#include "tools/report/analysis.h"

void stacks_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	if (!analysis->code)
		analysis->code = code_new();
	if (meaning_is_stack_name(event->type->meaning)) {
		code_take_name(analysis->code, event);
		return;
	}
	if (!task_is_followed(task))
		return;
	if (!task->traced) {
		retention_admit(analysis, task);
		task->traced_ns = event->time_ns;
	}
	if (code_take(analysis->code, event, &task->base, &task->code,
		      task_is_chosen(analysis, task)))
		task_advance(analysis, task, event->time_ns);
}

void stacks_count_span(struct analysis *analysis, const struct span *span, struct task *task)
{
	if (!analysis->code)
		analysis->code = code_new();
	if (task->code && code_log_is_behind(task->code))
		task_advance(analysis, task, span->end_ns);
	code_span_count(analysis->code, task->code, span);
}

void stacks_report(struct analysis *analysis)
{
	json_t *flames;

	if (!analysis->code || !analysis->options.has_charts)
		return;
	for (guint i = 0; i < analysis->threads.all->len; i++) {
		struct task *task = analysis->threads.all->pdata[i];

		if (task->code)
			task_advance(analysis, task, task_known_ns(analysis, task));
	}
	flames = code_flames_describe(analysis->code, MAX(analysis->options.nr_rows / 2, 1));
	if (flames)
		json_object_set_new(analysis->report, "flames", flames);
}
