// SPDX-License-Identifier: MIT
#include "tools/report/analysis.h"

#include <string.h>

#include "tools/cli/text.h"
#include "tools/decode/find.h"
#include "tools/deadline/judge.h"
#include "tools/deadline/rows.h"
#include "tools/ending/follow.h"
#include "tools/ending/opening.h"
#include "tools/present/layout.h"
#include "tools/report/lock-state.h"
#include "tools/view/choice.h"

/* Whether a program's event tells nothing new of its thread, which is known to run there if it can
 * be. */
ALWAYS_INLINE bool is_expected(const struct event *event, const struct task *task)
{
	const struct machine *machine = event->type->machine;

	return likely(task->is_live) &&
	       (!machine->has_kernel ||
		(task->state == TASK_RUNNING && task->cpu == event->cpu &&
		 machine->nr_kernel_streams && !cpu_of(machine, task->cpu)->depth));
}

/* A thread that never leaves its CPU has only its samples to show that it has one. */
static void sample_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	if (task->state != TASK_UNKNOWN || event->cpu < 0)
		return;
	if (machine_is_observed(event->type->machine) && task->is_observed)
		observed_take(analysis, event, task);
	else if (task->was_runnable)
		task_place(task, TASK_RUNNING, event->cpu);
}

static NOINLINE void meaning_take(struct analysis *analysis, const struct event *event,
				  struct thread *thread)
{
	enum meaning meaning = event->type->meaning;

	if (!analysis->has_live_event && !event_is_replayed(event)) {
		analysis->has_live_event = true;
		analysis->first_live_ns = event->time_ns;
	}
	if (meaning_is_of_stacks(meaning)) {
		if (meaning == MEANING_STACK_RUNNING && task_is_followed(task_of(thread)))
			sample_take(analysis, event, task_of(thread));
		stacks_take(analysis, event, task_of(thread));
	} else if (meaning_is_dump(meaning)) {
		maps_take(&analysis->maps, event);
	} else if (event->type->kernel || meaning_is_of_thread(meaning) ||
		   !is_expected(event, task_of(thread))) {
		sched_take(analysis, event, task_of(thread));
		if (!event->type->kernel && machine_is_observed(event->type->machine))
			observed_take(analysis, event, task_of(thread));
		else if (thread && !event->type->kernel)
			task_of(thread)->is_live |= !event_is_replayed(event);
	}
	if (!thread)
		return;
	if (meaning == MEANING_ALLOCATE || meaning == MEANING_FREE)
		heap_take(analysis, event, thread->process);
	else if (meaning == MEANING_SHARED_LOCK)
		lock_share(event, thread->process);
	else if (meaning == MEANING_PROCESS_START)
		locks_inherit(analysis, thread->process);
	else if (meaning == MEANING_SYSCALL_ENTRY || meaning == MEANING_SYSCALL_EXIT)
		syscalls_take(analysis, event, task_of(thread));
	else if (meaning >= MEANING_LOCK_REQUEST && meaning <= MEANING_CONDITION_WOKEN)
		locks_take(analysis, event, task_of(thread));
}

static NOINLINE bool any_event_take(const struct event *event, struct analysis *analysis)
{
	struct event_type *type = event->type;
	struct thread *thread = threads_take(&analysis->threads, event);

	if (unlikely(!event->has_time)) {
		analysis->lacked_time = true;
		return false;
	}
	if (event->type->kernel || !meaning_is_for_spans(event->type->meaning) ||
	    !is_expected(event, task_of(thread)))
		meaning_take(analysis, event, thread);
	spans_take(&analysis->spans, event, thread);
	if (unlikely(type->machine->ended))
		ending_take(analysis, event, thread);
	if (unlikely(analysis->options.pids) &&
	    !(thread && task_has_chosen_pid(analysis, task_of(thread))))
		type->count--;
	if (type->has_usual_ids && meaning_is_for_spans(type->meaning) &&
	    type->span_uses->is_plain && !analysis->options.pids && !type->machine->ended)
		type->only_use = type->span_uses->items;
	return true;
}

/* Most events of a large trace only begin or end a span, in a thread that is known already. */
static bool event_take(const struct event *event, void *data)
{
	struct analysis *analysis = data;
	struct span_use *use = event->type->only_use;
	struct thread *thread = use ? threads_take_usual(&analysis->threads, event) : NULL;

	if (!thread || unlikely(!task_of(thread)->is_live))
		return any_event_take(event, analysis);
	use->take(&analysis->spans, use, event, &task_of(thread)->base);
	return true;
}

