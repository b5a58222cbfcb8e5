// SPDX-License-Identifier: MIT
/* The enums are the numbers of each message's fields. */
#include "tools/export/perfetto.h"

#include <errno.h>

/* clang-format off */
enum { TRACE_PACKET = 1 };
enum { PACKET_CLOCKS = 6, PACKET_TIMESTAMP = 8, PACKET_SEQUENCE = 10, PACKET_TRACK_EVENT,
       PACKET_INTERNED, PACKET_FLAGS, PACKET_SYSTEM = 45, PACKET_CLOCK_ID = 58, PACKET_DEFAULTS,
       PACKET_TRACK };
enum { DEFAULTS_CLOCK_ID = 58 };
enum { CLOCKS_CLOCK = 1 };
enum { CLOCK_ID = 1, CLOCK_TIMESTAMP, CLOCK_IS_INCREMENTAL };
enum { INTERNED_ID = 1, INTERNED_TEXT };
enum { TRACK_UUID = 1, TRACK_NAME, TRACK_PROCESS, TRACK_THREAD, TRACK_PARENT, TRACK_COUNTER = 8 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6 };
enum { THREAD_PID = 1, THREAD_TID, THREAD_NAME = 5 };
enum { SYSTEM_UTSNAME = 1 };
enum { UTS_SYSNAME = 1, UTS_VERSION, UTS_RELEASE };
enum { EVENT_CATEGORY = 3, EVENT_TYPE = 9, EVENT_NAME, EVENT_TRACK, EVENT_COUNTER_VALUE = 30,
       EVENT_FLOW = 47, EVENT_LAST_FLOW };
/* clang-format on */

#define EVENT_TYPE_COUNTER 4
#define FLAG_STATE_CLEARED 1

/* Perfetto takes the last thread that a sequence has described for the writer of its events. */
enum sequence {
	SEQUENCE_EVENTS = 1,
	SEQUENCE_THREADS
};

/* Perfetto's default clock, which kernel events are on. It is given the trace's own times. */
#define TRACE_CLOCK 6
/* The first id that a sequence may give to a clock of its own. */
#define DELTA_CLOCK 64

/* Room for the numbers and the nesting of any packet here, without its texts and lists. */
#define PACKET_ROOM (16 * PROTO_FIELD_BYTES)

/* This many bytes make the system calls rare, and still stay in the CPU's cache. */
#define WRITE_BYTES (256 << 10)

void perfetto_flush(struct perfetto *perfetto)
{
	struct proto *buffer = &perfetto->buffer;
	size_t size_bytes = proto_bytes(buffer);

	if (!perfetto->write_errno &&
	    fwrite(buffer->start, 1, size_bytes, perfetto->out) != size_bytes)
		perfetto->write_errno = errno;
	buffer->at = buffer->start;
}

/* Returns the body of a new packet, with @room_bytes more than PACKET_ROOM after it. */
static inline uint8_t *packet_open(struct perfetto *perfetto, size_t room_bytes)
{
	return proto_open(proto_reserve(&perfetto->buffer, PACKET_ROOM + room_bytes), TRACE_PACKET);
}

static inline void packet_close_in(struct perfetto *perfetto, enum sequence sequence,
				   uint8_t *packet, uint8_t *at)
{
	perfetto->buffer.at = proto_close(packet, proto_put_integer(at, PACKET_SEQUENCE, sequence));
	if (unlikely(proto_bytes(&perfetto->buffer) >= WRITE_BYTES))
		perfetto_flush(perfetto);
}

static inline void packet_close(struct perfetto *perfetto, uint8_t *packet, uint8_t *at)
{
	packet_close_in(perfetto, SEQUENCE_EVENTS, packet, at);
}

static size_t text_room(const char *text)
{
	return proto_text_room(strlen(text));
}

static uint8_t *text_put(uint8_t *at, unsigned int field, const char *text)
{
	return *text ? proto_put_text(at, field, text, strlen(text)) : at;
}

void perfetto_intern(struct perfetto *perfetto, enum intern_table table, uint64_t id,
		     const char *text)
{
	uint8_t *packet = packet_open(perfetto, text_room(text));
	uint8_t *interned = proto_open(packet, PACKET_INTERNED);
	uint8_t *entry = proto_open(interned, table);
	uint8_t *at = text_put(proto_put_integer(entry, INTERNED_ID, id), INTERNED_TEXT, text);

	packet_close(perfetto, packet, proto_close(interned, proto_close(entry, at)));
}

