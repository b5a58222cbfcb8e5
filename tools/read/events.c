// SPDX-License-Identifier: MIT
#include "tools/read/events.h"

#include <err.h>
#include <inttypes.h>

#include <uapi/event.h>

#include "daemon/base/nearest.h"
#include "tools/cli/text.h"
#include "tools/decode/find.h"
#include "tools/read/gaps.h"
#include "tools/read/progress.h"

#define MAX_NAMED_DAMAGES 20

struct pass {
	struct events *events;
	GHashTable *sources; /* the stream that is being read for each source_key() */
	GArray *stored_losses; /* that are still to be announced, the earliest last */
	struct progress progress;
	/* An event from the first time until before the second needs nothing but to be taken. */
	int64_t plain_from_ns, plain_until_ns;
	bool is_stopped;
};

/* Reads N from a path such as "DIR/archives/BEGIN-END-N/ust/...". */
static bool chunk_number(const char *path, uint64_t *number)
{
	const char *name = path ? g_strrstr(path, "/archives/") : NULL;
	g_autoptr(GMatchInfo) match = NULL;
	g_autoptr(GRegex) pattern = NULL;
	g_autofree char *digits = NULL;

	if (!name)
		return false;
	pattern = g_regex_new("^/archives/(?:\\d{8}T\\d{6}[-+]\\d{4}-){2}(\\d+)/", G_REGEX_RAW, 0,
			      NULL);
	if (!g_regex_match(pattern, name, 0, &match))
		return false;
	digits = g_match_info_fetch(match, 1);
	*number = g_ascii_strtoull(digits, NULL, 10);
	return true;
}

static void least_keep(uint64_t *least, bool *has_any, uint64_t number)
{
	*least = *has_any ? MIN(*least, number) : number;
	*has_any = true;
}

static enum recall recall_choose(const struct events *events, const char *name,
				 enum meaning meaning)
{
	if (meaning_is_dump(meaning) || meaning == MEANING_FORK || meaning == MEANING_TASK_STATE ||
	    !g_strcmp0(name, events->naming_event))
		return RECALL_ALL;
	return meaning == MEANING_SWITCH ? RECALL_LATEST : RECALL_NONE;
}

static void channel_declare(struct events *events, const struct stream_facts *stream)
{
	const struct channel_layout *channel = stream->channel;
	const struct trace_facts *trace = channel->trace;
	uint64_t chunk;

	if (chunk_number(stream->path, &chunk))
		least_keep(&events->nr_earlier_chunks, &events->has_chunk, chunk);
	if (trace->is_snapshot)
		least_keep(&events->nr_earlier_events, &events->has_snapshot,
			   (uint64_t)trace->nr_earlier_events);
	if (!events->host)
		events->host = trace->host;
	if (trace->kernel && trace->has_coverage)
		g_ptr_array_add(events->kernel_snapshots, (void *)trace);
	if (trace->kernel) {
		events->kernel_release = trace->kernel_release;
		events->kernel_version = trace->kernel_version;
		events->lockdown = trace->lockdown;
	}
	for (uint32_t id = 0; id < channel->nr_ids; id++) {
		struct event_layout *layout = channel->events[id];
		enum meaning meaning;
		const char *subject;

		if (!layout)
			continue;
		meaning = meaning_find(layout->name, trace->kernel, &subject)->meaning;
		g_hash_table_add(events->declared_names, (void *)layout->name);
		events->declared_meanings[meaning] = true;
		layout->recall = recall_choose(events, layout->name, meaning);
	}
}

/*
 * Returns a key such as "host/ust/uid/0/64-bit/channel0_1", which is the same for this stream in
 * each snapshot of a session. Returns NULL if the stream has no such key.
 */
static char *source_key(const struct stream_facts *stream)
{
	const struct trace_facts *trace = stream->channel->trace;
	const char *path = g_strrstr(stream->path, trace->kernel ? "/kernel/" : "/ust/");

	return path && !stream->is_dump ? g_strconcat(trace->host ? trace->host : "", path, NULL) :
					  NULL;
}

