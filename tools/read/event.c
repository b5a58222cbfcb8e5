// SPDX-License-Identifier: MIT
#include "tools/read/event.h"

#include <string.h>

#include <uapi/counter.h>

#include "daemon/base/nearest.h"
#include "tools/cli/text.h"
#include "tools/read/gaps.h"
#include "tools/read/progress.h"

static const char *const context_names[NR_CONTEXT_SLOTS] = {
	"pid", "tid", "vpid", "vtid", "procname", "pid_ns", "ip", "callstack_user", "interrupt",
};

struct reading {
	struct events *events;
	GHashTable *stream_classes;
	GHashTable *sources; /* the stream that is being read for each source_key() */
	GArray *stored_losses; /* that are still to be announced */
	bool has_sorted_losses;
	struct progress progress;
	int64_t latest_ns;
	bool went_back;
};

static uint64_t member_count(const bt_field_class *structure)
{
	return structure ? bt_field_class_structure_get_member_count(structure) : 0;
}

static const char *member_name(const bt_field_class *structure, uint64_t index)
{
	return bt_field_class_structure_member_get_name(
		bt_field_class_structure_borrow_member_by_index_const(structure, index));
}

static int member_place(const bt_field_class *structure, const char *name)
{
	for (uint64_t i = 0; name && i < member_count(structure); i++) {
		if (!strcmp(member_name(structure, i), name + (*name == '?')))
			return (int)i;
	}
	return -1;
}

static const char *environment_text(const bt_stream *stream, const char *name)
{
	const bt_value *value = bt_trace_borrow_environment_entry_value_by_name_const(
		bt_stream_borrow_trace_const(stream), name);

	return value && bt_value_is_string(value) ? g_intern_string(bt_value_string_get(value)) :
						    NULL;
}

static bool stream_is_kernel(const bt_stream *stream)
{
	return !g_strcmp0(environment_text(stream, "domain"), "kernel");
}

static const char *class_name(const bt_event_class *class)
{
	const char *name = bt_event_class_get_name(class);

	return g_intern_string(name ? name : "(unnamed)");
}

static void counters_find(struct event_type *type, const bt_field_class *context)
{
	for (uint64_t i = 0; i < member_count(context) && type->nr_counters < MAX_COUNTERS; i++) {
		const char *name = member_name(context, i);
		bool of_cpu = g_str_has_prefix(name, "perf_cpu_");
		g_autofree char *shown = NULL;

		if (!of_cpu && !g_str_has_prefix(name, "perf_thread_"))
			continue;
		shown = g_strdelimit(g_strdup(strchr(name + strlen("perf_"), '_') + 1), "_", '-');
		type->counters[type->nr_counters++] =
			(struct counter_context){ g_intern_string(shown), of_cpu, (int)i };
	}
}

static struct event_type *type_new(const bt_event_class *class, bool kernel)
{
	const bt_stream_class *stream = bt_event_class_borrow_stream_class_const(class);
	const bt_field_class *payload = bt_event_class_borrow_payload_field_class_const(class);
	const bt_field_class *context =
		bt_stream_class_borrow_event_common_context_field_class_const(stream);
	struct event_type *type = g_new0(struct event_type, 1);
	const struct meaning_pattern *pattern;

	type->name = class_name(class);
	type->kernel = kernel;
	pattern = meaning_find(type->name, kernel, &type->subject);
	type->meaning = pattern->meaning;
	for (int i = 0; i < MAX_SLOTS; i++) {
		type->slots[i] = member_place(payload, pattern->fields[i]);
		if (type->slots[i] < 0 && pattern->fields[i] && *pattern->fields[i] != '?')
			type->meaning = MEANING_NONE;
	}
	for (int i = 0; i < NR_CONTEXT_SLOTS; i++)
		type->contexts[i] = member_place(context, context_names[i]);
	type->cpu_place = member_place(
		bt_stream_class_borrow_packet_context_field_class_const(stream), "cpu_id");
	counters_find(type, context);
	return type;
}

static void type_free(void *type)
{
	g_free(((struct event_type *)type)->span_uses);
	g_free(type);
}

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

static void earlier_find(struct events *events, const bt_stream *stream)
{
	int64_t nr_earlier = 0, end_ns;
	uint64_t chunk;

	if (chunk_number(bt_stream_get_name(stream), &chunk))
		least_keep(&events->nr_earlier_chunks, &events->has_chunk, chunk);
	trace_setting(stream, "weft_earlier_events", &nr_earlier);
	if (trace_setting(stream, "weft_window_end_ns", &end_ns))
		least_keep(&events->nr_earlier_events, &events->has_snapshot,
			   (uint64_t)MAX(nr_earlier, 0));
}

