// SPDX-License-Identifier: MIT
/*
 * Tracks, and the slices and counters on them. The enums are the numbers of each message's fields.
 */
#include "tools/export/perfetto.h"

#include "tools/export/proto.h"
#include "tools/read/field.h"

/* clang-format off */
enum { TRACE_PACKET = 1 };
enum { PACKET_TIMESTAMP = 8, PACKET_SEQUENCE = 10, PACKET_TRACK_EVENT = 11, PACKET_SYSTEM = 45,
       PACKET_TRACK = 60 };
enum { TRACK_UUID = 1, TRACK_NAME, TRACK_PROCESS, TRACK_THREAD, TRACK_PARENT, TRACK_COUNTER = 8 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6 };
enum { THREAD_PID = 1, THREAD_TID, THREAD_NAME = 5 };
enum { SYSTEM_UTSNAME = 1 };
enum { UTS_SYSNAME = 1, UTS_VERSION, UTS_RELEASE };
enum { EVENT_ANNOTATION = 4, EVENT_TYPE = 9, EVENT_TRACK = 11, EVENT_CATEGORY = 22, EVENT_NAME,
       EVENT_COUNTER_VALUE = 30 };
enum { ANNOTATION_UINT = 3, ANNOTATION_INT, ANNOTATION_DOUBLE, ANNOTATION_STRING,
       ANNOTATION_POINTER, ANNOTATION_NAME = 10 };
/* clang-format on */

#define EVENT_TYPE_COUNTER 4

/* Perfetto takes id 0 for the idle task. These are above any that Linux gives. */
#define STAND_IN_ID 5000000

GString *packet_begin(struct perfetto *perfetto)
{
	if (!perfetto->packet)
		perfetto->packet = g_string_new("");
	perfetto->packet_start = proto_begin(g_string_truncate(perfetto->packet, 0), TRACE_PACKET);
	proto_integer(perfetto->packet, PACKET_SEQUENCE, 1);
	return perfetto->packet;
}

void packet_end(struct perfetto *perfetto)
{
	proto_end(perfetto->packet, perfetto->packet_start);
	fwrite(perfetto->packet->str, 1, perfetto->packet->len, perfetto->out);
}

void perfetto_thread_restate(struct perfetto *perfetto, uint64_t track, const struct thread *thread)
{
	int64_t tid = thread->tid > 0 ? thread->tid : STAND_IN_ID + (int64_t)track;
	GString *out = packet_begin(perfetto);
	size_t descriptor = proto_begin(out, PACKET_TRACK), details;

	proto_integer(out, TRACK_UUID, (int64_t)track);
	details = proto_begin(out, TRACK_THREAD);
	proto_integer(out, THREAD_PID, thread->pid ? thread->pid : tid);
	proto_integer(out, THREAD_TID, tid);
	if (*thread->name)
		proto_text(out, THREAD_NAME, thread->name);
	proto_end(out, details);
	proto_end(out, descriptor);
	packet_end(perfetto);
}

uint64_t perfetto_thread_track(struct perfetto *perfetto, const struct thread *thread)
{
	perfetto_thread_restate(perfetto, ++perfetto->last_track, thread);
	return perfetto->last_track;
}

uint64_t perfetto_named_track(struct perfetto *perfetto, uint64_t parent, const char *name,
			      bool counter)
{
	GString *out = packet_begin(perfetto);
	size_t descriptor = proto_begin(out, PACKET_TRACK);

	proto_integer(out, TRACK_UUID, (int64_t)++perfetto->last_track);
	proto_text(out, TRACK_NAME, name);
	if (parent)
		proto_integer(out, TRACK_PARENT, (int64_t)parent);
	if (counter)
		proto_end(out, proto_begin(out, TRACK_COUNTER));
	proto_end(out, descriptor);
	packet_end(perfetto);
	return perfetto->last_track;
}