static void event_recall(const struct event *event, void *data)
{
	struct analysis *analysis = data;
	struct thread *thread = threads_take(&analysis->threads, event);

	if (event->type->meaning == MEANING_SHARED_LOCK)
		lock_share(event, thread->process);
	if (event->type->meaning == MEANING_FORK || event->type->meaning == MEANING_TASK_STATE)
		sched_note_tracked(analysis, event);
	if (meaning_is_dump(event->type->meaning))
		maps_take(&analysis->maps, event);
	if (meaning_is_of_hardware(event->type->meaning))
		system_take(system_of(analysis, event->type->machine), event, NULL, false);
	if (meaning_is_stack_name(event->type->meaning))
		stacks_take(analysis, event, NULL);
	spans_recall(&analysis->spans, event);
}

/* All that was known until now holds until now, and no longer. */
static void machine_blinded(struct machine *machine, bool kernel, int64_t begin_ns, void *data)
{
	struct analysis *analysis = data;

	begin_ns = MAX(begin_ns, analysis->events.last_ns);
	if (kernel || machine_is_observed(machine))
		sched_forget(analysis, machine, begin_ns);
	for (struct task *task; !kernel && (task = known_task_take(machine, false));) {
		if (!task->wait.lock && !task->in_condition && !task->next_is_timed)
			continue;
		task_advance(analysis, task, begin_ns);
		locks_forget(task);
	}
}

/* The wait comes first, so that it is known as a cause when the thread's open spans are explained.
 */
static void thread_ended(struct thread *thread, void *data)
{
	struct analysis *analysis = data;

	locks_end_thread(analysis, task_of(thread));
	spans_end_thread(thread, &analysis->spans);
	observed_end_thread(analysis, task_of(thread));
}

static bool thread_is_busy(const struct thread *thread)
{
	const struct task *task = (const struct task *)thread;

	return task->base.top || task->wait.lock || task->in_condition || task->nr_held;
}

static void process_ended(struct process *process, void *data)
{
	struct analysis *analysis = data;

	spans_end_process(process, &analysis->spans);
	heap_end_process(analysis, process);
}

/* Counts events by name. One name has a separate type in each user's trace and each snapshot. */
static void events_report(struct analysis *analysis, int64_t duration_ns)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
	json_t *rows = json_array(), *row;
	size_t i;

	for (i = 0; i < analysis->events.types->len; i++) {
		const struct event_type *type = analysis->events.types->pdata[i];

		if (!type->count || meaning_is_of_stacks(type->meaning))
			continue;
		row = g_hash_table_lookup(by_name, type->name);
		if (!row) {
			row = json_pack("{so}", "name", wire_text(type->name));
			g_hash_table_insert(by_name, (void *)type->name, row);
			json_array_append_new(rows, row);
		}
		count_add(row, "count", type->count);
	}
	json_array_foreach(rows, i, row) {
		double count = json_number_value(json_object_get(row, "count"));

		json_object_set_new(row, "per_second",
				    duration_ns ? json_real(count * 1e9 / (double)duration_ns) :
						  json_null());
	}
	report_add_rows(analysis, "events", rows, "count");
}

/* Returns the names of the machines' hosts, each once, or NULL. */
static json_t *hosts_describe(const GPtrArray *machines)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GString) names = g_string_new("");

	for (guint i = 0; i < machines->len; i++) {
		const char *host = ((struct machine *)machines->pdata[i])->host;

		if (host && g_hash_table_add(seen, (void *)host))
			g_string_append_printf(names, "%s%s", names->len ? ", " : "", host);
	}
	return names->len ? wire_text(names->str) : NULL;
}

static json_t *path_describe(const char *folder)
{
	g_autoptr(GString) paths = g_string_new(folder);

	for (char *const *next = further_roots; *next; next++)
		g_string_append_printf(paths, ", %s", *next);
	return wire_text(paths->str);
}

