// SPDX-License-Identifier: MIT
#include "tools/read/events.h"

#include <err.h>
#include <inttypes.h>

#include <uapi/event.h>

#include "daemon/base/nearest.h"
#include "daemon/base/recording-files.h"
#include "tools/cli/text.h"
#include "tools/decode/find.h"
#include "tools/read/absences.h"
#include "tools/read/census.h"
#include "tools/read/gaps.h"
#include "tools/read/progress.h"

#define MAX_NAMED_DAMAGES 20
#define MAX_OPENINGS 100

struct pass {
	struct events *events;
	struct reader_hooks hooks;
	struct census census;
	GArray *stored_losses; /* that are still to be announced, the earliest last */
	struct progress progress;
	/* An event from the first time until before the second needs nothing but to be taken. */
	int64_t plain_from_ns, plain_until_ns;
	bool is_stopped;
};

static void stream_take(const struct stream_facts *stream, enum stream_stage stage, void *data)
{
	census_take(&((struct pass *)data)->census, stream, stage);
}

static void damage_take(const char *message, void *data)
{
	struct events *events = ((struct pass *)data)->events;

	if (events->nr_damages++ < MAX_NAMED_DAMAGES)
		g_string_append_printf(events->damages, "%s\n", message);
}

void events_forget_damage(struct events *events)
{
	events->nr_damages = 0;
	g_string_truncate(events->damages, 0);
}

int events_tell_damage(struct events *events)
{
	g_auto(GStrv) messages = NULL;

	if (!events->nr_damages)
		return EXIT_SUCCESS;
	fflush(stdout);
	messages = g_strsplit(events->damages->str, "\n", 0);
	for (char **message = messages; **message; message++)
		warnx("%s", *message);
	if (events->nr_damages > MAX_NAMED_DAMAGES)
		warnx("%" PRIu64 " more places are damaged.",
		      events->nr_damages - MAX_NAMED_DAMAGES);
	fprintf(stderr, "      The rest was read. If this is a copy, copy it again.%s\n",
		strstr(events->damages->str, "\" is cut short") ?
			" After a crash, run \"weft recover\"." :
			"");
	events_forget_damage(events);
	return EXIT_FAILURE;
}

static void machines_blind(struct events *events, const struct trace_loss *loss)
{
	int64_t end_ns = loss->has_times ? loss->end_ns : INT64_MAX;

	for (guint i = 0; i < events->machines->len; i++) {
		struct machine *machine = events->machines->pdata[i];
		struct blindness *blind = &machine->blind[loss->kernel];
		int64_t begin_ns = loss->has_times ? loss->begin_ns : events->last_ns;

		if (!loss_concerns(loss, events->machines, machine) ||
		    begin_ns > events->window.end_ns)
			continue;
		if (events->blinded && events->count && begin_ns > blind->until_ns)
			events->blinded(machine, loss->kernel, begin_ns, events->data);
		blind->count++;
		blind->until_ns = MAX(blind->until_ns, end_ns);
		machine->blind_until_ns = MAX(machine->blind_until_ns, end_ns);
		if (end_ns >= MAX(events->window.begin_ns, machine->covered_from_ns[loss->kernel]))
			blind->lost_until_ns = MAX(blind->lost_until_ns, end_ns);
	}
}

/* A pause is no loss to tell of, yet it hides events as one does. */
static const char pause_cause[] = "pause";

static void pauses_add(struct pass *pass)
{
	const GArray *pauses = pass->events->lives.pauses;

	for (guint i = 0; i < 2 * pauses->len; i++) {
		const struct pause *pause = &g_array_index(pauses, struct pause, i / 2);
		const struct trace_loss added = { .kernel = i % 2,
						  .host = pause->host,
						  .boot_id = pause->boot_id,
						  .has_times = true,
						  .begin_ns = pause->begin_ns,
						  .end_ns = pause->end_ns,
						  .cause = pause_cause };

		g_array_append_val(pass->stored_losses, added);
	}
}

/* What the trace says after a pause has begun was recorded after its end. */
static void maps_take_loss(struct events *events, const struct trace_loss *loss)
{
	bool is_pause = loss->cause == pause_cause || loss->cause == cause_maps_left_out;
	int64_t until_ns = is_pause ? loss->begin_ns : loss->end_ns;

	if (loss->cause == cause_left_out)
		return;
	for (guint i = 0; events->map_hooks.maps && !loss->kernel && i < events->machines->len;
	     i++) {
		if (loss_concerns(loss, events->machines, events->machines->pdata[i]))
			events->map_hooks.blind(events->map_hooks.maps, events->machines->pdata[i],
						loss->has_times ? until_ns : INT64_MAX);
	}
}

