// SPDX-License-Identifier: MIT
/*
 * Counts system calls. Their results also show which sleeps only a time-out or a signal ended. If
 * the thread soon sleeps again at the same stack, its wait goes on, and is one for whichever thread
 * ends it at last.
 */
#include <errno.h>

#include "tools/report/analysis.h"

/* Between the sleeps of one wait, a thread runs for this long at most, or for a part of a sleep. */
#define MAX_PAUSE_NS 200000
#define PAUSE_FRACTION 10

/* The kernel's own results for a call that a signal has broken off. */
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

const char waker_timer[] = "a timer", waker_interrupt[] = "an interrupt";
static const char waker_signal[] = "a signal";

static bool goes_on(const struct task *task, const struct stack *stack)
{
	const struct sleep *last = &task->sleep;
	int64_t most_ns = MAX((last->end_ns - last->begin_ns) / PAUSE_FRACTION, MAX_PAUSE_NS);

	return last->was_in_vain && stack && stack == last->stack &&
	       history_is_idle(&task->history, last->end_ns, most_ns);
}

void sleeps_take_wake(struct analysis *analysis, struct task *task, int64_t now_ns)
{
	const struct stack *stack = task->code ? code_log_waiting(task->code) : NULL;
	const struct thread *waker = task->waker.by;
	int64_t first_ns = goes_on(task, stack) ? task->sleep.first_ns : task->since_ns;

	task->sleep =
		(struct sleep){ .first_ns = first_ns,
				.begin_ns = task->since_ns,
				.end_ns = now_ns,
				.stack = stack,
				.needs_result = task->waker.detail && !task->uninterruptible };
	if (!waker)
		return;
	if (first_ns < task->since_ns)
		history_name_awaited(&task->history, first_ns, waker);
	retention_note_wait(analysis, task, (struct task *)waker,
			    (struct period){ first_ns, now_ns });
}

static bool has_timed_out(const char *call, int64_t result)
{
	/* These return 0 then. Each stands for its variants too. */
	static const char *const calls[] = { "nanosleep", "poll", "select", "getevents" };

	for (size_t i = 0; !result && i < ARRAY_SIZE(calls); i++) {
		if (strstr(call, calls[i]))
			return true;
	}
	return result == -ETIMEDOUT || result == -ETIME || result == -EAGAIN;
}

static bool may_be_timer(const char *waker)
{
	return waker == waker_interrupt || strstr(waker, "timer") || strstr(waker, "TIMER");
}

static void result_take(struct task *task, const struct event *event)
{
	struct segment *sleep = history_find(&task->history, task->sleep.end_ns);
	int64_t result = slot_integer(&event->type->slots[0], event->payload, 1);
	struct cause old;

	if (!sleep || sleep->cause.kind != CAUSE_BLOCKED || !sleep->cause.detail ||
	    sleep->cause.what != event->type->subject || !may_be_timer(sleep->cause.detail))
		return;
	/* After a loss, this may be the return from a later call. */
	if (machine_was_blind(event->type->machine, true, sleep->begin_ns))
		return;
	old = sleep->cause;
	if (has_timed_out(event->type->subject, result))
		sleep->cause.detail = waker_timer;
	else if (result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK))
		sleep->cause.detail = waker_signal;
	else
		return;
	task->sleep.was_in_vain = true;
	stacks_rename(task, sleep->begin_ns, &old, &sleep->cause);
}

struct syscall_stats {
	struct histogram durations;
	const struct thread *slowest_thread;
	int64_t slowest_begin_ns;
};

static void call_count(struct analysis *analysis, struct task *task, int64_t end_ns)
{
	struct syscall_stats *stats;

	stats = g_hash_table_lookup(analysis->syscalls, task->syscall);
	if (!stats) {
		stats = g_new0(struct syscall_stats, 1);
		g_hash_table_insert(analysis->syscalls, (void *)task->syscall, stats);
	}
	if (end_ns - task->syscall_ns >= stats->durations.most_ns) {
		stats->slowest_thread = &task->base.thread;
		stats->slowest_begin_ns = task->syscall_ns;
	}
	histogram_add(&stats->durations, end_ns - task->syscall_ns);
}

static bool is_sigreturn(const char *call)
{
	static const char *plain, *realtime;

	if (unlikely(!plain)) {
		plain = g_intern_static_string("sigreturn");
		realtime = g_intern_static_string("rt_sigreturn");
	}
	return call == plain || call == realtime;
}

void syscalls_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	bool entry = event->type->meaning == MEANING_SYSCALL_ENTRY;

	if (machine_was_blind(event->type->machine, true, event->time_ns))
		return;
	task_advance(analysis, task, event->time_ns);
	if (!entry && task->syscall == event->type->subject && task_is_chosen(analysis, task))
		call_count(analysis, task, event->time_ns);
	if (unlikely(task->found_ns) && !entry) {
		history_name_call(&task->history, task->found_ns, event->type->subject);
		stacks_name_call(task, task->found_ns, event->type->subject);
	}
	task->found_ns = 0;
	if (unlikely(task->sleep.needs_result) && !entry)
		result_take(task, event);
	task->sleep.needs_result = false;
	/* The return from a signal handler has no exit, or has that of another call. */
	task->syscall = entry && !is_sigreturn(event->type->subject) ? event->type->subject : NULL;
	task->syscall_ns = event->time_ns;
	task_note_known(task, true);
}

void syscalls_report(struct analysis *analysis)
{
	json_t *rows = json_array();
	GHashTableIter calls;
	void *name, *value;

	g_hash_table_iter_init(&calls, analysis->syscalls);
	while (g_hash_table_iter_next(&calls, &name, &value)) {
		struct syscall_stats *stats = value;
		json_t *row = json_pack("{so so sI}", "name", wire_text(name), "max_thread",
					thread_describe(stats->slowest_thread), "max_at_ns",
					(json_int_t)(stats->slowest_begin_ns -
						     events_origin_ns(&analysis->events)));

		json_array_append_new(rows, histogram_describe(&stats->durations, row));
	}
	report_add_rows(analysis, "syscalls", rows, "max_ns");
}
