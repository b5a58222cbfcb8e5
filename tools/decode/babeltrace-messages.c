// SPDX-License-Identifier: MIT
#include "tools/decode/babeltrace-messages.h"

#include "tools/decode/layout.h"

void messages_init(struct messages *messages, FILE *out, uint64_t most_events)
{
	*messages = (struct messages){ .out = out,
				       .most_events = most_events,
				       .latest_ns = INT64_MIN,
				       .numbers = g_hash_table_new(NULL, NULL),
				       .started = g_hash_table_new(NULL, NULL),
				       .bytes = g_string_new("") };
}

static void number_set(struct messages *messages, const void *object, uint64_t number)
{
	g_hash_table_insert(messages->numbers, (void *)object, GSIZE_TO_POINTER(number + 1));
}

static void number_put(const struct messages *messages, const void *object)
{
	pipe_put_number(messages->out,
			GPOINTER_TO_SIZE(g_hash_table_lookup(messages->numbers, object)) - 1);
}

static void record_begin(const struct messages *messages, enum pipe_record record,
			 const bt_stream *stream)
{
	pipe_put_number(messages->out, record);
	number_put(messages, stream);
}

static void settings_put(FILE *out, const bt_trace *trace)
{
	for (uint64_t i = 0; i < bt_trace_get_environment_entry_count(trace); i++) {
		const bt_value *value;
		const char *key;

		bt_trace_borrow_environment_entry_by_index_const(trace, i, &key, &value);
		pipe_put_number(out, bt_value_is_string(value) ? PIPE_SETTING_TEXT :
								 PIPE_SETTING_NUMBER);
		pipe_put_text(out, key);
		if (bt_value_is_string(value))
			pipe_put_text(out, bt_value_string_get(value));
		else
			pipe_put_number(out, (uint64_t)bt_value_integer_signed_get(value));
	}
}

static void boot_id_put(FILE *out, const bt_clock_class *clock)
{
	const uint8_t *uuid = clock ? bt_clock_class_get_uuid(clock) : NULL;
	g_autoptr(GString) text = g_string_new("");

	if (!uuid)
		return;
	for (int i = 0; i < 16; i++)
		g_string_append_printf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
				       uuid[i]);
	pipe_put_number(out, PIPE_SETTING_TEXT);
	pipe_put_text(out, BOOT_ID_KEY);
	pipe_put_text(out, text->str);
}

static void epoch_offset_put(FILE *out, const bt_clock_class *clock)
{
	int64_t ns;

	if (!clock || bt_clock_class_cycles_to_ns_from_origin(clock, 0, &ns))
		return;
	pipe_put_number(out, PIPE_SETTING_NUMBER);
	pipe_put_text(out, EPOCH_OFFSET_KEY);
	pipe_put_number(out, (uint64_t)ns);
}

static void channel_put(struct messages *messages, const bt_stream_class *class,
			const bt_trace *trace)
{
	uint64_t count = bt_stream_class_get_event_class_count(class);
	FILE *out = messages->out;

	/* The reference keeps another class from getting its address. */
	bt_stream_class_get_ref(class);
	number_set(messages, class, messages->nr_channels++);
	pipe_put_number(out, PIPE_CHANNEL);
	pipe_put_number(out, count);
	babeltrace_class_put(out,
			     bt_stream_class_borrow_event_common_context_field_class_const(class));
	settings_put(out, trace);
	boot_id_put(out, bt_stream_class_borrow_default_clock_class_const(class));
	epoch_offset_put(out, bt_stream_class_borrow_default_clock_class_const(class));
	for (uint64_t i = 0; i < count; i++) {
		const bt_event_class *event =
			bt_stream_class_borrow_event_class_by_index_const(class, i);
		const char *name = bt_event_class_get_name(event);

		number_set(messages, event, i);
		pipe_put_number(out, PIPE_LAYOUT);
		pipe_put_text(out, name ? name : "(unnamed)");
		babeltrace_class_put(out, bt_event_class_borrow_payload_field_class_const(event));
		babeltrace_class_put(
			out, bt_event_class_borrow_specific_context_field_class_const(event));
	}
}

static void stream_put(struct messages *messages, const bt_stream *stream)
{
	const bt_stream_class *class = bt_stream_borrow_class_const(stream);
	const char *path = bt_stream_get_name(stream);

	if (!g_hash_table_contains(messages->numbers, class))
		channel_put(messages, class, bt_stream_borrow_trace_const(stream));
	number_set(messages, stream, messages->nr_streams++);
	pipe_put_number(messages->out, PIPE_STREAM);
	number_put(messages, class);
	pipe_put_text(messages->out, path ? path : "");
	pipe_put_number(messages->out, !!bt_stream_class_borrow_default_clock_class_const(class));
}