static void stream_begin(struct reading *reading, const bt_stream *stream)
{
	const bt_stream_class *class = bt_stream_borrow_class_const(stream);
	struct events *events = reading->events;
	bool kernel = stream_is_kernel(stream);

	events->nr_kernel_streams += kernel;
	if (!g_hash_table_add(reading->stream_classes, (void *)class))
		return;
	earlier_find(events, stream);
	if (!events->host)
		events->host = environment_text(stream, "hostname");
	if (kernel) {
		events->kernel_release = environment_text(stream, "kernel_release");
		events->kernel_version = environment_text(stream, "kernel_version");
		events->lockdown = environment_text(stream, "weft_lockdown");
	}
	for (uint64_t i = 0; i < bt_stream_class_get_event_class_count(class); i++) {
		const char *subject,
			*name = class_name(
				bt_stream_class_borrow_event_class_by_index_const(class, i));

		g_hash_table_add(events->declared_names, (void *)name);
		events->declared_meanings[meaning_find(name, kernel, &subject)->meaning] = true;
	}
}

/*
 * Returns a key such as "host/ust/uid/0/64-bit/channel0_1", which is the same for this stream in
 * each snapshot of a session. Returns NULL if the stream has no such key.
 */
static char *source_key(const bt_stream *stream)
{
	const char *path = bt_stream_get_name(stream), *host = environment_text(stream, "hostname");

	if (!path || g_str_has_suffix(path, "_dump"))
		return NULL;
	path = g_strrstr(path, stream_is_kernel(stream) ? "/kernel/" : "/ust/");
	return path ? g_strconcat(host ? host : "", path, NULL) : NULL;
}

static void packet_begin(struct reading *reading, const bt_stream *stream)
{
	char *key = source_key(stream);
	const bt_stream *other = key ? g_hash_table_lookup(reading->sources, key) : NULL;

	reading->events->has_overlap |= other && other != stream;
	if (key)
		g_hash_table_insert(reading->sources, key, (void *)stream);
}

static void stream_end(struct reading *reading, const bt_stream *stream)
{
	g_autofree char *key = source_key(stream);

	reading->events->nr_kernel_streams -= stream_is_kernel(stream);
	if (key && g_hash_table_lookup(reading->sources, key) == stream)
		g_hash_table_remove(reading->sources, key);
}

static int cpu_read(const bt_event *raw, const struct event_type *type)
{
	const bt_field *packet;
	int64_t cpu;

	if (type->cpu_place < 0)
		return -1;
	packet = bt_packet_borrow_context_field_const(bt_event_borrow_packet_const(raw));
	cpu = field_integer(member_at(packet, type->cpu_place), -1);
	return cpu >= 0 && cpu < MAX_CPUS ? (int)cpu : -1;
}

static bool gaps_take(const bt_message *message, void *data)
{
	struct reading *reading = data;

	if (bt_message_get_type(message) == BT_MESSAGE_TYPE_EVENT)
		stored_losses_add(reading->stored_losses,
				  bt_message_event_borrow_event_const(message));
	return true;
}

/* Hands over the stored gaps and losses that begin by @ns. Returns false to end the reading. */
static bool stored_losses_announce(struct reading *reading, int64_t ns)
{
	struct events *events = reading->events;
	GArray *losses = reading->stored_losses;

	if (!reading->has_sorted_losses)
		stored_losses_sort(losses);
	reading->has_sorted_losses = true;
	while (losses->len) {
		struct stored_loss next =
			g_array_index(losses, struct stored_loss, losses->len - 1);

		if (next.loss.begin_ns > ns)
			break;
		g_array_set_size(losses, losses->len - 1);
		events->nr_losses++;
		if (!events->take_loss(&next.loss, next.kernel, events->data))
			return false;
	}
	return true;
}