static bool loss_hand_over(struct pass *pass, const struct trace_loss *loss)
{
	struct events *events = pass->events;

	if (loss_blinds(loss)) {
		maps_take_loss(events, loss);
		if (events->blinded || loss->cause != pause_cause)
			machines_blind(events, loss);
	}
	if (loss->cause == pause_cause)
		return true;
	if (loss->has_times &&
	    (loss->end_ns < events->window.begin_ns || loss->begin_ns > events->window.end_ns))
		return true;
	if (loss_is_left_out(loss)) {
		pass->is_stopped =
			events->take_left_out && !events->take_left_out(loss, events->data);
		return !pass->is_stopped;
	}
	events->nr_losses++;
	pass->is_stopped = !events->take_loss(loss, events->data);
	return !pass->is_stopped;
}

/* Hands over the stored gaps and losses that begin by @ns. Returns false to end the reading. */
static bool stored_losses_announce(struct pass *pass, int64_t ns)
{
	GArray *losses = pass->stored_losses;

	pass->plain_until_ns = pass->events->window.end_ns;
	while (losses->len) {
		struct trace_loss next = g_array_index(losses, struct trace_loss, losses->len - 1);

		if (next.begin_ns > ns) {
			pass->plain_until_ns = MIN(pass->plain_until_ns, next.begin_ns);
			break;
		}
		g_array_set_size(losses, losses->len - 1);
		if (!loss_hand_over(pass, &next))
			return false;
	}
	return true;
}

static bool loss_take(const struct trace_loss *own, void *data)
{
	struct trace_loss loss = *own;

	clock_convert_loss(&loss);
	return (!loss.has_times || stored_losses_announce(data, loss.begin_ns)) &&
	       loss_hand_over(data, &loss);
}

static NOINLINE struct event_type *type_add(struct events *events, struct event_layout *layout)
{
	layout->type = event_type_new(layout, machine_get(events->machines, layout->trace));
	g_ptr_array_add(events->types, layout->type);
	return layout->type;
}

static struct event event_begin(const struct event_run *run)
{
	return (struct event){ .cpu = run->cpu,
			       .has_time = run->stream->has_time,
			       .is_from_dump = run->stream->is_dump };
}

/* Sets what the events of one run do not share. */
ALWAYS_INLINE void event_fill(struct events *events, struct event *event,
			      const struct event_run *run, const struct event_mark *mark)
{
	struct event_layout *layout = run->layouts[mark->id];

	event->type = likely(layout->type) ? layout->type : type_add(events, layout);
	event->context = run->bytes + mark->offset;
	event->payload = likely(event->type->is_fixed) ?
				 event->context + event->type->context_bytes :
				 field_end((struct field_ref){ layout->context, event->context });
	event->time_ns = mark->time_ns;
}

ALWAYS_INLINE bool events_hand_over(struct pass *pass, struct event_run *run, int64_t until_ns)
{
	const struct event_mark *mark = run->next;
	struct events *events = pass->events;
	struct event event = event_begin(run);
	bool goes_on;

	do {
		event_fill(events, &event, run, mark++);
		events->last_ns = event.time_ns;
		event.type->count++;
		goes_on = events->take(&event, events->data);
	} while (likely(goes_on) && mark != run->end && mark->time_ns <= until_ns);
	events->count += (size_t)(mark - run->next);
	progress_step(&pass->progress, (size_t)(mark - run->next), event.time_ns);
	pass->is_stopped = !goes_on;
	run->next = mark;
	return goes_on;
}

/* Takes one event. */
static NOINLINE bool unusual_event_take(struct pass *pass, struct event_run *run)
{
	const struct event_mark *mark = run->next;
	struct events *events = pass->events;
	struct event event = event_begin(run);

	if (mark->time_ns > events->window.end_ns) {
		events->is_over = true;
		return false;
	}
	if (!stored_losses_announce(pass, mark->time_ns))
		return false;
	if (run->is_repeat || mark->time_ns < events->window.begin_ns) {
		if (run->layouts[mark->id]->recall) {
			event_fill(events, &event, run, mark);
			events->recall(&event, events->data);
		}
		run->next++;
		return true;
	}
	if (!events->count)
		events->first_ns = mark->time_ns;
	pass->plain_from_ns = events->window.begin_ns;
	return events_hand_over(pass, run, INT64_MIN);
}