static void stream_take(const struct stream_facts *stream, enum stream_stage stage, void *data)
{
	struct pass *pass = data;
	struct events *events = pass->events;
	g_autofree char *key = source_key(stream);
	const struct stream_facts *other = key ? g_hash_table_lookup(pass->sources, key) : NULL;

	if (stage == STREAM_DECLARED || stage == STREAM_EXTENDED) {
		events->nr_kernel_streams +=
			stream->channel->trace->kernel && stage == STREAM_DECLARED;
		if (!stream->channel->is_announced)
			channel_declare(events, stream);
		stream->channel->is_announced = true;
	} else if (stage == STREAM_ENDED) {
		events->nr_kernel_streams -= stream->channel->trace->kernel;
		if (other == stream)
			g_hash_table_remove(pass->sources, key);
	} else if (key) {
		events->has_overlap |= other && other->lineage != stream->lineage;
		g_hash_table_insert(pass->sources, g_steal_pointer(&key), (void *)stream);
	}
}

static void damage_take(const char *message, void *data)
{
	struct events *events = ((struct pass *)data)->events;

	if (events->nr_damages++ < MAX_NAMED_DAMAGES)
		g_string_append_printf(events->damages, "%s\n", message);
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
	fputs("      The rest was read. If this is a copy, copy it again; after a crash, run \"weft recover\".\n",
	      stderr);
	events->nr_damages = 0;
	g_string_truncate(events->damages, 0);
	return EXIT_FAILURE;
}

static bool loss_hand_over(struct pass *pass, const struct trace_loss *loss)
{
	struct events *events = pass->events;

	events->nr_kernel_losses += loss->kernel;
	if (loss->has_times &&
	    (loss->end_ns < events->window.begin_ns || loss->begin_ns > events->window.end_ns))
		return true;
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

static bool loss_take(const struct trace_loss *loss, void *data)
{
	return (!loss->has_times || stored_losses_announce(data, loss->begin_ns)) &&
	       loss_hand_over(data, loss);
}

static NOINLINE struct event_type *type_add(struct events *events, struct event_layout *layout)
{
	layout->type = event_type_new(layout);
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
	event->payload = field_end((struct field_ref){ layout->context, event->context });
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

static int pass_run(struct pass *pass, const char *folder, struct error *error)
{
	const struct reader_hooks hooks = { run_take, loss_take, stream_take, damage_take, pass };
	g_autoptr(GPtrArray) traces = pool_new(), gaps = pool_new();
	struct events *events = pass->events;
	bool shows_progress = events->show_progress && isatty(STDERR_FILENO), is_unfinished;
	int64_t started_ns;
	int err;

	is_unfinished = recording_is_unfinished(folder, &started_ns);
	if (traces_find(folder, traces, gaps, error) ||
	    stored_losses_read(pass->stored_losses, folder, gaps, &hooks, error))
		return -1;
	events->reader =
		reader_open(folder, traces, &hooks, shows_progress || is_unfinished, error);
	if (!events->reader)
		return -1;
	if (is_unfinished)
		stored_losses_add_unfinished(pass->stored_losses, folder, started_ns,
					     reader_end_ns(events->reader));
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
	g_autoptr(GHashTable) sources =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) stored_losses = g_array_new(false, false, sizeof(struct trace_loss));
	struct pass pass = { .events = events,
			     .sources = sources,
			     .stored_losses = stored_losses,
			     .plain_from_ns = INT64_MAX };

	if (!events->types) {
		events->types = g_ptr_array_new_with_free_func(event_type_free);
		events->declared_names = g_hash_table_new(g_str_hash, g_str_equal);
		events->damages = g_string_new("");
		events->kernel_snapshots = g_ptr_array_new();
	}
	g_ptr_array_set_size(events->types, 0);
	g_ptr_array_set_size(events->kernel_snapshots, 0);
	g_clear_pointer(&events->reader, reader_close);
	events->nr_kernel_streams = 0;
	return pass_run(&pass, folder, error);
}

int events_fail_empty(const struct events *events, const char *folder, struct error *error)
{
	AUTO_FREE char *shown = text_escape(folder);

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