static bool event_take(struct reading *reading, const bt_message *message)
{
	const bt_event *raw = bt_message_event_borrow_event_const(message);
	const bt_event_class *class = bt_event_borrow_class_const(raw);
	struct events *events = reading->events;
	struct event event = {
		.message = message,
		.type = g_hash_table_lookup(events->types, class),
		.payload = bt_event_borrow_payload_field_const(raw),
		.context = bt_event_borrow_common_context_field_const(raw),
	};

	if (!event.type) {
		event.type = type_new(class, stream_is_kernel(bt_event_borrow_stream_const(raw)));
		g_hash_table_insert(events->types, (void *)class, event.type);
	}
	event.cpu = cpu_read(raw, event.type);
	event.has_time = trace_event_time(message, &event.time_ns);
	/* libbabeltrace2 2.0 refuses time that goes back, but 2.1 passes it on. */
	if (event.has_time) {
		reading->went_back = event.time_ns < reading->latest_ns;
		if (reading->went_back)
			return false;
		reading->latest_ns = event.time_ns;
	}
	if (reading->stored_losses->len && !stored_losses_announce(reading, event.time_ns))
		return false;
	if (!events->count++)
		events->first_ns = event.time_ns;
	events->last_ns = event.time_ns;
	event.type->count++;
	progress_step(&reading->progress, event.time_ns);
	return events->take(&event, events->data);
}

static bool message_take(const bt_message *message, void *data)
{
	struct reading *reading = data;
	struct events *events = reading->events;
	struct trace_loss loss;

	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_EVENT:
		return event_take(reading, message);
	case BT_MESSAGE_TYPE_STREAM_BEGINNING:
		stream_begin(reading, bt_message_stream_beginning_borrow_stream_const(message));
		return true;
	case BT_MESSAGE_TYPE_STREAM_END:
		stream_end(reading, bt_message_stream_end_borrow_stream_const(message));
		return true;
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		packet_begin(reading,
			     bt_packet_borrow_stream_const(
				     bt_message_packet_beginning_borrow_packet_const(message)));
		return true;
	default:
		if (!trace_loss(message, &loss))
			return true;
		if (loss.has_times && !stored_losses_announce(reading, loss.begin_ns))
			return false;
		events->nr_losses++;
		return events->take_loss(&loss, stream_is_kernel(loss.source), events->data);
	}
}

static int fail_going_back(const char *folder, struct error *error)
{
	AUTO_FREE char *shown = text_escape(folder);

	return fail(error,
		    "cannot read the trace in \"%s\" to its end: its time goes back.\n"
		    "      If it is a copy, copy it again.",
		    shown);
}

int events_read(struct events *events, const char *folder, struct error *error)
{
	g_autoptr(GHashTable) stream_classes = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) sources =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) stored_losses = g_array_new(false, false, sizeof(struct stored_loss));
	struct reading reading = { .events = events,
				   .stored_losses = stored_losses,
				   .stream_classes = stream_classes,
				   .sources = sources,
				   .latest_ns = INT64_MIN };
	int err;

	if (!events->types) {
		events->types = g_hash_table_new_full(NULL, NULL, NULL, type_free);
		events->declared_names = g_hash_table_new(g_str_hash, g_str_equal);
	}
	/* The classes of an earlier reading are gone, and new ones may have their addresses. */
	g_hash_table_remove_all(events->types);
	events->nr_kernel_streams = 0;
	if (events->show_progress)
		progress_begin(&reading.progress, folder);
	stored_losses_add_unfinished(reading.stored_losses, folder);
	err = trace_read(folder, gaps_take, message_take, &reading, error);
	if (!err && !reading.went_back)
		stored_losses_announce(&reading, INT64_MAX);
	progress_end(&reading.progress);
	return reading.went_back ? fail_going_back(folder, error) : err;
}

int events_fail_empty(const char *folder, struct error *error)
{
	AUTO_FREE char *shown = text_escape(folder);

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

const char *event_text(const struct event *event, int slot)
{
	const char *text = field_text(event_slot(event, slot));

	return text ? text : "";
}

const bt_field *event_member(const struct event *event, const char *name)
{
	const bt_field *field = trace_member(event->payload, name);

	return field ? field : trace_member(event->context, name);
}

bool event_counter(const struct event *event, unsigned int counter, uint64_t *value)
{
	*value = (uint64_t)field_integer(
		member_at(event->context, event->type->counters[counter].index),
		(int64_t)WEFT_COUNTER_UNREAD);
	return *value != WEFT_COUNTER_UNREAD;
}

bool event_is_replayed(const struct event *event)
{
	const char *path = bt_stream_get_name(
		bt_event_borrow_stream_const(bt_message_event_borrow_event_const(event->message)));

	return meaning_is_dump(event->type->meaning) || (path && g_str_has_suffix(path, "_dump"));
}
