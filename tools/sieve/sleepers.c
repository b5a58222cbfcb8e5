// SPDX-License-Identifier: MIT
#include "tools/sieve/sleepers.h"

#include <string.h>

#include "daemon/base/recording-files.h"
#include "daemon/ctf/event-header.h"

#define TABLE_BITS 10

/* The streams that this makes have an id that no CPU's has. */
#define LENT_ID (3 * (uint64_t)CTF_FIRST_UNPLACED_ID)

/* By this long after a thread's end, no packet with an earlier event of its is left. */
#define LINGER_NS (10 * NS_PER_S)

/* The latest event of some kind. The packets of different CPUs come in no order. */
struct sign {
	uint64_t ns;
	const uint8_t *bytes; /* its contexts and fields */
	size_t size_bytes;
};

struct signs {
	struct sign change, stack;
	enum thread_mark mark; /* of the change */
	uint64_t on_ns;
};

struct sleeper {
	struct sleeper *next;
	uint64_t key;
	struct signs dropped; /* it owns their bytes */
	struct signs held; /* with the held packets too, during sleepers_lend() */
};

static struct sleeper *table[1 << TABLE_BITS];
static struct held_stream *lent[2];

#define for_each_sleeper(sleeper)                                                           \
	for (struct sleeper **bucket = table; bucket < table + ARRAY_SIZE(table); bucket++) \
		for (struct sleeper *sleeper = *bucket; sleeper; sleeper = sleeper->next)

/* If it @prunes, it frees the threads that it passes and that have long been dead. */
static struct sleeper *sleeper_get(const struct held_event *event, bool prunes)
{
	uint64_t key = event->values[SLOT_PID_NS] << 32 | event->values[SLOT_TID];
	struct sleeper **link = &table[key * 0x9e3779b97f4a7c15ULL >> (64 - TABLE_BITS)];

	for (struct sleeper *sleeper; (sleeper = *link) && sleeper->key != key;) {
		if (!prunes || sleeper->dropped.mark != MARK_EXIT ||
		    sleeper->dropped.change.ns + LINGER_NS > backlog.from_ns) {
			link = &sleeper->next;
			continue;
		}
		*link = sleeper->next;
		free((void *)sleeper->dropped.change.bytes);
		free((void *)sleeper->dropped.stack.bytes);
		free(sleeper);
	}
	if (!*link) {
		*link = NEW(struct sleeper);
		(*link)->key = key;
	}
	return *link;
}

static void signs_take(struct signs *signs, const struct held_event *event, bool copies)
{
	enum thread_mark mark = event->shape->mark;
	struct sign *sign = mark == MARK_STACK ? &signs->stack : &signs->change;
	size_t size_bytes = (size_t)(event->end - event->start);

	if (mark == MARK_ON && event->ns > signs->on_ns)
		signs->on_ns = event->ns;
	if (event->ns < sign->ns)
		return;
	if (mark != MARK_STACK)
		signs->mark = mark;
	sign->ns = event->ns;
	sign->size_bytes = size_bytes;
	sign->bytes = copies ? memcpy(must(realloc((void *)sign->bytes, size_bytes)), event->start,
				      size_bytes) :
			       event->start;
}

static bool has_marks(const struct held_stream *stream)
{
	return stream->trace->declarations.has_switches && !stream->is_lasting;
}

void sleepers_note(const struct held_stream *stream)
{
	struct cursor cursor = { .packet = stream->oldest };
	struct held_event event;

	while (has_marks(stream) && cursor_read(&cursor, stream, &event) &&
	       cursor.packet == stream->oldest) {
		if (event.shape->mark)
			signs_take(&sleeper_get(&event, true)->dropped, &event, true);
	}
}

/* Both weft_thread:off and weft_thread:found end with a byte that is 0 for a sleep. */
static bool is_asleep(const struct signs *signs, uint64_t lost_until_ns)
{
	return signs->mark == MARK_OFF && !signs->change.bytes[signs->change.size_bytes - 1] &&
	       signs->change.ns > lost_until_ns;
}

static struct held_stream *lent_make(const struct held_stream *model, bool is_stack, uint64_t ns,
				     uint64_t lost_until_ns)
{
	const struct declarations *declarations = &model->trace->declarations;
	struct event_name name = is_stack ? declarations->waiting : declarations->found;
	struct held_stream *stream = backlog_stream(is_stack ? OBSERVED_TRACE "/stacks_found" :
							       OBSERVED_TRACE "/calls_found");
	struct held_packet *packet = NEW(struct held_packet);

	stream->last = model->last;
	stream->last.stream_id = name.class_id;
	stream->last.stream_instance_id = LENT_ID;
	stream->last.cpu = 0;
	stream->last.begin_ns = stream->last.end_ns = ns;
	*packet =
		(struct held_packet){ .size_bytes = sizeof(stream->last), .header = stream->last };
	for_each_sleeper(sleeper) {
		const struct sign *sign = is_stack ? &sleeper->held.stack : &sleeper->held.change;
		uint8_t *start, *end;

		if (!is_asleep(&sleeper->held, lost_until_ns) || sign->ns <= sleeper->held.on_ns)
			continue;
		packet = must(realloc(packet, sizeof(*packet) + packet->size_bytes +
						      MAX_HEADER_BYTES + sign->size_bytes));
		start = (uint8_t *)&packet->header;
		end = header_encode(start + packet->size_bytes, name.id, ns, 0);
		packet->size_bytes =
			(size_t)((uint8_t *)mempcpy(end, sign->bytes, sign->size_bytes) - start);
	}
	stream->oldest = packet;
	return stream;
}

void sleepers_lend(uint64_t ns)
{
	const struct held_stream *model = NULL;
	struct held_event event;

	for_each_sleeper(sleeper)
		sleeper->held = sleeper->dropped;
	for (const struct held_stream *stream = backlog.streams; stream; stream = stream->next) {
		struct cursor cursor = { .packet = stream->oldest };

		model = has_marks(stream) ? stream : model;
		while (has_marks(stream) && cursor_read(&cursor, stream, &event) && event.ns < ns) {
			if (event.shape->mark)
				signs_take(&sleeper_get(&event, false)->held, &event, false);
		}
	}
	/* A loss may hide that a thread woke. */
	for (int is_stack = 0; model && is_stack <= model->trace->declarations.has_stacks;
	     is_stack++)
		lent[is_stack] = lent_make(model, is_stack, ns, model->trace->lost_until_ns);
}

void sleepers_take_back(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(lent); i++) {
		if (!lent[i])
			continue;
		free(lent[i]->oldest);
		lent[i]->oldest = NULL;
		lent[i] = NULL;
	}
}
