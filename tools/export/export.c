// SPDX-License-Identifier: MIT
/* weft export: decides what becomes of each event, and on which track. */
#include <err.h>
#include <inttypes.h>
#include <string.h>

#include "tools/export/perfetto.h"
#include "tools/read/out-file.h"
#include "tools/read/spans.h"
#include "tools/view/choice.h"

enum {
	FLAG_PERFETTO = FLAG_READER_OWN
};

struct counter_track {
	const char *name;
	uint64_t id, value;
};

struct actor {
	struct span_thread base;
	uint64_t track;
	struct thread stated; /* as Perfetto has it */
	GArray *slices; /* those that are open on its track, the outermost first */
	GArray *counters;
};

/* A slice that is open. @mark identifies its span, and is 0 for a system call. */
struct open_slice {
	uint64_t mark;
	const char *name, *category;
};

struct exporter {
	struct events events;
	struct threads threads;
	struct maps maps;
	struct spans spans;
	struct perfetto perfetto;
	GHashTable *free_tracks; /* for each kind of keyed span, a GArray of ids */
	GArray *cpu_counters[MAX_CPUS];
	uint64_t last_mark, loss_track, other_track;
	bool has_system;
	bool in_span; /* the event at hand began or ended one */
};

static const char *output_path;
static bool wants_perfetto;

static uint64_t actor_track(struct exporter *exporter, struct actor *actor)
{
	if (!actor->track) {
		actor->stated = actor->base.thread;
		actor->track = perfetto_thread_track(&exporter->perfetto, &actor->stated);
		actor->slices = g_array_new(false, false, sizeof(struct open_slice));
	}
	return actor->track;
}

static void edge_write(struct exporter *exporter, uint64_t track, const struct open_slice *begun,
		       const struct event *fields)
{
	perfetto_slice(&exporter->perfetto,
		       &(struct slice){ track, begun ? SLICE_BEGIN : SLICE_END,
					exporter->events.last_ns, begun ? begun->name : NULL,
					begun ? begun->category : NULL, fields });
}

static void slice_push(struct exporter *exporter, struct actor *actor, struct open_slice slice,
		       const struct event *event)
{
	edge_write(exporter, actor_track(exporter, actor), &slice, event);
	g_array_append_val(actor->slices, slice);
}

/*
 * Ends the slice with @mark. Perfetto's slices must nest, so a slice that began inside this one and
 * is still open is cut in two.
 */
static void slice_pop(struct exporter *exporter, struct actor *actor, uint64_t mark,
		      const struct event *event)
{
	GArray *slices = actor->slices;
	guint at = slices ? slices->len : 0;

	while (at && g_array_index(slices, struct open_slice, at - 1).mark != mark)
		at--;
	if (!at)
		return;
	for (guint i = at; i < slices->len; i++)
		edge_write(exporter, actor->track, NULL, NULL);
	edge_write(exporter, actor->track, NULL, event);
	g_array_remove_index(slices, at - 1);
	for (guint i = at - 1; i < slices->len; i++)
		edge_write(exporter, actor->track, &g_array_index(slices, struct open_slice, i),
			   NULL);
}

/*
 * Ends the slice of an unfinished span. The outermost of several slices stays open, because ending
 * it would cut all the others in two.
 */
static void slice_abandon(struct exporter *exporter, struct actor *actor, uint64_t mark)
{
	if (actor->slices->len > 1 &&
	    g_array_index(actor->slices, struct open_slice, 0).mark == mark)
		g_array_remove_index(actor->slices, 0);
	else
		slice_pop(exporter, actor, mark, NULL);
}

static GArray *free_tracks_of(struct exporter *exporter, const struct span_kind *kind)
{
	GArray *tracks = g_hash_table_lookup(exporter->free_tracks, kind);

	if (!tracks) {
		tracks = g_array_new(false, false, sizeof(uint64_t));
		g_hash_table_insert(exporter->free_tracks, (void *)kind, tracks);
	}
	return tracks;
}

/* Spans that cross threads overlap freely, so each has a track to itself while it lasts. */
static void span_opened(struct span *span, void *data)
{
	struct exporter *exporter = data;
	struct open_slice slice = { .name = span_label(&exporter->spans, span, NULL)->name,
				    .category = "span" };
	GArray *tracks;

	exporter->in_span = true;
	if (!span->kind->keyed) {
		slice.mark = span->mark = ++exporter->last_mark;
		slice_push(exporter, (struct actor *)span->thread, slice, &span->begin);
		return;
	}
	tracks = free_tracks_of(exporter, span->kind);
	if (tracks->len) {
		span->mark = g_array_index(tracks, uint64_t, tracks->len - 1);
		g_array_set_size(tracks, tracks->len - 1);
	} else {
		span->mark = perfetto_named_track(&exporter->perfetto, 0, span->kind->name, false);
	}
	edge_write(exporter, span->mark, &slice, &span->begin);
}

