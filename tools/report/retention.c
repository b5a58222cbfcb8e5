// SPDX-License-Identifier: MIT
/*
 * Decides what each thread's history keeps. Its own open spans need some of it, and so does any
 * span of another thread that turns out to have waited for it.
 */
#include "tools/report/chain.h"

/* This many of the latest segments stay as they are. */
#define TRACED_SEGMENTS 512
#define BYSTANDER_SEGMENTS 64

#define MAX_MARKED_WAITS 32
#define MAX_DEAD_BYTES (2 * MIB)
#define MIN_DEAD_TASKS 8

/* A wait is too small a part of any span to matter, once it is this many times its length ago. */
#define WAIT_LIFETIMES 24

struct candidate {
	struct period wait;
	bool is_in_span;
};

void retention_admit(struct analysis *analysis, struct task *task)
{
	struct retention *retention = &analysis->retention;

	if (!retention->tasks)
		retention->tasks = g_ptr_array_new();
	g_ptr_array_add(retention->tasks, task);
	task->traced = true;
	/* Its spans may have begun before the trace. */
	retention->from_ns = INT64_MIN;
}

static bool is_in_span(const struct task *task)
{
	return task->base.top || task->base.loose.length;
}

static bool wait_matters(struct period wait, int64_t now_ns)
{
	return (now_ns - wait.end_ns) / WAIT_LIFETIMES < wait.end_ns - wait.begin_ns;
}

static void waker_set(struct task *task, struct task *waker)
{
	if (task->long_waker)
		task->long_waker->nr_debtors--;
	task->long_waker = waker;
	if (waker)
		waker->nr_debtors++;
}

void retention_note_wait(const struct analysis *analysis, struct task *task, struct task *other,
			 struct period wait)
{
	const struct period old = task->long_wait;
	const struct span *top = task->base.top;

	if (!task->traced || (!is_in_span(task) && analysis->spans.kinds->len))
		return;
	if (wait.end_ns - wait.begin_ns >= old.end_ns - old.begin_ns ||
	    !wait_matters(old, wait.end_ns) || (top && !top->below && top->begin_ns > old.end_ns)) {
		task->long_wait = wait;
		waker_set(task, other);
	}
}

/*
 * A span that begins in another thread, or began before the trace, needs all the history. So does
 * a thread's life, in a trace with no spans.
 */
static bool needs_all(const struct analysis *analysis, const struct task *task)
{
	const struct process *process = task->base.thread.process;
	const struct spans *spans = &analysis->spans;

	return task->traced && (spans->has_keyed || spans->has_tasks || !spans->kinds->len ||
				!process || !process->is_born || analysis->events.window.is_placed);
}

/* Appends the times from which the task's own time may have to be explained. */
static void beginnings_add(const struct analysis *analysis, const struct task *task, GArray *times)
{
	for (const struct span *span = task->base.top; span; span = span->below)
		g_array_append_val(times, span->begin_ns);
	for (const GList *link = task->base.loose.head; link; link = link->next)
		g_array_append_val(times, ((struct span *)link->data)->begin_ns);
	if (needs_all(analysis, task))
		g_array_append_val(times, task->traced_ns);
}

static void candidates_add(GArray *candidates, const struct task *task, int64_t now_ns)
{
	struct candidate candidate = { task->long_wait, is_in_span(task) };

	if (wait_matters(candidate.wait, now_ns))
		g_array_append_val(candidates, candidate);
	candidate.wait =
		(struct period){ task->wait.lock ? task->wait.begin_ns : task->since_ns, now_ns };
	if (task->state == TASK_BLOCKED || task->wait.lock)
		g_array_append_val(candidates, candidate);
}

static int candidate_compare(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;
	int64_t a_ns = a->wait.end_ns - a->wait.begin_ns, b_ns = b->wait.end_ns - b->wait.begin_ns;

	return a->is_in_span != b->is_in_span ? b->is_in_span - a->is_in_span :
						(a_ns < b_ns) - (a_ns > b_ns);
}