static bool run_take(struct event_run *run, int64_t until_ns, void *data)
{
	struct pass *pass = data;
	int64_t ns = run->next->time_ns;

	if (unlikely(ns < pass->plain_from_ns || ns >= pass->plain_until_ns || run->is_repeat))
		return unusual_event_take(pass, run);
	return events_hand_over(pass, run, MIN(until_ns, pass->plain_until_ns - 1));
}

/* Streams whose metadata has gone cannot be read at all. */
static void orphan_note(struct pass *pass, const struct trace_folder *folder)
{
	AUTO_FREE char *shown = text_escape(folder->path);
	AUTO_FREE char *message = format_text("\"%s\" has streams, but no metadata.", shown);
	int64_t first_ns = reader_first_ns(pass->events->reader);
	const struct trace_loss gap = {
		.kernel = !strcmp(basename(folder->path), "kernel"),
		.has_times = true,
		.begin_ns = first_ns == INT64_MAX ? 0 : first_ns,
		.end_ns = LOSS_OPEN,
		.stream = "",
		.cause = "damaged",
		.subject = g_intern_string(folder->path),
		.detail = "The folder has no metadata.",
	};

	damage_take(message, pass);
	g_array_append_val(pass->stored_losses, gap);
}

/* Among several recordings, each has its own mark, which concerns its own machine. */
static void unfinished_parts_add(struct pass *pass, const char *folder)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GArray *losses = pass->stored_losses;

	if (!*further_roots)
		g_hash_table_add(seen, g_canonicalize_filename(folder, NULL));
	for (guint i = 0; i < pass->census.streams->len; i++) {
		const struct stream_facts *stream = pass->census.streams->pdata[i];
		const struct trace_facts *trace = stream->channel->trace;
		const char *end = g_strrstr(stream->path, trace->kernel ? "/kernel/" : "/ust/");
		char *root = end ? g_strndup(stream->path, (size_t)(end - stream->path)) : NULL;
		guint first = losses->len;
		bool is_live = false;
		int64_t started_ns;

		if (root && g_hash_table_add(seen, root) &&
		    recording_is_unfinished(root, &started_ns, &is_live))
			stored_losses_add_unfinished(
				losses, root, clock_to_common(clock_map_of(trace), started_ns),
				reader_machine_end_ns(pass->events->reader, trace));
		pass->events->is_live |= is_live;
		for (guint j = first; j < losses->len; j++) {
			g_array_index(losses, struct trace_loss, j).host = trace->host;
			g_array_index(losses, struct trace_loss, j).boot_id = trace->boot_id;
		}
	}
}

/* Opens the reader, and collects all that is known to be missing before it runs. */
static int pass_open(struct pass *pass, const char *folder, bool shows_progress,
		     struct error *error)
{
	__attribute__((cleanup(found_traces_free))) struct found_traces found;
	struct events *events = pass->events;
	AUTO_FREE char *observed = format_text("%s/" OBSERVED_TRACE, folder);
	int64_t started_ns, observed_ns;
	bool is_unfinished, lacks_observed;

	g_array_set_size(pass->stored_losses, 0);
	if (traces_find(folder, &found, error) ||
	    kept_read(&events->kept, pass->stored_losses, &found, error) ||
	    stored_losses_read(pass->stored_losses, folder, found.gaps, &pass->hooks, error))
		return -1;
	for (guint i = 0; i < pass->stored_losses->len; i++)
		clock_convert_loss(&g_array_index(pass->stored_losses, struct trace_loss, i));
	is_unfinished =
		!*further_roots && recording_is_unfinished(folder, &started_ns, &events->is_live);
	lacks_observed = recording_is_unfinished(observed, &observed_ns, &(bool){ false });
	events->reader = reader_open(folder, found.traces, &pass->hooks,
				     shows_progress || is_unfinished || lacks_observed, error);
	if (!events->reader)
		return -1;
	if (is_unfinished)
		stored_losses_add_unfinished(pass->stored_losses, folder, started_ns,
					     reader_end_ns(events->reader));
	if (lacks_observed) {
		int64_t end_ns = reader_end_ns(events->reader);

		stored_losses_add_unobserved(pass->stored_losses, end_ns == INT64_MIN ?
									  observed_ns :
									  MIN(observed_ns, end_ns));
	}
	if (events->machines->len > 1 || *further_roots)
		unfinished_parts_add(pass, folder);
	absences_add(pass->stored_losses, pass->census.streams, folder);
	for (guint i = 0; i < found.orphans->len; i++)
		orphan_note(pass, found.orphans->pdata[i]);
	return 0;
}

