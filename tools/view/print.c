// SPDX-License-Identifier: MIT
#include "tools/view/print.h"

#include <err.h>
#include <string.h>

#include "lib/shared/rules.h"
#include "tools/cli/text.h"
#include "tools/read/threads.h"
#include "tools/view/choice.h"
#include "tools/view/line.h"

#define WRITE_BYTES (64 * KIB)

struct view {
	struct view_options options;
	struct events events;
	struct threads threads;
	struct maps maps;
	struct lines lines;
	GHashTable *wanted_names; /* for each interned name, whether a glob matches it */
	int write_errno;
};

static bool name_is_wanted(struct view *view, const char *name)
{
	void *wanted = NULL;
	json_t *glob;
	size_t i;

	if (g_hash_table_lookup_extended(view->wanted_names, name, NULL, &wanted))
		return wanted;
	json_array_foreach(view->options.events, i, glob) {
		AUTO_FREE char *text = wire_bytes(glob);

		if (weft_glob_matches(text, strlen(text), name, strlen(name)))
			wanted = view;
	}
	g_hash_table_insert(view->wanted_names, (void *)name, wanted);
	return wanted;
}

static bool thread_is_wanted(const struct view *view, const struct thread *thread)
{
	return thread && ((thread->pid && ids_have(view->options.pids, thread->pid)) ||
			  ids_have(view->options.tids, thread->tid));
}

/* An event belongs to the thread that fired it, and to one that it wakes or switches to. */
static bool task_is_wanted(struct view *view, const struct event *event)
{
	enum meaning meaning = event->type->meaning;
	int other = meaning == MEANING_SWITCH				   ? NEXT_TID :
		    meaning == MEANING_WAKING || meaning == MEANING_WAKEUP ? WOKEN_TID :
									     -1;

	return thread_is_wanted(view, threads_take(&view->threads, event)) ||
	       ids_have(view->options.pids, event_context_integer(event, CONTEXT_VPID, -1)) ||
	       ids_have(view->options.tids, event_context_integer(event, CONTEXT_VTID, -1)) ||
	       (other >= 0 &&
		thread_is_wanted(view, threads_get(&view->threads, event,
						   event_integer(event, other), NULL)));
}

static bool event_is_wanted(struct view *view, const struct event *event)
{
	const struct view_options *options = &view->options;

	/* Test this first, because task_is_wanted() must see every event to follow the threads. */
	if ((options->pids || options->tids) && !task_is_wanted(view, event))
		return false;
	return !options->events || name_is_wanted(view, event->type->name);
}

/* Writes the lines so far, if they have @least_bytes. Returns false once a write has failed. */
static bool lines_write(struct view *view, size_t least_bytes)
{
	GString *text = view->lines.style.out;

	if (text->len < least_bytes)
		return true;
	if (!view->write_errno && fwrite(text->str, 1, text->len, stdout) != text->len)
		view->write_errno = errno;
	g_string_truncate(text, 0);
	return !view->write_errno;
}

static void names_take(struct view *view, const struct event *event)
{
	if (view->lines.stacks && meaning_is_stack_name(event->type->meaning))
		stacks_take_name(view->lines.stacks, event);
	maps_take(&view->maps, event);
}

static bool event_take(const struct event *event, void *data)
{
	struct view *view = data;
	struct field_style *style = &view->lines.style;

	style->maps = NULL;
	if (meaning_is_dump(event->type->meaning)) {
		names_take(view, event);
	} else if (view->maps.processes && !event->type->kernel && !view->options.no_symbols) {
		style->maps = &view->maps;
		style->process = event_process(event);
	}
	if (event_is_wanted(view, event))
		line_of_event(&view->lines, event);
	return lines_write(view, WRITE_BYTES);
}

static void event_recall(const struct event *event, void *data)
{
	struct view *view = data;

	if (meaning_is_dump(event->type->meaning))
		names_take(view, event);
	threads_take(&view->threads, event);
}

/* A lost event might have matched any selection, so only --begin and --end can hide a loss. */
static bool loss_take(const struct trace_loss *loss, void *data)
{
	struct view *view = data;

	line_of_loss(&view->lines, loss);
	return lines_write(view, WRITE_BYTES);
}

static bool left_out_take(const struct trace_loss *time, void *data)
{
	struct view *view = data;

	if (!time->kernel)
		line_of_left_out(&view->lines, time);
	return lines_write(view, WRITE_BYTES);
}

struct view *view_new(const struct view_options *options)
{
	struct view *view = NEW(struct view);

	/* The lines are gathered here, and need no second copy in the stream's buffer. */
	setvbuf(stdout, NULL, _IONBF, 0);
	view->options = *options;
	view->events = (struct events){ .take = event_take,
					.take_loss = loss_take,
					.take_left_out = left_out_take,
					.recall = event_recall,
					.align = choice_align_aloud,
					.data = view,
					.map_hooks = maps_hooks(&view->maps),
					.window = options->window,
					.show_progress = options->show_progress };
	threads_init(&view->threads, &view->events, sizeof(struct thread));
	lines_init(&view->lines, options->json, options->colour);
	view->lines.stacks = options->no_symbols ? NULL : stacks_new(STACKS_FULL);
	view->wanted_names = g_hash_table_new(NULL, NULL);
	return view;
}

int view_print(struct view *view, const char *folder, struct error *error)
{
	int err = events_read(&view->events, folder, error);

	lines_write(view, 0);
	return err;
}

struct events *view_events(struct view *view)
{
	return &view->events;
}

bool view_is_over(const struct view *view)
{
	return view->events.is_over || view->write_errno;
}

int view_finish(struct view *view, const char *folder)
{
	const struct events *events = &view->events;
	bool has_events = events->count || events->window.is_placed;
	AUTO_FREE char *shown = text_escape(folder);
	struct error error;
	int status;

	if (!has_events && events->nr_losses)
		warnx("the trace in \"%s\" has no events, only the marks of missing ones.", shown);
	else if (!has_events && events_fail_empty(events, folder, &error))
		warnx("%s", error.text);
	else if (!view->lines.nr_events)
		warnx("the flags select none of the events in \"%s\".\n"
		      "      \"weft report\" lists their names, and how long the trace is.",
		      shown);
	status = events_tell_damage(&view->events);
	errno = view->write_errno;
	return status;
}
