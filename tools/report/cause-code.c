// SPDX-License-Identifier: MIT
/* Tells tools/code/ the causes of each thread's time, and asks it for the code of each cause. */
#include "tools/report/analysis.h"

/* The longest causes have code of their own. The others share that of their kind. */
#define MAX_CAUSES_WITH_CODE 20

/* Equal causes have one number. That two others share theirs is too unlikely to matter. */
static uint64_t cause_number(const struct cause *cause)
{
	const uint64_t parts[] = { 2 * cause->kind + cause->has_others, (uintptr_t)cause->what,
				   (uintptr_t)cause->detail, (uintptr_t)cause->by };
	uint64_t sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		sum = (sum ^ sum >> 32 ^ parts[i]) * 0x9e3779b97f4a7c15ULL;
	return sum;
}

/* A timer's interrupt takes each sample. Of interrupts, only a softirq can itself be sampled. */
static enum code_state state_of(const struct task *task, const struct cause *cause)
{
	if (task->state == TASK_BLOCKED)
		return CODE_BLOCKED;
	if (task->state == TASK_PREEMPTED || task->state == TASK_WOKEN)
		return CODE_RUNNABLE;
	return cause->kind == CAUSE_INTERRUPTED && !strstr(cause->what, "softirq") ? CODE_TICKING :
										     CODE_RUNNING;
}

void stacks_settle(const struct task *task, const struct segment *segment)
{
	code_log_settle(task->code, segment->begin_ns, segment->end_ns,
			state_of(task, &segment->cause), cause_number(&segment->cause));
}

void stacks_rename(const struct task *task, int64_t begin_ns, const struct cause *cause,
		   const struct cause *new_cause)
{
	if (task->code)
		code_log_rename(task->code, begin_ns, cause_number(cause), cause_number(new_cause));
}

void stacks_name_call(const struct task *task, int64_t begin_ns, const char *call)
{
	const GArray *segments = task->history.segments;

	for (guint i = task->code && segments ? segments->len : 0; i--;) {
		const struct segment *segment = &g_array_index(segments, struct segment, i);
		struct cause unnamed = segment->cause;

		if (segment->begin_ns < begin_ns)
			return;
		unnamed.what = NULL;
		if (segment->cause.kind == CAUSE_BLOCKED && segment->cause.what == call)
			stacks_rename(task, begin_ns, &unnamed, &segment->cause);
	}
}

struct code_excerpt *stacks_gather(const struct task *task, const GArray *periods,
				   const struct segment *rest)
{
	struct code_excerpt *excerpt = NULL;

	for (guint i = 0; task->code && i < periods->len; i++) {
		const struct period *period = &g_array_index(periods, struct period, i);

		code_excerpt_add(&excerpt, task->code, period->begin_ns, period->end_ns);
		if (rest)
			code_excerpt_add_wait(
				excerpt, task->code, MAX(period->begin_ns, rest->begin_ns),
				MIN(period->end_ns, rest->end_ns), state_of(task, &rest->cause),
				cause_number(&rest->cause));
	}
	return excerpt;
}

char *stacks_sleep_place(const struct task *task, struct period period, const GArray *sums,
			 const struct cause *sleep)
{
	g_autofree uint64_t *causes = g_new(uint64_t, sums->len + 1);
	struct code_excerpt *excerpt = NULL;
	AUTO_JSON *code = NULL;
	const json_t *function;
	int64_t ns = 0;
	size_t count = 0;

	for (guint i = 0; i < sums->len; i++) {
		const struct segment *sum = &g_array_index(sums, struct segment, i);

		if (sum->cause.kind != sleep->kind || sum->cause.what != sleep->what)
			continue;
		causes[count++] = cause_number(&sum->cause);
		ns += segment_ns(sum);
	}
	code_excerpt_add(&excerpt, task->code, period.begin_ns, period.end_ns);
	code = code_describe(excerpt, causes, count, ns);
	code_excerpt_free(excerpt);
	function = json_object_get(code, "function");
	if (json_integer_value(json_object_get(function, "duration_ns")) <= ns / 2)
		return NULL;
	return wire_bytes(json_object_get(function, "name"));
}

static void code_set(json_t *row, struct code_excerpt *excerpt, const uint64_t *causes,
		     size_t nr_causes)
{
	json_t *code = code_describe(excerpt, causes, nr_causes,
				     json_integer_value(json_object_get(row, "duration_ns")));

	if (code)
		json_object_set_new(row, "code", code);
}

void stacks_explain(struct code_excerpt *excerpt, const GArray *segments, int64_t begin_ns,
		    json_t *row)
{
	g_autoptr(GArray) sums = excerpt ? segments_sum(segments) : NULL;
	g_autofree uint64_t *causes = NULL;
	json_t *group;
	size_t place;

	if (!excerpt)
		return;
	causes = g_new(uint64_t, sums->len + 1);
	code_excerpt_set_start(excerpt, begin_ns);
	json_array_foreach(json_object_get(row, "groups"), place, group) {
		const char *kind = json_string_value(json_object_get(group, "kind"));
		size_t count = 0;

		for (guint i = 0; i < sums->len; i++) {
			const struct cause *cause = &g_array_index(sums, struct segment, i).cause;

			if (strcmp(cause_kind_name(cause->kind), kind) != 0)
				continue;
			causes[count] = cause_number(cause);
			if (i < MAX_CAUSES_WITH_CODE)
				code_set(json_array_get(json_object_get(row, "causes"), i), excerpt,
					 &causes[count], 1);
			count++;
		}
		if (count > 1)
			code_set(group, excerpt, causes, count);
	}
}
