// SPDX-License-Identifier: MIT
#include "tools/report/analysis.h"

#include <string.h>

#include "tools/cli/text.h"
#include "tools/view/choice.h"

/* Before a snapshot's window, a span may lack events that were overwritten on another CPU. */
static void overwriting_note(struct analysis *analysis)
{
	const struct events *events = &analysis->events;

	if (!events->nr_earlier_events)
		return;
	analysis->user_lost_until_ns =
		MAX(analysis->user_lost_until_ns, events->covered_from_ns[0] - 1);
	analysis->lost_until_ns =
		MAX(analysis->lost_until_ns,
		    MAX(events->covered_from_ns[0], events->covered_from_ns[1]) - 1);
}

static NOINLINE void meaning_take(struct analysis *analysis, const struct event *event,
				  struct thread *thread)
{
	enum meaning meaning = event->type->meaning;

	if (!analysis->has_live_event && !event_is_replayed(event)) {
		analysis->has_live_event = true;
		analysis->first_live_ns = event->time_ns;
		overwriting_note(analysis);
	}
	if (meaning_is_dump(meaning))
		maps_take(&analysis->maps, event);
	else
		sched_take(analysis, event, task_of(thread));
	if (meaning == MEANING_ALLOCATE || meaning == MEANING_FREE)
		heap_take(analysis, event);
	else if (thread && (meaning == MEANING_SYSCALL_ENTRY || meaning == MEANING_SYSCALL_EXIT))
		syscalls_take(analysis, event, task_of(thread));
	else if (thread && meaning >= MEANING_LOCK_REQUEST && meaning <= MEANING_CONDITION_WOKEN)
		locks_take(analysis, event, task_of(thread));
}

static bool event_take(const struct event *event, void *data)
{
	struct analysis *analysis = data;
	struct thread *thread = threads_take(&analysis->threads, event);

	if (unlikely(!event->has_time)) {
		analysis->lacked_time = true;
		return false;
	}
	/* With no scheduler in the trace, a thread's spans tell nothing of it after the first. */
	if (event->type->kernel || !meaning_is_for_spans(event->type->meaning) ||
	    !task_of(thread)->traced || !analysis->has_live_event ||
	    analysis->events.declared_meanings[MEANING_SWITCH])
		meaning_take(analysis, event, thread);
	spans_take(&analysis->spans, event, thread);
	return true;
}

static void event_recall(const struct event *event, void *data)
{
	struct analysis *analysis = data;

	threads_take(&analysis->threads, event);
	if (meaning_is_dump(event->type->meaning))
		maps_take(&analysis->maps, event);
	spans_recall(&analysis->spans, event);
}

static void count_add(json_t *row, const char *key, uint64_t count)
{
	json_object_set_new(
		row, key,
		json_integer(json_integer_value(json_object_get(row, key)) + (json_int_t)count));
}

static void loss_count(struct analysis *analysis, const struct trace_loss *loss)
{
	char *stream = trace_loss_path(loss);
	json_t *row = g_hash_table_lookup(analysis->losses, stream);

	if (!row)
		row = json_pack("{so si si si}", "stream", wire_text(stream), "events", 0,
				"packets", 0, "gaps", 0);
	g_hash_table_insert(analysis->losses, stream, row);
	count_add(row, loss->whole_packets ? "packets" : "events", loss->count);
	count_add(row, "gaps", 1);
}

static json_t *gap_row(const struct trace_loss *gap)
{
	bool ends = gap->end_ns != LOSS_OPEN;

	return json_pack("{so ss so so sI so?}", "cause", wire_text(gap->cause), "domain",
			 gap->kernel ? "kernel" : "user", "subject", wire_text(gap->subject),
			 "detail", wire_text(gap->detail), "at_ns", (json_int_t)gap->begin_ns,
			 "duration_ns", ends ? json_integer(gap->end_ns - gap->begin_ns) : NULL);
}

/* A loss is announced at the start of its window, so a span that ends later can ask about it. */
static bool loss_take(const struct trace_loss *loss, void *data)
{
	struct analysis *analysis = data;
	int64_t end_ns = loss->has_times ? loss->end_ns : INT64_MAX;

	/* In a trace with no event, times count from the first loss or gap. */
	if (!analysis->events.count && !analysis->events.first_ns && loss->has_times)
		analysis->events.first_ns = analysis->events.last_ns = loss->begin_ns;
	if (loss->cause)
		json_array_append_new(analysis->gaps, gap_row(loss));
	else
		loss_count(analysis, loss);
	analysis->lost_until_ns = MAX(analysis->lost_until_ns, end_ns);
	if (!loss->kernel)
		analysis->user_lost_until_ns = MAX(analysis->user_lost_until_ns, end_ns);
	return true;
}

