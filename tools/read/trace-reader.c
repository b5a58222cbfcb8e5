// SPDX-License-Identifier: MIT
/* The graph is one CTF source for each trace, a muxer, and a sink that calls the caller. */
#include "tools/read/trace-reader.h"

#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "tools/cli/text.h"
#include "tools/read/trace-find.h"

struct reader {
	const bt_component_class_source *source_class;
	const bt_component_class_filter *muxer_class;
	bt_graph *graph;
	const bt_component_filter *muxer;
	uint64_t nr_streams;
	const char *shown_folder;
	trace_take_fn *take;
	void *data;
};

/* The folder's name, fit to print, while babeltrace decodes its packets; otherwise NULL. */
static const char *volatile decoding;

/* babeltrace believes an array's length, and can fault on one that is damaged. */
static void fault_explain(int signal_number)
{
	if (!decoding)
		return;
	/* The fault is not in stdio, so the events that were read can still come out. */
	fflush(stdout);
	warnx("libbabeltrace2 crashed on the trace in \"%s\", which is probably damaged.\n"
	      "      If it is a copy, copy it again.",
	      decoding);
	_exit(EXIT_FAILURE);
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
								  void *data)
{
	const struct reader *reader = data;
	bt_message_iterator_next_status status;
	bt_message_array_const messages;
	bool wanted = true;
	uint64_t count;

	decoding = reader->shown_folder;
	status = bt_message_iterator_next(iterator, &messages, &count);
	decoding = NULL;
	switch (status) {
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
		break;
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
	default:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR;
	}
	for (uint64_t i = 0; i < count; i++) {
		wanted = wanted && reader->take(messages[i], reader->data);
		bt_message_put_ref(messages[i]);
	}
	return wanted ? BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK :
			BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
}

/* The muxer adds an input whenever one is taken, so its last one is always free. */
static int source_connect(struct reader *reader, const bt_component_source *source)
{
	for (uint64_t i = 0; i < bt_component_source_get_output_port_count(source); i++) {
		const bt_port_output *from =
			bt_component_source_borrow_output_port_by_index_const(source, i);
		const bt_port_input *to = bt_component_filter_borrow_input_port_by_index_const(
			reader->muxer, reader->nr_streams++);

		if (bt_graph_connect_ports(reader->graph, from, to, NULL))
			return -1;
	}
	return 0;
}

static int source_add(struct reader *reader, uint64_t index, bt_value *chunks)
{
	AUTO_FREE char *name = format_text("trace-%" PRIu64, index);
	bt_value *params = must(bt_value_map_create());
	const bt_component_source *source;
	bool failed = bt_value_map_insert_entry(params, "inputs", chunks) ||
		      bt_graph_add_source_component(reader->graph, reader->source_class, name,
						    params, BT_LOGGING_LEVEL_NONE, &source);

	bt_value_put_ref(params);
	return failed ? -1 : source_connect(reader, source);
}

static int graph_run(struct reader *reader, bt_value *traces)
{
	const bt_component_sink *sink;

	if (bt_graph_add_filter_component(reader->graph, reader->muxer_class, "muxer", NULL,
					  BT_LOGGING_LEVEL_NONE, &reader->muxer) ||
	    bt_graph_add_simple_sink_component(reader->graph, "sink", NULL, consume, NULL, reader,
					       &sink))
		return -1;
	for (uint64_t i = 0; i < bt_value_array_get_length(traces); i++) {
		if (source_add(reader, i, bt_value_array_borrow_element_by_index(traces, i)))
			return -1;
	}
	if (bt_graph_connect_ports(
		    reader->graph,
		    bt_component_filter_borrow_output_port_by_index_const(reader->muxer, 0),
		    bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL))
		return -1;
	return bt_graph_run(reader->graph) ? -1 : 0;
}

/* What follows @lead in @text, up to the last quote of the kind that ends @lead; or NULL. */
static char *quoted_after(const char *text, const char *lead)
{
	size_t length = strlen(lead);
	const char *end;

	if (strncmp(text, lead, length) != 0)
		return NULL;
	end = strrchr(text + length, lead[length - 1]);
	return end ? must(strndup(text + length, (size_t)(end - text) - length)) : NULL;
}

/* babeltrace gives the name of a stream file that it cannot index only in the text of a cause. */
static char *bad_stream_file(const bt_error *causes)
{
	char *file = NULL;

	for (uint64_t i = 0; causes && !file && i < bt_error_get_cause_count(causes); i++) {
		const char *text =
			bt_error_cause_get_message(bt_error_borrow_cause_by_index(causes, i));

		file = quoted_after(text, "Cannot add stream file `");
		/* Version 2.1 has only this for a file that ends inside its first header. */
		if (!file)
			file = quoted_after(
				text, "Insufficient data in file to fulfill request: path=\"");
	}
	return file;
}

/* The first cause is the deepest. After its colon come addresses and internal state. */
static char *root_cause(const bt_error *causes)
{
	const char *text = "no cause given";

	if (causes && bt_error_get_cause_count(causes))
		text = bt_error_cause_get_message(bt_error_borrow_cause_by_index(causes, 0));
	return must(strndup(text, strcspn(text, ":")));
}