static int pass_open_settled(struct pass *pass, const char *folder, bool shows_progress,
			     struct error *error)
{
	error->code = NULL;
	for (int tries = 1; pass_open(pass, folder, shows_progress, error); tries++) {
		if (g_strcmp0(error->code, READER_MOVED) || tries == MAX_OPENINGS)
			return -1;
		error->code = NULL;
	}
	return 0;
}

/* Aligns the machines that the opening has found, and forgets all that it has dated. */
static void pass_align(struct pass *pass, const char *folder)
{
	struct events *events = pass->events;

	g_clear_pointer(&events->reader, reader_close);
	events->align(folder, events);
	for (guint i = 0; i < events->machines->len; i++) {
		struct machine *machine = events->machines->pdata[i];

		machine->clock = clock_map_find(machine->host, machine->boot_id);
		machine->covered_from_ns[0] = machine->covered_from_ns[1] = 0;
	}
	events_forget_damage(events);
	census_free(&pass->census);
	census_init(&pass->census, events);
}

static int pass_run(struct pass *pass, const char *folder, struct error *error)
{
	struct events *events = pass->events;
	bool shows_progress = events->show_progress && isatty(STDERR_FILENO);
	int err;

	pass->hooks = (struct reader_hooks){ run_take, loss_take, stream_take, damage_take, pass };
	if (events->align)
		clock_maps = NULL;
	if (pass_open_settled(pass, folder, shows_progress, error))
		return -1;
	if (events->align && events->machines->len > 1) {
		pass_align(pass, folder);
		if (pass_open_settled(pass, folder, shows_progress, error))
			return -1;
	}
	if (events->map_hooks.maps)
		events->map_hooks.begin(events->map_hooks.maps, folder);
	if (events->blinded || events->map_hooks.maps) {
		lives_read(&events->lives, folder);
		pauses_add(pass);
	}
	census_finish(&pass->census);
	stored_losses_sort(pass->stored_losses);
	window_place(&events->window, events->reader);

	progress_begin(&pass->progress, shows_progress ? events->reader : NULL,
		       events->window.end_ns);
	err = reader_run(events->reader, events->window.begin_ns);
	if (!err && !pass->is_stopped)
		stored_losses_announce(pass, INT64_MAX);
	progress_end(&pass->progress);
	return err;
}

int events_read(struct events *events, const char *folder, struct error *error)
{
	g_autoptr(GArray) stored_losses = g_array_new(false, false, sizeof(struct trace_loss));
	struct pass pass = { .events = events,
			     .stored_losses = stored_losses,
			     .plain_from_ns = INT64_MAX };
	int err;

	if (!events->types) {
		events->types = g_ptr_array_new_with_free_func(event_type_free);
		events->declared_names = g_hash_table_new(g_str_hash, g_str_equal);
		events->damages = g_string_new("");
		events->kernel_snapshots = g_ptr_array_new();
		events->machines = g_ptr_array_new();
		events->id_spaces = g_hash_table_new(g_str_hash, g_str_equal);
	}
	g_ptr_array_set_size(events->types, 0);
	g_clear_pointer(&events->reader, reader_close);
	census_init(&pass.census, events);
	err = pass_run(&pass, folder, error);
	census_free(&pass.census);
	return err;
}

int events_fail_empty(const struct events *events, const char *folder, struct error *error)
{
	AUTO_FREE char *shown = text_escape(folder);

	if (events->kept.is_sieved && !events->window.is_placed)
		return fail(error,
			    "the trace in \"%s\" has no events, since --slower-than kept no span.\n"
			    "      \"weft report\" gives the number of spans, and their times.",
			    shown);
	if (events->window.is_placed)
		return fail(error,
			    "the flags select none of the events in \"%s\".\n"
			    "      \"weft report\" with no flags says how long the trace is.",
			    shown);
	return fail(error,
		    "the trace in \"%s\" has no events.\n"
		    "      \"weft list PROGRAM\" shows the events that a program can record.",
		    shown);
}

char *events_suggest(const struct events *events, const char *name)
{
	struct nearest nearest = { .wanted = name };
	GHashTableIter names;
	void *declared;

	g_hash_table_iter_init(&names, events->declared_names);
	while (strlen(name) <= WEFT_MAX_NAME && g_hash_table_iter_next(&names, &declared, NULL)) {
		if (strlen(declared) <= WEFT_MAX_NAME)
			nearest_consider(declared, &nearest);
	}
	return nearest.count ? format_text(" Did you mean \"%s\"?", nearest.names[0]) :
			       must(strdup(""));
}