static void span_closed(struct span *span, const struct event *end, struct thread *thread,
			void *data)
{
	struct exporter *exporter = data;

	exporter->in_span |= end != NULL;
	if (span->kind->keyed) {
		edge_write(exporter, span->mark, NULL, end);
		g_array_append_val(free_tracks_of(exporter, span->kind), span->mark);
	} else if (end) {
		/* The end of a call only repeats the fields of its start. */
		slice_pop(exporter, (struct actor *)span->thread, span->mark,
			  span->kind->pair || !end->type->meaning ? end : NULL);
	} else {
		slice_abandon(exporter, (struct actor *)span->thread, span->mark);
	}
}

static void counter_take(struct exporter *exporter, const struct event *event, struct actor *actor,
			 const struct counter_context *counter, uint64_t value)
{
	GArray **tracks = counter->of_cpu ? &exporter->cpu_counters[event->cpu] : &actor->counters;
	struct counter_track *track;
	guint i = 0;

	if (!*tracks)
		*tracks = g_array_new(false, true, sizeof(*track));
	while (i < (*tracks)->len &&
	       g_array_index(*tracks, struct counter_track, i).name != counter->name)
		i++;
	if (i == (*tracks)->len)
		g_array_set_size(*tracks, i + 1);
	track = &g_array_index(*tracks, struct counter_track, i);
	if (!track->id) {
		AUTO_FREE char *name = format_text("CPU %d %s", event->cpu, counter->name);

		track->name = counter->name;
		track->id = perfetto_named_track(&exporter->perfetto,
						 counter->of_cpu ? 0 : actor_track(exporter, actor),
						 counter->of_cpu ? name : counter->name, true);
	} else if (track->value == value) {
		return;
	}
	track->value = value;
	perfetto_counter(&exporter->perfetto, track->id, event->time_ns, value);
}

static void counters_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	for (unsigned int i = 0; i < event->type->nr_counters; i++) {
		const struct counter_context *counter = &event->type->counters[i];
		uint64_t value;

		if ((counter->of_cpu ? event->cpu >= 0 : actor != NULL) &&
		    event_counter(event, i, &value) && !event_is_replayed(event))
			counter_take(exporter, event, actor, counter, value);
	}
}

static void instant_write(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	if (!actor && !exporter->other_track)
		exporter->other_track =
			perfetto_named_track(&exporter->perfetto, 0, "kernel", false);
	perfetto_slice(&exporter->perfetto, &(struct slice){ actor ? actor_track(exporter, actor) :
								     exporter->other_track,
							     SLICE_INSTANT, event->time_ns,
							     event->type->name, "event", event });
}

static bool is_in_call(const struct actor *actor)
{
	const GArray *slices = actor->slices;

	return slices && slices->len &&
	       !g_array_index(slices, struct open_slice, slices->len - 1).mark;
}

/* System calls are slices like spans: Perfetto's own form of them needs numbers, not names. */
static void call_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	bool was_in_call = is_in_call(actor), entry = event->type->meaning == MEANING_SYSCALL_ENTRY;

	/* Some calls never return, and the exit of another may be lost. */
	if (was_in_call)
		slice_pop(exporter, actor, 0, entry ? NULL : event);
	spans_take(&exporter->spans, event, &actor->base.thread);
	if (entry)
		slice_push(exporter, actor,
			   (struct open_slice){ 0, event->type->subject, "syscall" }, event);
	else if (!was_in_call)
		instant_write(exporter, event, actor);
}

static void other_take(struct exporter *exporter, const struct event *event, struct thread *thread)
{
	struct actor *actor = (struct actor *)thread;

	if (actor && !event->type->kernel && is_in_call(actor) && !event_is_replayed(event))
		slice_pop(exporter, actor, 0, NULL);
	exporter->in_span = false;
	spans_take(&exporter->spans, event, thread);
	if (event->type->kernel && event->cpu >= 0)
		perfetto_kernel_event(&exporter->perfetto, event, thread);
	else if (!exporter->in_span)
		instant_write(exporter, event, actor);
}

static bool event_take(const struct event *event, void *data)
{
	struct exporter *exporter = data;
	struct thread *thread = threads_take(&exporter->threads, event);
	enum meaning meaning = event->type->meaning;

	/* Without the release, Perfetto reads a task's state as Linux 4.4 had it. */
	if (!exporter->has_system && exporter->events.kernel_release) {
		perfetto_system(&exporter->perfetto, exporter->events.kernel_release,
				exporter->events.kernel_version);
		exporter->has_system = true;
	}
	if (meaning_is_dump(meaning))
		maps_take(&exporter->maps, event);
	if (thread && (meaning == MEANING_SYSCALL_ENTRY || meaning == MEANING_SYSCALL_EXIT))
		call_take(exporter, event, (struct actor *)thread);
	else
		other_take(exporter, event, thread);
	counters_take(exporter, event, (struct actor *)thread);
	return !ferror(exporter->perfetto.out);
}

