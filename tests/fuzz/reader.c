// SPDX-License-Identifier: MIT
#include "reader.h"

#include <inttypes.h>
#include <math.h>

#include <babeltrace2/babeltrace.h>

struct sink {
	FILE *out;
	bool timed;
	bool disordered;
	uint64_t last_ns;
};

uint64_t nr_events_read;

void integer_print(FILE *out, uint64_t value)
{
	fprintf(out, "%" PRIx64 " ", value);
}

void real_print(FILE *out, double value)
{
	fprintf(out, "%a ", isnan(value) ? NAN : value);
}

void string_print(FILE *out, const char *text, size_t length)
{
	fprintf(out, "%zu\"%.*s\" ", length, (int)length, text);
}

static void field_print(FILE *out, const bt_field *field)
{
	bt_field_class_type type = bt_field_get_class_type(field);

	if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER)) {
		integer_print(out, bt_field_integer_unsigned_get_value(field));
	} else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER)) {
		integer_print(out, (uint64_t)bt_field_integer_signed_get_value(field));
	} else if (type == BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) {
		real_print(out, bt_field_real_single_precision_get_value(field));
	} else if (type == BT_FIELD_CLASS_TYPE_DOUBLE_PRECISION_REAL) {
		real_print(out, bt_field_real_double_precision_get_value(field));
	} else if (type == BT_FIELD_CLASS_TYPE_STRING) {
		size_t length = bt_field_string_get_length(field);

		/* An empty one may still show the value before it. */
		string_print(out, length ? bt_field_string_get_value(field) : "", length);
	} else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_ARRAY)) {
		for (uint64_t i = 0; i < bt_field_array_get_length(field); i++)
			field_print(out,
				    bt_field_array_borrow_element_field_by_index_const(field, i));
	} else {
		uint64_t count = bt_field_class_structure_get_member_count(
			bt_field_borrow_class_const(field));

		for (uint64_t i = 0; i < count; i++)
			field_print(out, bt_field_structure_borrow_member_field_by_index_const(
						 field, i));
	}
}

static void event_print(struct sink *sink, const bt_message *message)
{
	const bt_event *event = bt_message_event_borrow_event_const(message);
	const char *name = bt_event_class_get_name(bt_event_borrow_class_const(event));
	const bt_field *contexts = bt_event_borrow_common_context_field_const(event);
	const bt_field *payload = bt_event_borrow_payload_field_const(event);
	uint64_t ns = bt_clock_snapshot_get_value(
		bt_message_event_borrow_default_clock_snapshot_const(message));

	nr_events_read++;
	sink->disordered |= ns < sink->last_ns;
	sink->last_ns = ns;
	if (sink->timed) {
		integer_print(sink->out, ns);
		field_print(sink->out, bt_packet_borrow_context_field_const(
					       bt_event_borrow_packet_const(event)));
	}
	string_print(sink->out, name, strlen(name));
	if (contexts)
		field_print(sink->out, contexts);
	if (payload)
		field_print(sink->out, payload);
	fputc('\n', sink->out);
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
								  void *sink)
{
	bt_message_array_const messages;
	uint64_t count = 0;
	bt_message_iterator_next_status status =
		bt_message_iterator_next(iterator, &messages, &count);

	for (uint64_t i = 0; status == BT_MESSAGE_ITERATOR_NEXT_STATUS_OK && i < count; i++) {
		if (bt_message_get_type(messages[i]) == BT_MESSAGE_TYPE_EVENT)
			event_print(sink, messages[i]);
		bt_message_put_ref(messages[i]);
	}
	return (bt_graph_simple_sink_component_consume_func_status)status;
}

static const bt_component_class_source *ctf_source(void)
{
	static const bt_plugin *plugin;

	if (!plugin)
		bt_plugin_find("ctf", BT_FALSE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin);
	REQUIRE(plugin, "libbabeltrace2 has no plugin for CTF");
	return bt_plugin_borrow_source_component_class_by_name_const(plugin, "fs");
}

/* Reads stream number @index, and sets *@count to how many there are. */
static bool stream_print(struct sink *sink, const bt_value *parameters, uint64_t index,
			 uint64_t *count)
{
	bt_graph *graph = must(bt_graph_create(0));
	const bt_component_source *source;
	const bt_component_sink *end;
	bool read = !bt_graph_add_source_component(graph, ctf_source(), "source", parameters,
						   BT_LOGGING_LEVEL_ERROR, &source);

	*count = read ? bt_component_source_get_output_port_count(source) : 0;
	if (index < *count)
		read = !bt_graph_add_simple_sink_component(graph, "sink", NULL, consume, NULL, sink,
							   &end) &&
		       !bt_graph_connect_ports(
			       graph,
			       bt_component_source_borrow_output_port_by_index_const(source, index),
			       bt_component_sink_borrow_input_port_by_index_const(end, 0), NULL) &&
		       !bt_graph_run(graph);
	bt_current_thread_clear_error();
	bt_graph_put_ref(graph);
	return read && !sink->disordered;
}

bool trace_print(FILE *out, const char *folder, bool timed)
{
	bt_value *parameters = must(bt_value_map_create()), *inputs;
	uint64_t count = 1;
	bool read = true;

	bt_value_map_insert_empty_array_entry(parameters, "inputs", &inputs);
	bt_value_array_append_string_element(inputs, folder);
	for (uint64_t i = 0; read && i < count; i++)
		read = stream_print(&(struct sink){ .out = out, .timed = timed }, parameters, i,
				    &count);
	bt_value_put_ref(parameters);
	return read;
}
