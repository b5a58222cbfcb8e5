// SPDX-License-Identifier: MIT
/* weft export: reads the trace, and hands each event to the parts that it concerns. */
#include <err.h>

#include "tools/export/exporter.h"
#include "tools/export/folded.h"
#include "tools/read/out-file.h"
#include "tools/view/choice.h"

enum {
	FLAG_PERFETTO = FLAG_READER_OWN,
	FLAG_FOLDED,
	FLAG_WAITING,
};

static const char *output_path;
static bool wants_perfetto, wants_folded, wants_waits;

static void event_recall(const struct event *event, void *data)
{
	struct exporter *exporter = data;

	threads_take(&exporter->threads, event);
	if (meaning_is_dump(event->type->meaning))
		maps_take(&exporter->maps, event);
	if (meaning_is_stack_name(event->type->meaning))
		samples_take(exporter, event, NULL);
	schedule_recall(exporter, event);
	spans_recall(&exporter->spans, event);
}

static bool event_take(const struct event *event, void *data)
{
	struct exporter *exporter = data;
	const struct events *events = &exporter->events;
	struct actor *actor = (struct actor *)threads_take(&exporter->threads, event);
	struct event renumbered;

	if (unlikely(event->type->machine->has_others)) {
		renumbered = *event;
		renumbered.cpu = (int)cpu_shown(event, event->cpu);
		event = &renumbered;
	}
	/* Without the release, Perfetto reads a task's state as Linux 4.4 had it. */
	if (events->kernel_release && !exporter->has_system) {
		perfetto_system(&exporter->perfetto, events->kernel_release,
				events->kernel_version ? events->kernel_version : "");
		exporter->has_system = true;
	}
	if (actor && !event->type->kernel &&
	    (meaning_is_of_thread(event->type->meaning) ||
	     machine_is_observed(event->type->machine)))
		schedule_observe(exporter, event, actor);
	if (unlikely(meaning_is_of_thread(event->type->meaning)))
		return !exporter->perfetto.write_errno;
	if (unlikely(meaning_is_of_stacks(event->type->meaning))) {
		samples_take(exporter, event, actor);
		return !exporter->perfetto.write_errno;
	}
	if (meaning_is_dump(event->type->meaning))
		maps_take(&exporter->maps, event);
	if (event->type->kernel && event->cpu >= 0) {
		schedule_take(exporter, event, actor);
	} else if (exporter->sched.has_events && !events->nr_kernel_streams) {
		/* The programs' events go on after the kernel's have ended. */
		schedule_forget(exporter, exporter->sched.last_ns, exporter->sched.last_ns);
	}
	slices_take(exporter, event, actor);
	if (event->type->nr_counters)
		counters_take(exporter, event, actor);
	return !exporter->perfetto.write_errno;
}

static void exporter_init(struct exporter *exporter, FILE *out)
{
	exporter->events = (struct events){ .take = event_take,
					    .take_loss = losses_take,
					    .take_left_out = left_out_take,
					    .recall = event_recall,
					    .align = choice_align_aloud,
					    .naming_event = span_choice.naming_event,
					    .window = window_choice,
					    .data = exporter,
					    .map_hooks = maps_hooks(&exporter->maps),
					    .show_progress = true };
	exporter->spans = (struct spans){ .choice = &span_choice,
					  .events = &exporter->events,
					  .maps = &exporter->maps,
					  .threads = &exporter->threads };
	exporter->ftrace.perfetto = &exporter->perfetto;
	exporter->ftrace.fields = &exporter->fields;
	threads_init(&exporter->threads, &exporter->events, sizeof(struct actor));
	perfetto_init(&exporter->perfetto, out);
	fields_init(&exporter->fields, &exporter->perfetto, &exporter->maps);
	slices_init(exporter);
	schedule_init(exporter);
}

static void exporter_finish(struct exporter *exporter)
{
	actors_finish(exporter);
	ftrace_flush(&exporter->ftrace);
	perfetto_flush(&exporter->perfetto);
	/* Whoever finds the stream's error takes its cause from errno. */
	errno = exporter->perfetto.write_errno;
	out_file_close(exporter->perfetto.out);
}

static void export_take_flag(int key, const char *value)
{
	if (key == 'o')
		output_path = value;
	else if (key == FLAG_PERFETTO)
		wants_perfetto = true;
	else if (key == FLAG_FOLDED)
		wants_folded = true;
	else if (key == FLAG_WAITING)
		wants_waits = true;
	else
		choice_take_flag(key, value);
}

static int export_run(int argc, char **argv)
{
	static struct exporter exporter;
	const char *folder;
	struct error error;

	choice_check();
	if (wants_perfetto == wants_folded)
		usage_error("\"export\" needs one format: --perfetto or --folded");
	if (wants_waits && !wants_folded)
		usage_error("--waiting goes with --folded");
	if (wants_perfetto && (!output_path || !strcmp(output_path, "-")) && isatty(STDOUT_FILENO))
		usage_error("the export is binary, so name a file with -o");
	folder = choice_folders(argc, argv);
	if (wants_folded)
		return folded_export(folder, out_file_open(output_path ? output_path : "-"),
				     wants_waits);
	exporter_init(&exporter, out_file_open(output_path ? output_path : "-"));
	if (events_read(&exporter.events, folder, &error) ||
	    (events_are_empty(&exporter.events) &&
	     events_fail_empty(&exporter.events, folder, &error)))
		errx(EXIT_FAILURE, "%s", error.text);
	exporter_finish(&exporter);
	return events_tell_damage(&exporter.events);
}

const struct command export_command = {
	.name = "export",
	.operands = "--perfetto|--folded [DIR...|SESSION]",
	.summary = "Convert a trace for Perfetto's timeline, or for flame graphs",
	.flags =
		(const struct flag[]){
			{ "perfetto", FLAG_PERFETTO, NULL, "write Perfetto's protobuf" },
			{ "folded", FLAG_FOLDED, NULL,
			  "write stacks, with their numbers of samples" },
			{ "waiting", FLAG_WAITING, NULL,
			  "write those of waits, with microseconds" },
			{ "output", 'o', "FILE", "write it here (default: standard output)" },
			SPAN_FLAGS,
			WINDOW_FLAGS,
			ALIGN_FLAGS,
			SYMBOL_FLAGS,
			{ 0 },
		},
	.take_flag = export_take_flag,
	.run = export_run,
};