uint32_t perfetto_name(struct perfetto *perfetto, enum intern_table table, const char *name)
{
	GHashTable *ids = perfetto->names[table];
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(ids, name));

	if (id)
		return id;
	id = g_hash_table_size(ids) + 1;
	g_hash_table_insert(ids, g_strdup(name), GUINT_TO_POINTER(id));
	perfetto_intern(perfetto, table, id, name);
	return id;
}

static uint8_t *clock_put(uint8_t *at, unsigned int id)
{
	uint8_t *clock = proto_open(at, CLOCKS_CLOCK);

	at = proto_put_integer(clock, CLOCK_ID, id);
	at = proto_put_integer(at, CLOCK_TIMESTAMP, 0);
	at = proto_put_integer(at, CLOCK_IS_INCREMENTAL, id == DELTA_CLOCK);
	return proto_close(clock, at);
}

/* A time since the epoch takes nine bytes, and the distance from the previous one mostly one. */
static void sequence_begin(struct perfetto *perfetto)
{
	uint8_t *packet = packet_open(perfetto, 0), *nested = proto_open(packet, PACKET_CLOCKS);
	uint8_t *at = proto_close(nested, clock_put(clock_put(nested, TRACE_CLOCK), DELTA_CLOCK));

	nested = proto_open(at, PACKET_DEFAULTS);
	at = proto_close(nested, proto_put_integer(nested, DEFAULTS_CLOCK_ID, DELTA_CLOCK));
	packet_close(perfetto, packet, proto_put_integer(at, PACKET_FLAGS, FLAG_STATE_CLEARED));
}

void perfetto_init(struct perfetto *perfetto, FILE *out)
{
	static const char *const categories[NR_CATEGORIES] = {
		[CATEGORY_SPAN] = "span",	[CATEGORY_EVENT] = "event",
		[CATEGORY_SYSCALL] = "syscall", [CATEGORY_WAKEUP] = "wakeup",
		[CATEGORY_LOSS] = "loss",	[CATEGORY_GAP] = "gap",
	};

	perfetto->out = out;
	setvbuf(out, NULL, _IONBF, 0);
	proto_grow(&perfetto->buffer, 2 * (size_t)WRITE_BYTES);
	perfetto->names[INTERN_EVENT_NAME] = g_hash_table_new(g_str_hash, g_str_equal);
	perfetto->names[INTERN_FIELD_NAME] = g_hash_table_new(g_str_hash, g_str_equal);
	sequence_begin(perfetto);
	for (unsigned int id = CATEGORY_SPAN; id < NR_CATEGORIES; id++)
		perfetto_intern(perfetto, INTERN_CATEGORY, id, categories[id]);
}

uint32_t perfetto_named_track(struct perfetto *perfetto, uint32_t parent, const char *name,
			      bool counter)
{
	uint32_t track = perfetto_new_track(perfetto);
	uint8_t *packet = packet_open(perfetto, text_room(name));
	uint8_t *descriptor = proto_open(packet, PACKET_TRACK);
	uint8_t *at = text_put(proto_put_integer(descriptor, TRACK_UUID, track), TRACK_NAME, name);

	if (parent)
		at = proto_put_integer(at, TRACK_PARENT, parent);
	if (counter) {
		at = proto_open(at, TRACK_COUNTER);
		at = proto_close(at, at);
	}
	packet_close(perfetto, packet, proto_close(descriptor, at));
	return track;
}

void perfetto_thread(struct perfetto *perfetto, uint32_t track, int64_t pid, int64_t tid,
		     const char *name)
{
	uint8_t *packet = packet_open(perfetto, text_room(name));
	uint8_t *descriptor = proto_open(packet, PACKET_TRACK);
	uint8_t *thread =
		proto_open(proto_put_integer(descriptor, TRACK_UUID, track), TRACK_THREAD);
	uint8_t *at = proto_put_integer(thread, THREAD_PID, (uint64_t)pid);

	at = text_put(proto_put_integer(at, THREAD_TID, (uint64_t)tid), THREAD_NAME, name);
	packet_close_in(perfetto, SEQUENCE_THREADS, packet,
			proto_close(descriptor, proto_close(thread, at)));
}