static int explain(const char *folder, struct error *error)
{
	const bt_error *causes = bt_current_thread_take_error();
	AUTO_FREE char *file = bad_stream_file(causes);
	AUTO_FREE char *cause = root_cause(causes);
	AUTO_FREE char *shown = text_escape(file ? file : folder);
	AUTO_FREE char *shown_cause = text_escape(cause);

	if (causes)
		bt_error_release(causes);
	if (file)
		return fail(error,
			    "\"%s\" is cut short, damaged, or no part of the trace.\n"
			    "      Copy it again, or move it out of its folder to read the rest.",
			    shown);
	return fail(error,
		    "cannot read the trace in \"%s\" to its end: %s\n"
		    "      If it is a copy, copy it again. If it holds several traces, name one.",
		    shown, shown_cause);
}

static int traces_read(struct reader *reader, bt_value *traces, trace_take_fn *take)
{
	int err;

	if (bt_value_array_is_empty(traces))
		return 0;
	reader->take = take;
	reader->nr_streams = 0;
	/* Under version 0 of its message protocol, libbabeltrace2 2.1 aborts on a BLOB of CTF 2. */
	reader->graph = must(bt_graph_create(bt_get_maximal_mip_version()));
	err = graph_run(reader, traces);
	bt_graph_put_ref(reader->graph);
	return err;
}

static int read_folder(struct reader *reader, const char *folder, trace_take_fn *take_gaps,
		       trace_take_fn *take, struct error *error)
{
	bt_value *gaps = must(bt_value_array_create());
	bt_value *traces = traces_find(folder, reader->source_class, gaps, error);
	int err = traces ? 0 : -1;

	if (traces && (traces_read(reader, gaps, take_gaps) || traces_read(reader, traces, take)))
		err = explain(folder, error);
	bt_value_put_ref(gaps);
	bt_value_put_ref(traces);
	return err;
}

static const bt_plugin *plugin_find(const char *name)
{
	const bt_plugin *plugin = NULL;

	if (bt_plugin_find(name, BT_TRUE, BT_TRUE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin))
		bt_current_thread_clear_error();
	return plugin;
}

int trace_read(const char *folder, trace_take_fn *take_gaps, trace_take_fn *take, void *data,
	       struct error *error)
{
	AUTO_FREE char *shown = text_escape(folder);
	struct reader reader = { .shown_folder = shown, .data = data };
	const bt_plugin *ctf, *utils;
	int err;

	/* Once only, so that a fault of our own comes again and ends us as usual. */
	sigaction(SIGSEGV,
		  &(struct sigaction){ .sa_handler = fault_explain, .sa_flags = SA_RESETHAND },
		  NULL);
	bt_logging_set_global_level(BT_LOGGING_LEVEL_NONE);
	ctf = plugin_find("ctf");
	utils = plugin_find("utils");
	if (ctf && utils) {
		reader.source_class =
			bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs");
		reader.muxer_class =
			bt_plugin_borrow_filter_component_class_by_name_const(utils, "muxer");
	}
	if (reader.source_class && reader.muxer_class)
		err = read_folder(&reader, folder, take_gaps, take, error);
	else
		err = fail(error,
			   "libbabeltrace2 cannot find its plugins \"ctf\" and \"utils\".\n"
			   "      Install them, or name their folder in BABELTRACE_PLUGIN_PATH.");
	bt_plugin_put_ref(utils);
	bt_plugin_put_ref(ctf);
	return err;
}

static const bt_value *entry_of(const bt_value *map, const char *key)
{
	return map && bt_value_is_map(map) ? bt_value_map_borrow_entry_value_const(map, key) : NULL;
}

static int64_t chunks_end_ns(const bt_component_class_source *ctf, bt_value *chunks)
{
	bt_value *params = must(bt_value_map_create());
	const bt_value *infos, *streams = NULL;
	int64_t end_ns = INT64_MIN;

	if (bt_value_map_insert_entry(params, "inputs", chunks))
		must(NULL);
	infos = traces_query(ctf, "babeltrace.trace-infos", params);
	if (infos && !bt_value_array_is_empty(infos))
		streams = entry_of(bt_value_array_borrow_element_by_index_const(infos, 0),
				   "stream-infos");
	for (uint64_t i = 0; streams && i < bt_value_array_get_length(streams); i++) {
		const bt_value *stream = bt_value_array_borrow_element_by_index_const(streams, i);
		const bt_value *end = entry_of(entry_of(stream, "range-ns"), "end");

		if (end && bt_value_integer_signed_get(end) > end_ns)
			end_ns = bt_value_integer_signed_get(end);
	}
	bt_value_put_ref(infos);
	return end_ns;
}

