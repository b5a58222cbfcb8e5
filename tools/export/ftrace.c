// SPDX-License-Identifier: MIT
/* Kernel events, in the form in which Perfetto gets them from ftrace. */
#include "tools/export/perfetto.h"
#include "tools/export/proto.h"
#include "tools/read/field.h"

/* clang-format off */
enum { PACKET_FTRACE = 1 };
enum { BUNDLE_CPU = 1, BUNDLE_EVENT };
enum { FTRACE_TIMESTAMP = 1, FTRACE_PID, FTRACE_GENERIC = 327 };
enum { GENERIC_NAME = 1, GENERIC_FIELD };
enum { FIELD_NAME = 1, FIELD_STRING = 3, FIELD_INT, FIELD_UINT };
/* clang-format on */

#define BUNDLE_BYTES 16384

/* LTTng takes this from the kernel's priorities. */
#define PRIORITY_BASE 100

/* For each meaning, its field in FtraceEvent, and for each slot, its field in that message. */
static const struct translation {
	unsigned int message;
	unsigned int fields[MAX_SLOTS];
	unsigned int priorities; /* a mask of slots */
} translations[NR_MEANINGS] = {
	[MEANING_SWITCH] = { 4, { 1, 2, 3, 4, 5, 6, 7 }, 1 << PREV_PRIORITY | 1 << NEXT_PRIORITY },
	[MEANING_WAKEUP] = { 17, { 2, 1, 3, 5 }, 1 << WOKEN_PRIORITY },
	[MEANING_WAKING] = { 20, { 2, 1, 3, 5 }, 1 << WOKEN_PRIORITY },
	[MEANING_CPU_FREQUENCY] = { 11, { 1, 2 }, 0 },
	[MEANING_CPU_IDLE] = { 13, { 1, 2 }, 0 },
	[MEANING_SOFTIRQ_ENTRY] = { 24, { 1 }, 0 },
	[MEANING_SOFTIRQ_EXIT] = { 25, { 1 }, 0 },
	[MEANING_IRQ_ENTRY] = { 36, { 1, 2 }, 0 },
	[MEANING_IRQ_EXIT] = { 37, { 1, 2 }, 0 },
};

static void known_append(GString *out, const struct event *event, const struct translation *to)
{
	size_t start = proto_begin(out, to->message);

	for (int slot = 0; slot < MAX_SLOTS && to->fields[slot]; slot++) {
		struct field_ref field = event_slot(event, slot);

		if (field_text(field))
			proto_text(out, to->fields[slot], field_text(field));
		else if (field.type)
			proto_integer(out, to->fields[slot],
				      field_integer(field, 0) +
					      (to->priorities >> slot & 1 ? PRIORITY_BASE : 0));
	}
	proto_end(out, start);
}

static void generic_append(struct perfetto *perfetto, GString *out, const struct event *event)
{
	size_t start = proto_begin(out, FTRACE_GENERIC);
	struct member_walk walk = member_walk_begin(event_payload(event));

	proto_text(out, GENERIC_NAME, event->type->name);
	while (member_walk_next(&walk)) {
		size_t item = proto_begin(out, GENERIC_FIELD);
		struct field_ref field = walk.field;

		proto_text(out, FIELD_NAME, walk.member->name);
		if (field_is(field, FIELD_SIGNED))
			proto_integer(out, FIELD_INT, field_integer(field, 0));
		else if (field_is(field, FIELD_UNSIGNED))
			proto_integer(out, FIELD_UINT, field_integer(field, 0));
		else
			proto_text(out, FIELD_STRING, perfetto_text(perfetto, event, field));
		proto_end(out, item);
	}
	proto_end(out, start);
}

static void bundle_write(struct perfetto *perfetto, int cpu)
{
	GString *out = packet_begin(perfetto), *events = perfetto->bundles[cpu];
	size_t start = proto_begin(out, PACKET_FTRACE);

	proto_integer(out, BUNDLE_CPU, cpu);
	g_string_append_len(out, events->str, (gssize)events->len);
	proto_end(out, start);
	packet_end(perfetto);
	g_string_truncate(events, 0);
}

void perfetto_kernel_event(struct perfetto *perfetto, const struct event *event,
			   const struct thread *thread)
{
	const struct translation *translation = &translations[event->type->meaning];
	GString *out = perfetto->bundles[event->cpu];
	size_t start;

	if (!out)
		out = perfetto->bundles[event->cpu] = g_string_new("");
	start = proto_begin(out, BUNDLE_EVENT);
	proto_integer(out, FTRACE_TIMESTAMP, event->time_ns);
	proto_integer(out, FTRACE_PID, thread ? thread->tid : 0);
	if (translation->message)
		known_append(out, event, translation);
	else
		generic_append(perfetto, out, event);
	proto_end(out, start);
	if (out->len >= BUNDLE_BYTES)
		bundle_write(perfetto, event->cpu);
}

void perfetto_flush(struct perfetto *perfetto)
{
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		if (perfetto->bundles[cpu] && perfetto->bundles[cpu]->len)
			bundle_write(perfetto, cpu);
	}
}