void perfetto_process(struct perfetto *perfetto, int64_t pid, const char *name)
{
	uint8_t *packet = packet_open(perfetto, text_room(name));
	uint8_t *descriptor = proto_open(packet, PACKET_TRACK);
	uint8_t *at = proto_put_integer(descriptor, TRACK_UUID, perfetto_new_track(perfetto));
	uint8_t *process = proto_open(at, TRACK_PROCESS);

	at = text_put(proto_put_integer(process, PROCESS_PID, (uint64_t)pid), PROCESS_NAME, name);
	packet_close(perfetto, packet, proto_close(descriptor, proto_close(process, at)));
}

void perfetto_system(struct perfetto *perfetto, const char *release, const char *version)
{
	uint8_t *packet = packet_open(perfetto, text_room(release) + text_room(version));
	uint8_t *system = proto_open(packet, PACKET_SYSTEM);
	uint8_t *name = proto_open(system, SYSTEM_UTSNAME);
	uint8_t *at = text_put(name, UTS_SYSNAME, "Linux");

	at = text_put(text_put(at, UTS_VERSION, version), UTS_RELEASE, release);
	packet_close(perfetto, packet, proto_close(system, proto_close(name, at)));
}

/* A distance cannot be negative, so a time that is out of order names the trace's clock. */
static inline uint8_t *time_put(struct perfetto *perfetto, uint8_t *at, int64_t time_ns,
				bool is_ahead)
{
	uint64_t distance_ns = (uint64_t)time_ns - (uint64_t)perfetto->clock_ns;

	if (unlikely(time_ns < perfetto->clock_ns || is_ahead)) {
		at = proto_put_integer(at, PACKET_CLOCK_ID, TRACE_CLOCK);
		return proto_put_integer(at, PACKET_TIMESTAMP, (uint64_t)time_ns);
	}
	perfetto->clock_ns = time_ns;
	return proto_put_integer(at, PACKET_TIMESTAMP, distance_ns);
}

void perfetto_slice(struct perfetto *perfetto, const struct slice *slice)
{
	size_t fields_bytes = slice->fields ? proto_bytes(slice->fields) : 0;
	uint8_t *packet = packet_open(perfetto, fields_bytes + slice->nr_flows * PROTO_FIELD_BYTES);
	uint8_t *event = proto_open(time_put(perfetto, packet, slice->time_ns, slice->is_ahead),
				    PACKET_TRACK_EVENT);
	uint8_t *at = proto_put_integer(event, EVENT_TYPE, slice->edge & 0x7f);

	at = proto_put_integer(at, EVENT_TRACK, slice->track);
	if (slice->name) {
		at = proto_put_integer(at, EVENT_CATEGORY, slice->category & 0x7f);
		at = proto_put_integer(at, EVENT_NAME, slice->name);
	}
	if (fields_bytes)
		at = proto_put_encoded(at, slice->fields);
	for (unsigned int i = 0; i < slice->nr_flows; i++)
		at = proto_put_fixed64(at, slice->flows[i].is_head ? EVENT_LAST_FLOW : EVENT_FLOW,
				       slice->flows[i].id);
	packet_close(perfetto, packet, proto_close(event, at));
}

void perfetto_counter(struct perfetto *perfetto, uint32_t track, int64_t time_ns, uint64_t value)
{
	uint8_t *packet = packet_open(perfetto, 0);
	uint8_t *event = proto_open(time_put(perfetto, packet, time_ns, false), PACKET_TRACK_EVENT);
	uint8_t *at = proto_put_integer(event, EVENT_TYPE, EVENT_TYPE_COUNTER);

	at = proto_put_integer(at, EVENT_TRACK, track);
	at = proto_put_integer(at, EVENT_COUNTER_VALUE, value);
	packet_close(perfetto, packet, proto_close(event, at));
}

static uint8_t *message_put(uint8_t *at, unsigned int field, const struct proto *message)
{
	at = proto_put_varint(proto_put_tag(at, field, WIRE_LENGTH), proto_bytes(message));
	return proto_put_encoded(at, message);
}

void perfetto_message(struct perfetto *perfetto, unsigned int field, const struct proto *message)
{
	uint8_t *packet = packet_open(perfetto, proto_bytes(message));

	packet_close(perfetto, packet, message_put(packet, field, message));
}

void perfetto_timed_message(struct perfetto *perfetto, int64_t time_ns, unsigned int field,
			    const struct proto *message)
{
	uint8_t *packet = packet_open(perfetto, proto_bytes(message));

	packet_close(perfetto, packet,
		     message_put(time_put(perfetto, packet, time_ns, false), field, message));
}
