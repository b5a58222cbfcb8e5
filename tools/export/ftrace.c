// SPDX-License-Identifier: MIT
#include "tools/export/ftrace.h"

/* clang-format off */
enum { PACKET_FTRACE = 1 };
enum { BUNDLE_CPU = 1, BUNDLE_EVENT };
enum { FTRACE_TIMESTAMP = 1, FTRACE_PID, FTRACE_SWITCH = 4, FTRACE_WAKEUP = 17,
       FTRACE_WAKING = 20, FTRACE_GENERIC = 327 };
enum { SWITCH_PREV = 1, SWITCH_PREV_STATE = 4, SWITCH_NEXT };
enum { WAKE_WOKEN = 1, WAKE_TARGET_CPU = 5 };
/* clang-format on */

#define BUNDLE_BYTES 16384

/* Room for the numbers and the nesting of any event here, without its texts. */
#define EVENT_ROOM (16 * PROTO_FIELD_BYTES)

/* For each meaning, its field in FtraceEvent. That message has the slots in their order. */
static const struct translation {
	unsigned int message;
	unsigned int nr_slots;
} translations[NR_MEANINGS] = {
	[MEANING_CPU_FREQUENCY] = { 11, 2 }, [MEANING_CPU_IDLE] = { 13, 2 },
	[MEANING_SOFTIRQ_ENTRY] = { 24, 1 }, [MEANING_SOFTIRQ_EXIT] = { 25, 1 },
	[MEANING_IRQ_ENTRY] = { 36, 2 },     [MEANING_IRQ_EXIT] = { 37, 2 },
};

/* The bodies of an event that is being written, and of the message within it. */
struct draft {
	struct proto *bundle;
	uint8_t *event, *message;
};

static void bundle_write(struct ftrace *ftrace, struct proto *bundle)
{
	bundle->at = proto_put_integer(proto_reserve(bundle, PROTO_FIELD_BYTES), BUNDLE_CPU,
				       (uint64_t)(bundle - ftrace->bundles));
	perfetto_message(ftrace->perfetto, PACKET_FTRACE, bundle);
	bundle->at = bundle->start;
}

static inline struct draft draft_open(struct ftrace *ftrace, const struct origin *origin,
				      unsigned int message, size_t room_bytes)
{
	struct draft draft = { .bundle = &ftrace->bundles[origin->cpu] };
	uint8_t *at = proto_reserve(draft.bundle, EVENT_ROOM + room_bytes);

	draft.event = proto_open(at, BUNDLE_EVENT);
	at = proto_put_integer(draft.event, FTRACE_TIMESTAMP, (uint64_t)origin->time_ns);
	at = proto_put_integer(at, FTRACE_PID, (uint64_t)origin->tid);
	draft.message = proto_open(at, message);
	return draft;
}

static inline void draft_close(struct ftrace *ftrace, struct draft draft, uint8_t *at)
{
	draft.bundle->at = proto_close(draft.event, proto_close(draft.message, at));
	if (proto_bytes(draft.bundle) >= BUNDLE_BYTES)
		bundle_write(ftrace, draft.bundle);
}

/* Each message has a thread's name, id and priority in three fields in a row, from @field. */
static inline uint8_t *party_put(uint8_t *at, unsigned int field, const struct party *party,
				 size_t name_bytes)
{
	at = proto_put_text(at, field, party->name, name_bytes);
	at = proto_put_integer(at, field + 1, (uint64_t)party->tid);
	return proto_put_integer(at, field + 2, (uint64_t)party->priority);
}

void ftrace_switch(struct ftrace *ftrace, const struct origin *origin, const struct party *from,
		   int64_t state, const struct party *to)
{
	size_t from_bytes = strlen(from->name), to_bytes = strlen(to->name);
	struct draft draft =
		draft_open(ftrace, origin, FTRACE_SWITCH, proto_text_room(from_bytes + to_bytes));
	uint8_t *at = party_put(draft.message, SWITCH_PREV, from, from_bytes);

	at = proto_put_integer(at, SWITCH_PREV_STATE, (uint64_t)state);
	draft_close(ftrace, draft, party_put(at, SWITCH_NEXT, to, to_bytes));
}

void ftrace_wake(struct ftrace *ftrace, const struct origin *origin, enum meaning meaning,
		 const struct party *woken, int64_t target_cpu)
{
	size_t name_bytes = strlen(woken->name);
	struct draft draft = draft_open(ftrace, origin,
					meaning == MEANING_WAKING ? FTRACE_WAKING : FTRACE_WAKEUP,
					proto_text_room(name_bytes));
	uint8_t *at = party_put(draft.message, WAKE_WOKEN, woken, name_bytes);

	draft_close(ftrace, draft, proto_put_integer(at, WAKE_TARGET_CPU, (uint64_t)target_cpu));
}

void ftrace_exit(struct ftrace *ftrace, const struct origin *origin, enum meaning meaning)
{
	struct draft draft = draft_open(ftrace, origin, translations[meaning].message, 0);

	draft_close(ftrace, draft, draft.message);
}

void ftrace_generic(struct ftrace *ftrace, const struct origin *origin, const struct event *event)
{
	const struct proto *body = fields_generic(ftrace->fields, event);
	struct draft draft = draft_open(ftrace, origin, FTRACE_GENERIC, proto_bytes(body));

	draft_close(ftrace, draft, proto_put_encoded(draft.message, body));
}

void ftrace_event(struct ftrace *ftrace, const struct origin *origin, const struct event *event)
{
	const struct translation *translation = &translations[event->type->meaning];
	const char *name = event->type->meaning == MEANING_IRQ_ENTRY ? event_text(event, 1) : NULL;
	size_t name_bytes = name ? strlen(name) : 0;
	struct draft draft;
	uint8_t *at;

	if (!translation->message) {
		ftrace_generic(ftrace, origin, event);
		return;
	}
	draft = draft_open(ftrace, origin, translation->message, proto_text_room(name_bytes));
	at = proto_put_integer(draft.message, 1, (uint64_t)event_integer(event, 0));
	if (name)
		at = proto_put_text(at, 2, name, name_bytes);
	else if (translation->nr_slots > 1 && event->type->machine->has_others &&
		 event->type->meaning != MEANING_IRQ_EXIT)
		at = proto_put_integer(at, 2, (uint64_t)cpu_shown(event, event_integer(event, 1)));
	else if (translation->nr_slots > 1 && event->type->slots[1].member)
		at = proto_put_integer(at, 2, (uint64_t)event_integer(event, 1));
	draft_close(ftrace, draft, at);
}

void ftrace_flush(struct ftrace *ftrace)
{
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		if (proto_bytes(&ftrace->bundles[cpu]))
			bundle_write(ftrace, &ftrace->bundles[cpu]);
	}
}