static void event_recall(const struct event *event, void *data)
{
	struct exporter *exporter = data;

	threads_take(&exporter->threads, event);
	if (meaning_is_dump(event->type->meaning))
		maps_take(&exporter->maps, event);
	spans_recall(&exporter->spans, event);
}

/* Gaps may overlap, so each has a track of its own. An open one is a slice that never ends. */
static void gap_write(struct exporter *exporter, const struct trace_loss *gap)
{
	AUTO_FREE char *name = format_text("%s: %s", gap->cause, gap->subject);
	struct slice slice = { perfetto_named_track(&exporter->perfetto, 0, "gaps", false),
			       SLICE_BEGIN,
			       gap->begin_ns,
			       name,
			       "gap",
			       NULL };

	perfetto_slice(&exporter->perfetto, &slice);
	if (gap->end_ns != LOSS_OPEN)
		perfetto_slice(
			&exporter->perfetto,
			&(struct slice){ slice.track, SLICE_END, gap->end_ns, NULL, NULL, NULL });
}

static bool loss_take(const struct trace_loss *loss, void *data)
{
	struct exporter *exporter = data;
	AUTO_FREE char *count = format_text("%" PRIu64, loss->count);
	AUTO_FREE char *path = trace_loss_path(loss);
	AUTO_FREE char *name = format_text("lost %s %s of %s", loss->count ? count : "some",
					   loss->whole_packets ? "packets" : "events", path);

	if (loss->cause) {
		gap_write(exporter, loss);
		return true;
	}
	if (!exporter->loss_track)
		exporter->loss_track =
			perfetto_named_track(&exporter->perfetto, 0, "lost events", false);
	perfetto_slice(&exporter->perfetto,
		       &(struct slice){ exporter->loss_track, SLICE_INSTANT,
					loss->has_times ? loss->begin_ns : exporter->events.last_ns,
					name, "loss", NULL });
	return true;
}

/* A thread may have got its lasting name, by exec, only after its first event. */
static void names_write(struct exporter *exporter)
{
	for (guint i = 0; i < exporter->threads.all->len; i++) {
		struct actor *actor = exporter->threads.all->pdata[i];
		const struct thread *thread = &actor->base.thread;

		if (!actor->track)
			continue;
		if (strcmp(actor->stated.name, thread->name) != 0) {
			memcpy(actor->stated.name, thread->name, sizeof(thread->name));
			perfetto_thread_restate(&exporter->perfetto, actor->track, &actor->stated);
		}
		if (thread->pid == thread->tid && *thread->name)
			perfetto_process(&exporter->perfetto, thread->pid, thread->name);
	}
}

static void export_take_flag(int key, const char *value)
{
	if (key == 'o')
		output_path = value;
	else if (key == FLAG_PERFETTO)
		wants_perfetto = true;
	else
		choice_take_flag(key, value);
}

static int export_run(int argc, char **argv)
{
	static struct exporter exporter = {
		.events = { .take = event_take,
			    .take_loss = loss_take,
			    .recall = event_recall,
			    .data = &exporter,
			    .show_progress = true },
		.spans = { .opened = span_opened,
			   .closed = span_closed,
			   .data = &exporter,
			   .choice = &span_choice,
			   .events = &exporter.events,
			   .maps = &exporter.maps },
		.perfetto.maps = &exporter.maps,
	};
	const char *folder;
	struct error error;

	operands_expect(argc, argv, 0, 1, "one folder");
	choice_check();
	if (!wants_perfetto)
		usage_error("\"export\" needs a format: --perfetto");
	if ((!output_path || !strcmp(output_path, "-")) && isatty(STDOUT_FILENO))
		usage_error("the export is binary, so name a file with -o");
	folder = choice_folder(argc ? argv[0] : NULL);
	exporter.perfetto.out = out_file_open(output_path ? output_path : "-");
	exporter.free_tracks = g_hash_table_new(NULL, NULL);
	threads_init(&exporter.threads, &exporter.events, sizeof(struct actor));
	spans_init(&exporter.spans);
	exporter.events.naming_event = span_choice.naming_event;
	exporter.events.window = window_choice;
	if (events_read(&exporter.events, folder, &error) ||
	    (events_are_empty(&exporter.events) &&
	     events_fail_empty(&exporter.events, folder, &error)))
		errx(EXIT_FAILURE, "%s", error.text);
	names_write(&exporter);
	perfetto_flush(&exporter.perfetto);
	out_file_close(exporter.perfetto.out);
	return events_tell_damage(&exporter.events);
}

const struct command export_command = {
	.name = "export",
	.operands = "--perfetto [DIR|SESSION]",
	.summary = "Convert a trace for Perfetto's timeline and SQL engine",
	.flags =
		(const struct flag[]){
			{ "perfetto", FLAG_PERFETTO, NULL, "write Perfetto's protobuf" },
			{ "output", 'o', "FILE", "write it here (default: standard output)" },
			SPAN_FLAGS,
			WINDOW_FLAGS,
			SYMBOL_FLAGS,
			{ 0 },
		},
	.take_flag = export_take_flag,
	.run = export_run,
};