/* Looks at all traced threads. It does so again only after enough other work to pay for that. */
static void retention_review(struct analysis *analysis)
{
	g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
	g_autoptr(GArray) beginnings = g_array_new(false, false, sizeof(int64_t));
	struct retention *retention = &analysis->retention;
	int64_t now_ns = analysis->events.last_ns;

	retention->from_ns = now_ns;
	for (guint i = retention->tasks ? retention->tasks->len : 0; i--;) {
		const struct task *task = retention->tasks->pdata[i];
		const struct thread *thread = &task->base.thread;

		if ((thread->is_dead || (!thread->is_kernels && !thread->user_key)) &&
		    !is_in_span(task)) {
			g_ptr_array_remove_index_fast(retention->tasks, i);
			continue;
		}
		if (needs_all(analysis, task))
			retention->from_ns = INT64_MIN;
		beginnings_add(analysis, task, beginnings);
		candidates_add(candidates, task, now_ns);
	}
	for (guint i = 0; i < beginnings->len; i++)
		retention->from_ns = MIN(retention->from_ns, g_array_index(beginnings, int64_t, i));
	retention->credit = 4 * ((int64_t)beginnings->len + candidates->len +
				 (retention->tasks ? retention->tasks->len : 0));
	g_array_sort(candidates, candidate_compare);
	g_array_set_size(retention->edges, 0);
	for (guint i = 0; i < MIN(candidates->len, MAX_MARKED_WAITS); i++) {
		struct period wait = g_array_index(candidates, struct candidate, i).wait;

		g_array_append_val(retention->edges, wait.begin_ns);
		g_array_append_val(retention->edges, wait.end_ns);
	}
}

static int time_compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

void retention_shrink(struct analysis *analysis, struct task *task)
{
	g_autoptr(GArray) edges = g_array_new(false, false, sizeof(int64_t));
	struct retention *retention = &analysis->retention;
	guint nr_exact = task->traced ? TRACED_SEGMENTS : BYSTANDER_SEGMENTS;
	int64_t from_ns = needs_all(analysis, task) ? INT64_MIN : INT64_MAX;

	if (!retention->edges)
		retention->edges = g_array_new(false, false, sizeof(int64_t));
	beginnings_add(analysis, task, edges);
	for (guint i = 0; i < edges->len; i++)
		from_ns = MIN(from_ns, g_array_index(edges, int64_t, i));
	if (task_is_watched(task) && task->history.segments->len > nr_exact) {
		retention->credit -= task->history.segments->len - nr_exact;
		if (retention->credit < 0)
			retention_review(analysis);
		from_ns = MIN(from_ns, retention->from_ns);
		g_array_append_vals(edges, retention->edges->data, retention->edges->len);
	}
	g_array_sort(edges, time_compare);
	history_shrink(&task->history, nr_exact, edges, from_ns);
}

void retention_bury(struct analysis *analysis, struct task *task)
{
	struct retention *retention = &analysis->retention;

	waker_set(task, NULL);
	/* A span that is on no stack outlives its thread, and has yet to be explained. */
	if (task->base.loose.length)
		return;
	task->remains_bytes = sizeof(GList) + past_spans_bytes(task);
	if (task->history.segments)
		task->remains_bytes += task->history.segments->len * sizeof(struct segment);
	if (task->code)
		task->remains_bytes += code_log_bytes(task->code);
	retention->dead_bytes += task->remains_bytes;
	g_queue_push_tail(&retention->dead, task);
	/* Two go for each that comes. One that a living thread has long waited for goes later. */
	for (int i = 0; i < 2 && retention->dead_bytes > MAX_DEAD_BYTES &&
			retention->dead.length > MIN_DEAD_TASKS;
	     i++) {
		task = g_queue_pop_head(&retention->dead);
		if (task->nr_debtors) {
			g_queue_push_tail(&retention->dead, task);
			continue;
		}
		retention->dead_bytes -= task->remains_bytes;
		g_clear_pointer(&task->history.segments, g_array_unref);
		g_clear_pointer(&task->code, code_log_free);
		past_spans_free(task);
	}
}