void perfetto_process(struct perfetto *perfetto, int64_t pid, const char *name)
{
	GString *out = packet_begin(perfetto);
	size_t descriptor = proto_begin(out, PACKET_TRACK), details;

	proto_integer(out, TRACK_UUID, (int64_t)++perfetto->last_track);
	details = proto_begin(out, TRACK_PROCESS);
	proto_integer(out, PROCESS_PID, pid);
	proto_text(out, PROCESS_NAME, name);
	proto_end(out, details);
	proto_end(out, descriptor);
	packet_end(perfetto);
}

void perfetto_system(struct perfetto *perfetto, const char *release, const char *version)
{
	GString *out = packet_begin(perfetto);
	size_t system = proto_begin(out, PACKET_SYSTEM), name = proto_begin(out, SYSTEM_UTSNAME);

	proto_text(out, UTS_SYSNAME, "Linux");
	if (version)
		proto_text(out, UTS_VERSION, version);
	proto_text(out, UTS_RELEASE, release);
	proto_end(out, name);
	proto_end(out, system);
	packet_end(perfetto);
}

static const struct symbol *field_symbol(const struct perfetto *perfetto, const struct event *event,
					 struct field_ref field)
{
	if (event->type->kernel || !field_is_integer(field) || field.type->base != 16)
		return NULL;
	return maps_symbol(perfetto->maps, event_process(event), (uint64_t)field_integer(field, 0));
}

const char *perfetto_text(struct perfetto *perfetto, const struct event *event,
			  struct field_ref field)
{
	const struct symbol *symbol = field_symbol(perfetto, event, field);

	if (!perfetto->text)
		perfetto->text = g_string_new("");
	field_append_text(g_string_truncate(perfetto->text, 0), field);
	if (symbol)
		g_string_append_printf(perfetto->text, "<%s>", symbol_place(symbol));
	return perfetto->text->str;
}

static void annotation_append(struct perfetto *perfetto, const struct event *event,
			      const char *name, struct field_ref field)
{
	GString *out = perfetto->packet;
	size_t annotation = proto_begin(out, EVENT_ANNOTATION);

	proto_text(out, ANNOTATION_NAME, name);
	if (field_is(field, FIELD_REAL))
		proto_double(out, ANNOTATION_DOUBLE, field_real(field));
	else if (!field_is_integer(field) || field.type->is_enum ||
		 field_symbol(perfetto, event, field))
		proto_text(out, ANNOTATION_STRING, perfetto_text(perfetto, event, field));
	else
		proto_integer(out,
			      field.type->base == 16	    ? ANNOTATION_POINTER :
			      field_is(field, FIELD_SIGNED) ? ANNOTATION_INT :
							      ANNOTATION_UINT,
			      field_integer(field, 0));
	proto_end(out, annotation);
}

static size_t track_event_begin(struct perfetto *perfetto, uint64_t track, int64_t time_ns,
				int type)
{
	GString *out = packet_begin(perfetto);
	size_t start;

	proto_integer(out, PACKET_TIMESTAMP, time_ns);
	start = proto_begin(out, PACKET_TRACK_EVENT);
	proto_integer(out, EVENT_TYPE, type);
	proto_integer(out, EVENT_TRACK, (int64_t)track);
	return start;
}

void perfetto_slice(struct perfetto *perfetto, const struct slice *slice)
{
	size_t start = track_event_begin(perfetto, slice->track, slice->time_ns, slice->edge);
	struct member_walk walk = { 0 };

	if (slice->name) {
		proto_text(perfetto->packet, EVENT_CATEGORY, slice->category);
		proto_text(perfetto->packet, EVENT_NAME, slice->name);
	}
	if (slice->fields)
		walk = member_walk_begin(event_payload(slice->fields));
	while (member_walk_next(&walk))
		annotation_append(perfetto, slice->fields, walk.member->name, walk.field);
	proto_end(perfetto->packet, start);
	packet_end(perfetto);
}

void perfetto_counter(struct perfetto *perfetto, uint64_t track, int64_t time_ns, uint64_t value)
{
	size_t start = track_event_begin(perfetto, track, time_ns, EVENT_TYPE_COUNTER);

	proto_integer(perfetto->packet, EVENT_COUNTER_VALUE, (int64_t)value);
	proto_end(perfetto->packet, start);
	packet_end(perfetto);
}
