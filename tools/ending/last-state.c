// SPDX-License-Identifier: MIT
#include "tools/ending/last-state.h"

struct ending *ending_get(struct analysis *analysis, const struct machine *machine)
{
	struct ending **ending = &processors_of(machine)->ending;

	if (*ending)
		return *ending;
	*ending = g_new(struct ending, 1);
	**ending = (struct ending){ .analysis = analysis,
				    .machine = machine,
				    .cpus = g_array_new(false, true, sizeof(struct last_cpu)),
				    .threads_by_task = g_hash_table_new(NULL, NULL),
				    .threads = g_ptr_array_new(),
				    .lost_until_ns = { INT64_MIN, INT64_MIN },
				    .all_lost_until_ns = INT64_MIN,
				    .last_ns = machine->alive_ns,
				    .whole_ns = machine_whole_ns(machine) };
	return *ending;
}

struct last_thread *last_thread_get(struct ending *ending, struct thread *thread)
{
	struct last_thread *last = g_hash_table_lookup(ending->threads_by_task, thread);

	if (!last) {
		last = g_new0(struct last_thread, 1);
		last->task = task_of(thread);
		g_hash_table_insert(ending->threads_by_task, thread, last);
		g_ptr_array_add(ending->threads, last);
	}
	return last;
}

struct last_cpu *last_cpu_get(struct ending *ending, int number)
{
	if ((guint)number >= ending->cpus->len)
		g_array_set_size(ending->cpus, (guint)number + 1);
	return &g_array_index(ending->cpus, struct last_cpu, number);
}

bool last_cpu_covers(const struct ending *ending, int number, int64_t ns)
{
	return ns > ending->all_lost_until_ns &&
	       ((guint)number >= ending->cpus->len ||
		ns > g_array_index(ending->cpus, struct last_cpu, number).lost_until_ns);
}

bool ending_covers(const struct ending *ending, const struct trace_facts *trace, int64_t ns)
{
	return trace && ns > ending->lost_until_ns[trace->kernel] &&
	       !(trace->nr_earlier_events && trace->has_coverage && ns < trace->covered_begin_ns);
}

/* A ring that still has the event has all later ones. So it is enough that the thread never moved.
 */
bool last_thread_covers(const struct ending *ending, const struct last_thread *thread, int64_t ns)
{
	if (ending_covers(ending, thread->trace, ns))
		return true;
	if (!thread->trace || ns <= ending->lost_until_ns[false] || !thread->home_ns ||
	    ns < thread->home_ns || !thread_is_joined(&thread->task->base.thread))
		return false;
	return ending_covers(ending, ending->kernel_trace, ns) ||
	       (thread->state == TASK_RUNNING && !thread->began_earlier && thread->since_ns <= ns &&
		last_cpu_covers(ending, thread->cpu, ns));
}
