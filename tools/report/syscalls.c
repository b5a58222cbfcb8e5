// SPDX-License-Identifier: MIT
#include "tools/report/analysis.h"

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