int64_t trace_end_ns(const char *folder)
{
	const bt_plugin *plugin = plugin_find("ctf");
	const bt_component_class_source *ctf =
		plugin ? bt_plugin_borrow_source_component_class_by_name_const(plugin, "fs") : NULL;
	bt_value *traces = ctf ? traces_find(folder, ctf, NULL, &(struct error){ 0 }) : NULL;
	int64_t end_ns = INT64_MIN;

	for (uint64_t i = 0; traces && i < bt_value_array_get_length(traces); i++) {
		int64_t ns = chunks_end_ns(ctf, bt_value_array_borrow_element_by_index(traces, i));

		end_ns = ns > end_ns ? ns : end_ns;
	}
	bt_value_put_ref(traces);
	bt_plugin_put_ref(plugin);
	return end_ns;
}

const bt_field *trace_member(const bt_field *structure, const char *name)
{
	return structure ? bt_field_structure_borrow_member_field_by_name_const(structure, name) :
			   NULL;
}

const char *field_text(const bt_field *field)
{
	if (!field || bt_field_get_class_type(field) != BT_FIELD_CLASS_TYPE_STRING)
		return NULL;
	return bt_field_string_get_value(field);
}

bool trace_integer(const bt_field *field, int64_t *value)
{
	bt_field_class_type type;

	if (!field)
		return false;
	type = bt_field_get_class_type(field);
	if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
		*value = bt_field_integer_signed_get_value(field);
	else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER))
		*value = (int64_t)bt_field_integer_unsigned_get_value(field);
	else
		return false;
	return true;
}

static bool snapshot_ns(const bt_clock_snapshot *snapshot, int64_t *time_ns)
{
	if (!bt_clock_snapshot_get_ns_from_origin(snapshot, time_ns))
		return true;
	bt_current_thread_clear_error();
	return false;
}

bool trace_event_time(const bt_message *message, int64_t *time_ns)
{
	return bt_message_event_borrow_stream_class_default_clock_class_const(message) &&
	       snapshot_ns(bt_message_event_borrow_default_clock_snapshot_const(message), time_ns);
}

/* babeltrace has the same functions twice, for lost events and for lost packets. */
struct loss_kind {
	const bt_stream *(*stream)(const bt_message *message);
	bt_property_availability (*count)(const bt_message *message, uint64_t *count);
	bt_bool (*has_times)(const bt_stream_class *class);
	const bt_clock_snapshot *(*begin)(const bt_message *message);
	const bt_clock_snapshot *(*end)(const bt_message *message);
};

static const struct loss_kind lost_events = {
	bt_message_discarded_events_borrow_stream_const,
	bt_message_discarded_events_get_count,
	bt_stream_class_discarded_events_have_default_clock_snapshots,
	bt_message_discarded_events_borrow_beginning_default_clock_snapshot_const,
	bt_message_discarded_events_borrow_end_default_clock_snapshot_const,
};

static const struct loss_kind lost_packets = {
	bt_message_discarded_packets_borrow_stream_const,
	bt_message_discarded_packets_get_count,
	bt_stream_class_discarded_packets_have_default_clock_snapshots,
	bt_message_discarded_packets_borrow_beginning_default_clock_snapshot_const,
	bt_message_discarded_packets_borrow_end_default_clock_snapshot_const,
};

bool trace_setting(const bt_stream *stream, const char *name, int64_t *value)
{
	const bt_value *entry = bt_trace_borrow_environment_entry_value_by_name_const(
		bt_stream_borrow_trace_const(stream), name);

	if (!entry || !bt_value_is_signed_integer(entry))
		return false;
	*value = bt_value_integer_signed_get(entry);
	return true;
}

char *trace_loss_path(const struct trace_loss *loss, bool kernel)
{
	if (loss->has_uid)
		return format_text("ust/uid/%" PRId64 "/%s", loss->uid, loss->stream);
	return format_text("%s/%s", kernel ? "kernel" : "ust", loss->stream);
}

bool trace_loss(const bt_message *message, struct trace_loss *loss)
{
	bt_message_type type = bt_message_get_type(message);
	bool whole_packets = type == BT_MESSAGE_TYPE_DISCARDED_PACKETS;
	const struct loss_kind *kind = whole_packets ? &lost_packets : &lost_events;
	const bt_stream *stream;
	const char *path;

	if (!whole_packets && type != BT_MESSAGE_TYPE_DISCARDED_EVENTS)
		return false;
	stream = kind->stream(message);
	path = bt_stream_get_name(stream);
	*loss = (struct trace_loss){ .source = stream, .whole_packets = whole_packets };
	loss->stream = path ? basename(path) : "";
	/* In LTTng's traces of one process each, the id is not a user's. */
	loss->has_uid = path && strstr(path, "/ust/uid/") &&
			trace_setting(stream, "tracer_buffering_id", &loss->uid);
	if (kind->count(message, &loss->count) != BT_PROPERTY_AVAILABILITY_AVAILABLE)
		loss->count = 0;
	loss->has_times = kind->has_times(bt_stream_borrow_class_const(stream)) &&
			  snapshot_ns(kind->begin(message), &loss->begin_ns) &&
			  snapshot_ns(kind->end(message), &loss->end_ns);
	return true;
}