static json_t *report_make(struct analysis *analysis, const char *folder)
{
	const struct events *events = &analysis->events;
	int64_t duration_ns = events->last_ns - events->first_ns;
	json_t *trace = json_pack("{so so? sI sI sI}", "path", path_describe(folder), "host",
				  hosts_describe(events->machines), "begin_ns",
				  (json_int_t)events_origin_ns(events), "duration_ns",
				  (json_int_t)duration_ns, "events", (json_int_t)events->count);

	analysis->report = json_pack("{si so}", "weft_report", REPORT_FORMAT, "trace", trace);
	json_object_set_new(analysis->report, "endings", analysis->endings);
	events_report(analysis,
		      analysis->has_live_event ?
			      kept_time_ns(analysis, analysis->first_live_ns, events->last_ns) :
			      0);
	losses_report(analysis);
	if (events->window.is_placed)
		count_add(trace, "from_ns",
			  (uint64_t)(events->first_ns - events_origin_ns(events)));
	if (events->nr_earlier_events)
		count_add(trace, "earlier_events", events->nr_earlier_events);
	if (events->nr_earlier_chunks)
		count_add(trace, "earlier_chunks", events->nr_earlier_chunks);
	if (events->machines->len > 1)
		json_object_set_new(analysis->report, "clocks", align_describe());
	kept_report(analysis);
	stats_report(analysis);
	lives_report(analysis);
	locks_report(analysis);
	syscalls_report(analysis);
	sched_report(analysis);
	heap_report(analysis);
	stacks_report(analysis);
	notes_report(analysis);
	return analysis->report;
}

static struct analysis *analysis_new(const struct report_options *options, GHashTable *distrusted)
{
	struct analysis *analysis = NEW(struct analysis);

	analysis->options = *options;
	analysis->events = (struct events){ .take = event_take,
					    .take_loss = losses_count,
					    .recall = event_recall,
					    .blinded = machine_blinded,
					    .align = choice_align,
					    .map_hooks = maps_hooks(&analysis->maps),
					    .data = analysis,
					    .naming_event = span_choice.naming_event,
					    .window = window_choice,
					    .show_progress = true };
	analysis->spans =
		(struct spans){ .opened = stats_opened,
				.closed = options->deadlines ? deadlines_closed : stats_closed,
				.data = analysis,
				.choice = &span_choice,
				.events = &analysis->events,
				.maps = &analysis->maps,
				.threads = &analysis->threads,
				.distrusted = distrusted };
	analysis->losses = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
	analysis->gaps = json_array();
	analysis->syscalls = g_hash_table_new(NULL, NULL);
	threads_init(&analysis->threads, &analysis->events, sizeof(struct task));
	spans_init(&analysis->spans);
	analysis->threads.thread_ended = thread_ended;
	analysis->threads.process_ended = process_ended;
	analysis->threads.is_busy = thread_is_busy;
	analysis->threads.data = analysis;
	return analysis;
}

static int analysis_read(struct analysis *analysis, const char *folder, struct error *error)
{
	AUTO_FREE char *shown = text_escape(folder);

	if (events_read(&analysis->events, folder, error))
		return -1;
	if (analysis->lacked_time)
		return fail(error,
			    "the trace in \"%s\" has no clock, so nothing in it has a duration.\n"
			    "      \"weft view\" prints its events.",
			    shown);
	if (events_are_empty(&analysis->events) &&
	    (!analysis->events.kept.facts || analysis->events.window.is_placed))
		return events_fail_empty(&analysis->events, folder, error);
	analysis->endings = endings_describe(analysis);
	analysis->is_finishing = true;
	processes_finish(&analysis->threads);
	spans_finish(&analysis->spans);
	if (analysis->options.pids && !analysis->has_chosen)
		return fail(error, "--pid names no process that has an event in \"%s\".\n      %s",
			    shown,
			    analysis->lacked_pid ?
				    "Some events do not name their process. Record with -t vpid." :
				    "\"weft view\" shows each event's process.");
	return 0;
}

/* A trace that contradicts how some spans were paired is read again, and those get no time. */
json_t *analysis_run(const char *folder, const struct report_options *options, GPtrArray *readings,
		     struct error *error)
{
	struct analysis *analysis = analysis_new(options, NULL);
	int err = analysis_read(analysis, folder, error);

	if (!err && analysis->spans.found_contradiction) {
		/* The first reading is kept until the command ends, as the second is. */
		g_ptr_array_add(readings, &analysis->events);
		events_forget_damage(&analysis->events);
		analysis = analysis_new(options, analysis->spans.distrusted);
		err = analysis_read(analysis, folder, error);
	}
	g_ptr_array_add(readings, &analysis->events);
	if (err)
		return NULL;
	report_make(analysis, folder);
	if (options->deadlines && deadlines_report(analysis, error))
		g_clear_pointer(&analysis->report, json_decref);
	return analysis->report;
}