/* Since the clock's origin, which in Weft's and LTTng's traces is the epoch. */
static bool snapshot_ns(const bt_clock_snapshot *snapshot, int64_t *time_ns)
{
	if (!bt_clock_snapshot_get_ns_from_origin(snapshot, time_ns))
		return *time_ns >= LEAST_TIME_NS && *time_ns <= MOST_TIME_NS;
	bt_current_thread_clear_error();
	return false;
}

static void packet_put(struct messages *messages, const bt_message *message)
{
	const bt_stream *stream = bt_packet_borrow_stream_const(
		bt_message_packet_beginning_borrow_packet_const(message));
	int64_t ns = INT64_MIN;

	if (!g_hash_table_add(messages->started, (void *)stream))
		return;
	if (bt_stream_class_packets_have_beginning_default_clock_snapshot(
		    bt_stream_borrow_class_const(stream)))
		snapshot_ns(
			bt_message_packet_beginning_borrow_default_clock_snapshot_const(message),
			&ns);
	record_begin(messages, PIPE_STREAM_STARTED, stream);
	pipe_put_number(messages->out, (uint64_t)ns);
}

static uint64_t cpu_read(const bt_event *event)
{
	const bt_field *cpu = NULL;

	if (bt_stream_class_borrow_packet_context_field_class_const(
		    bt_stream_borrow_class_const(bt_event_borrow_stream_const(event))))
		cpu = bt_field_structure_borrow_member_field_by_name_const(
			bt_packet_borrow_context_field_const(bt_event_borrow_packet_const(event)),
			"cpu_id");
	if (!cpu ||
	    !bt_field_class_type_is(bt_field_get_class_type(cpu), BT_FIELD_CLASS_TYPE_INTEGER))
		return UINT64_MAX;
	if (bt_field_class_type_is(bt_field_get_class_type(cpu),
				   BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
		return (uint64_t)bt_field_integer_signed_get_value(cpu);
	return bt_field_integer_unsigned_get_value(cpu);
}

static const char *event_put(struct messages *messages, const bt_message *message)
{
	const bt_event *event = bt_message_event_borrow_event_const(message);
	GString *bytes = g_string_truncate(messages->bytes, 0);
	int64_t ns = 0;

	if (!messages->most_events--)
		return "its events take no room";
	if (bt_message_event_borrow_stream_class_default_clock_class_const(message)) {
		if (!snapshot_ns(bt_message_event_borrow_default_clock_snapshot_const(message),
				 &ns))
			return "a time is out of range";
		/* libbabeltrace2 2.0 refuses time that goes back, but 2.1 passes it on. */
		if (ns < messages->latest_ns)
			return "its time goes back";
		messages->latest_ns = ns;
	}
	babeltrace_field_append(bytes, bt_event_borrow_common_context_field_const(event));
	babeltrace_field_append(bytes, bt_event_borrow_payload_field_const(event));
	babeltrace_field_append(bytes, bt_event_borrow_specific_context_field_const(event));
	record_begin(messages, PIPE_EVENT, bt_event_borrow_stream_const(event));
	number_put(messages, bt_event_borrow_class_const(event));
	pipe_put_number(messages->out, (uint64_t)ns);
	pipe_put_number(messages->out, cpu_read(event));
	pipe_put_bytes(messages->out, bytes->str, bytes->len);
	return NULL;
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

static void loss_put(struct messages *messages, const bt_message *message,
		     const struct loss_kind *kind)
{
	const bt_stream *stream = kind->stream(message);
	int64_t begin_ns = 0, end_ns = 0;
	bool has_times = kind->has_times(bt_stream_borrow_class_const(stream)) &&
			 snapshot_ns(kind->begin(message), &begin_ns) &&
			 snapshot_ns(kind->end(message), &end_ns);
	uint64_t count;

	if (kind->count(message, &count) != BT_PROPERTY_AVAILABILITY_AVAILABLE)
		count = 0;
	record_begin(messages, PIPE_LOSS, stream);
	pipe_put_number(messages->out, kind == &lost_packets);
	pipe_put_number(messages->out, count);
	pipe_put_number(messages->out, has_times);
	pipe_put_number(messages->out, (uint64_t)begin_ns);
	pipe_put_number(messages->out, (uint64_t)end_ns);
}

const char *message_put(struct messages *messages, const bt_message *message)
{
	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_EVENT:
		return event_put(messages, message);
	case BT_MESSAGE_TYPE_STREAM_BEGINNING:
		stream_put(messages, bt_message_stream_beginning_borrow_stream_const(message));
		break;
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		packet_put(messages, message);
		break;
	case BT_MESSAGE_TYPE_STREAM_END:
		record_begin(messages, PIPE_STREAM_ENDED,
			     bt_message_stream_end_borrow_stream_const(message));
		break;
	case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
		loss_put(messages, message, &lost_events);
		break;
	case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
		loss_put(messages, message, &lost_packets);
		break;
	default:
		break;
	}
	return NULL;
}