/* A gap that began before the first event has a negative time. */
static void gaps_report(struct analysis *analysis)
{
	json_t *row;
	size_t i;

	json_array_foreach(analysis->gaps, i, row)
		count_add(row, "at_ns", -(uint64_t)events_origin_ns(&analysis->events));
	json_object_set_new(analysis->report, "gaps", analysis->gaps);
}

/* Returns how many events are known to be lost. */
static json_int_t losses_report(struct analysis *analysis)
{
	json_t *rows = json_array();
	json_int_t nr_lost = 0;
	GHashTableIter losses;
	void *row;

	g_hash_table_iter_init(&losses, analysis->losses);
	while (g_hash_table_iter_next(&losses, NULL, &row)) {
		nr_lost += json_integer_value(json_object_get(row, "events"));
		json_array_append_new(rows, row);
	}
	report_add_rows(analysis, "losses", rows, "events");
	return nr_lost;
}

/* Counts events by name. One name has a separate type in each user's trace and each snapshot. */
static void events_report(struct analysis *analysis, int64_t duration_ns)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
	json_t *rows = json_array(), *row;
	size_t i;

	for (i = 0; i < analysis->events.types->len; i++) {
		const struct event_type *type = analysis->events.types->pdata[i];

		if (!type->count)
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

static json_t *report_make(struct analysis *analysis, const char *folder)
{
	const struct events *events = &analysis->events;
	int64_t duration_ns = events->last_ns - events->first_ns;
	json_t *trace = json_pack("{so so? sI sI sI}", "path", wire_text(folder), "host",
				  events->host ? wire_text(events->host) : NULL, "begin_ns",
				  (json_int_t)events_origin_ns(events), "duration_ns",
				  (json_int_t)duration_ns, "events", (json_int_t)events->count);

	analysis->report = json_pack("{si so}", "weft_report", REPORT_FORMAT, "trace", trace);
	spans_abandon_all(&analysis->spans, &analysis->threads);
	events_report(analysis,
		      analysis->has_live_event ? events->last_ns - analysis->first_live_ns : 0);
	json_object_set_new(trace, "lost_events", json_integer(losses_report(analysis)));
	if (events->window.is_placed)
		count_add(trace, "from_ns",
			  (uint64_t)(events->first_ns - events_origin_ns(events)));
	if (events->nr_earlier_events)
		count_add(trace, "earlier_events", events->nr_earlier_events);
	if (events->nr_earlier_chunks)
		count_add(trace, "earlier_chunks", events->nr_earlier_chunks);
	gaps_report(analysis);
	stats_report(analysis);
	locks_report(analysis);
	syscalls_report(analysis);
	sched_report(analysis);
	heap_report(analysis);
	notes_report(analysis);
	return analysis->report;
}

static guint object_hash(const void *key)
{
	const struct object *object = key;

	return (guint)((object->address + (object->process << 20)) * 0x9e3779b97f4a7c15ULL >> 32);
}

static gboolean object_equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct object));
}

json_t *analysis_run(const char *folder, const struct report_options *options, GPtrArray *readings,
		     struct error *error)
{
	struct analysis *analysis = NEW(struct analysis);
	AUTO_FREE char *shown = text_escape(folder);

	analysis->options = *options;
	analysis->events = (struct events){ .take = event_take,
					    .take_loss = loss_take,
					    .recall = event_recall,
					    .data = analysis,
					    .naming_event = span_choice.naming_event,
					    .window = window_choice,
					    .show_progress = true };
	analysis->spans = (struct spans){ .opened = stats_opened,
					  .closed = stats_closed,
					  .data = analysis,
					  .choice = &span_choice,
					  .events = &analysis->events,
					  .maps = &analysis->maps };
	analysis->losses = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
	analysis->gaps = json_array();
	analysis->syscalls = g_hash_table_new(NULL, NULL);
	analysis->sites = g_hash_table_new(NULL, NULL);
	analysis->locks = g_hash_table_new_full(object_hash, object_equal, g_free, NULL);
	analysis->blocks = g_hash_table_new_full(object_hash, object_equal, g_free, NULL);
	analysis->lost_until_ns = analysis->user_lost_until_ns = INT64_MIN;
	threads_init(&analysis->threads, &analysis->events, sizeof(struct task));
	spans_init(&analysis->spans);
	g_ptr_array_add(readings, &analysis->events);
	if (events_read(&analysis->events, folder, error))
		return NULL;
	if (analysis->lacked_time)
		fail(error,
		     "the trace in \"%s\" has no clock, so nothing in it has a duration.\n"
		     "      \"weft view\" prints its events.",
		     shown);
	else if (events_are_empty(&analysis->events))
		events_fail_empty(&analysis->events, folder, error);
	else
		return report_make(analysis, folder);
	return NULL;
}
