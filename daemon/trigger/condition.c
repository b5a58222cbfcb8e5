// SPDX-License-Identifier: MIT
#include "daemon/trigger/condition.h"

#include <string.h>
#include <sys/param.h>

#include <uapi/span.h>

#include "daemon/drain/drain.h"
#include "daemon/drain/packets.h"
#include "daemon/event/filter.h"
#include "daemon/event/record-subject.h"
#include "daemon/trigger/open-spans.h"
#include "lib/shared/hash.h"
#include "lib/shared/rules.h"

/* The kernel does not wake the thread for each event, so the thread looks this often. */
#define KERNEL_POLL_NS (10 * NS_PER_MS)
#define LONGEST_POLL_NS (500 * NS_PER_MS)

/* With this pause, a flood of matches costs its program at most a thousand wake-ups a second. */
#define URGENT_PAUSE_US 1000

/*
 * This is longer than a snapshot waits for a span's end. The end never comes if the program was
 * killed.
 */
#define AWAIT_NS (2 * NS_PER_S)

#define NR_MEANING_BUCKETS 64

/* What the records of one id mean to the condition. */
struct meaning {
	struct meaning *next;
	uint32_t id;
	bool begins;
	bool ends;
	bool leaves; /* it stands in for the end of a block that a jump has left */
	bool identified; /* @key is the identity of a span */
	struct record_shape shape;
	struct weft_place key;
	struct weft_filter *filter; /* bound; NULL if there is no filter, or it is never true */
};

struct inspection {
	struct condition *condition;
	struct buffer *buffer;
	uint32_t context_mask;
	uint32_t ids_offset;
	uint64_t nr_lost;
	uint64_t nr_unseen; /* this round's, as is the next count */
	uint64_t nr_forgotten;
	uint64_t awaited_ns; /* when the wait for a span's end began */
	uint64_t whole_from_ticks; /* an earlier span may have ended in records that were missed */
	struct clock_cursor clock;
	struct meaning *meanings[NR_MEANING_BUCKETS];
	struct open_spans spans;
	struct records records[]; /* for each ring */
};

static bool name_matches(const char *glob, const char *name)
{
	return glob && weft_glob_matches(glob, strlen(glob), name, strlen(name));
}

/* Whether the condition also takes the other event of the span that has the event @name. */
static bool twin_is_watched(const struct condition *condition, const char *name, bool ends)
{
	static const char suffixes[][2][8] = { { "_begin", "_end" }, { "_entry", "_exit" } };
	const char *suffix = strrchr(name, '_');
	char twin[WEFT_MAX_NAME + sizeof(suffixes[0][0])];

	for (size_t i = 0; suffix && i < ARRAY_SIZE(suffixes); i++) {
		if (strcmp(suffix, suffixes[i][ends]) != 0)
			continue;
		snprintf(twin, sizeof(twin), "%.*s%s", (int)(suffix - name), name,
			 suffixes[i][!ends]);
		return name_matches(ends ? condition->event : condition->end, twin);
	}
	return false;
}

static COLD void meaning_fill(struct meaning *meaning, const struct condition *condition,
			      const struct description *event, struct notes *notes)
{
	size_t filter_bytes = condition->filter ? filter_code(condition->filter)->size_bytes : 0;

	meaning->leaves = condition->end && !strcmp(event->name, WEFT_SPAN_LEFT_EVENT);
	if (condition->key && meaning->leaves)
		return;
	if (condition->key && !description_locate(event, condition->key, &meaning->key)) {
		note(notes, "event %s has no field \"%s\", so it neither begins nor ends a span.",
		     event->name, condition->key);
		return;
	}
	meaning->shape = record_shape_of(event);
	meaning->ends = meaning->leaves || name_matches(condition->end, event->name);
	meaning->begins = !meaning->ends && name_matches(condition->event, event->name);
	meaning->identified =
		!condition->key &&
		(meaning->leaves || twin_is_watched(condition, event->name, meaning->ends)) &&
		description_locate(event, WEFT_SPAN_FIELD, &meaning->key) &&
		meaning->key.field.shape == WEFT_SHAPE_SCALAR;
	if (!meaning->begins || !filter_bytes)
		return;
	meaning->filter =
		memcpy(must(malloc(filter_bytes)), filter_code(condition->filter), filter_bytes);
	if (!weft_filter_bind(meaning->filter, filter_bytes, description_locate, event)) {
		free(meaning->filter);
		meaning->filter = NULL;
	}
}

/* Returns NULL for an id that stands for no event. */
static const struct meaning *meaning_get(struct inspection *inspection, uint32_t id)
{
	struct event_classes *classes = &inspection->buffer->classes;
	struct meaning **bucket = &inspection->meanings[id % NR_MEANING_BUCKETS], *meaning;
	const struct description *event;

	for (meaning = *bucket; meaning; meaning = meaning->next) {
		if (meaning->id == id)
			return meaning;
	}
	pthread_mutex_lock(&classes->lock);
	event = classes->describe(classes->source, id);
	if (event) {
		meaning = NEW(struct meaning);
		*meaning = (struct meaning){ .next = *bucket, .id = id };
		meaning_fill(meaning, inspection->condition, event,
			     inspection->buffer->config->notes);
		*bucket = meaning;
	}
	pthread_mutex_unlock(&classes->lock);
	return meaning;
}

void condition_ring(struct condition *condition)
{
	/* Pairs with the acquire in trigger_run(), which must see a firing or else this change. */
	__atomic_add_fetch(&condition->doorbell, 1, __ATOMIC_RELEASE);
	weft_futex_wake(&condition->doorbell);
}

static uint64_t fire(struct condition *condition, uint64_t count)
{
	uint64_t number = __atomic_add_fetch(&condition->nr_fired, count, __ATOMIC_RELEASE);

	condition_ring(condition);
	return number;
}

static void span_close(struct inspection *inspection, struct open_span *span)
{
	uint64_t firing = span->firing;

	if (firing)
		compare_and_swap(&inspection->condition->awaited, &firing, 0);
	open_span_remove(&inspection->spans, span);
}

static void span_forget(struct inspection *inspection, struct open_span *span)
{
	inspection->nr_forgotten += !span->firing;
	span_close(inspection, span);
}

static uint64_t key_read(const struct meaning *meaning, const struct weft_subject *subject)
{
	const struct weft_field_desc *field = &meaning->key.field;
	const uint8_t *bytes = (const uint8_t *)subject->scalars + meaning->key.offset;
	size_t size_bytes = (size_t)field->size_bytes * field->length;
	uint64_t value = 0;

	if (field->shape == WEFT_SHAPE_SCALAR) {
		memcpy(&value, bytes, field->size_bytes);
		return value;
	}
	if (meaning->key.is_part) {
		bytes = subject->parts[meaning->key.offset].data;
		size_bytes = subject->parts[meaning->key.offset].size_bytes;
	}
	if (field->flags & WEFT_FIELD_TEXT)
		size_bytes = strnlen((const char *)bytes, size_bytes);
	return (uint64_t)weft_hash(WEFT_HASH_SEED, bytes, size_bytes) << 32 |
	       weft_hash((uint32_t)size_bytes, bytes, size_bytes);
}

/* Each CPU's idle task has the id 0, so the CPU's number tells those tasks apart. */
static uint64_t thread_read(const struct inspection *inspection, const struct record_subject *found)
{
	uint64_t ids;

	memcpy(&ids, found->contexts + inspection->ids_offset, sizeof(ids));
	return ids ? ids : ~(uint64_t)found->cpu;
}

static bool is_block(uint64_t identity)
{
	return weft_span_mode(identity) == WEFT_SPAN_BLOCK &&
	       weft_span_depth(identity) != WEFT_SPAN_NO_DEPTH;
}

/* The blocks of a thread share a key, since one of them can show that a jump has left another. */
static uint64_t key_of(uint64_t identity, bool block)
{
	return identity & WEFT_SPAN_PAIR_MASK & ~(block ? WEFT_SPAN_SERIAL_MASK : 0);
}

/* Closes the blocks that an event shows a jump to have left. They have no duration. */
static void left_blocks_close(struct inspection *inspection, uint64_t key, uint64_t identity)
{
	struct open_span *span;

	while ((span = open_span_find_left(&inspection->spans, key, identity))) {
		/* A doubtful one may instead have ended, late, in records that were missed. */
		inspection->nr_forgotten += span->doubtful && !span->firing;
		span_close(inspection, span);
	}
}

/* Returns the open span that an end with @identity belongs to, or NULL. */
static struct open_span *span_identify(struct open_spans *spans, uint64_t key, uint64_t identity)
{
	struct open_span *span = open_span_identify(spans, key, identity);

	/* A fiber whose stack lies within that of a thread has blocks, and may still move. */
	if (!span && weft_span_mode(identity) == WEFT_SPAN_MOVED)
		span = open_span_identify(spans, key_of(identity, true), identity);
	return span;
}

static bool may_end_anywhere(const struct open_span *span)
{
	return span->identity && !is_block(span->identity);
}

static void span_end(struct inspection *inspection, struct open_span *span, uint64_t ns)
{
	if (span->timed && ns > span->begin_ns + inspection->condition->limit_ns)
		fire(inspection->condition, 1);
	span_close(inspection, span);
}

static void span_step(struct inspection *inspection, const struct weft_record *record,
		      const struct ring *ring)
{
	const struct meaning *meaning =
		meaning_get(inspection, record->id_cpu & WEFT_RECORD_ID_MASK);
	uint64_t key, identity, ns = clock_convert(&inspection->clock, record->ticks);
	struct condition *condition = inspection->condition;
	struct record_subject found;
	struct open_span *span;

	found.context_mask = inspection->context_mask;
	found.cpu = ring->spare ? record->id_cpu >> WEFT_RECORD_ID_BITS : ring->index;
	if (meaning && !meaning->begins && !meaning->ends)
		return;
	if (!meaning || !record_subject_find(&found, record, record->size_bytes, meaning->shape)) {
		inspection->nr_unseen++;
		return;
	}
	identity = meaning->identified ? key_read(meaning, &found.subject) : 0;
	switch (weft_span_mode(identity)) {
	case WEFT_SPAN_LOOSE:
		identity = 0;
		key = condition->key ? key_read(meaning, &found.subject) :
				       thread_read(inspection, &found);
		break;
	case WEFT_SPAN_BLOCK:
	case WEFT_SPAN_TASK:
	case WEFT_SPAN_MOVED:
		key = key_of(identity, is_block(identity));
		break;
	default:
		/* The others neither begin a span, nor end one in the process that began it. */
		return;
	}
	if (is_block(identity))
		left_blocks_close(inspection, key, identity);
	if (identity && meaning->ends &&
	    (span = span_identify(&inspection->spans, key, identity))) {
		span_end(inspection, span, meaning->leaves ? 0 : ns);
		return;
	}
	/*
	 * Close a thread's doubtful spans when the thread is seen again. It was not stuck, and
	 * there is no telling which of its spans ended.
	 */
	while ((span = open_span_find(&inspection->spans, key)) && span->doubtful &&
	       record->ticks >= inspection->whole_from_ticks)
		span_forget(inspection, span);

	if (meaning->begins) {
		span = open_spans_victim(&inspection->spans);
		if (span)
			span_forget(inspection, span);
		span = open_span_add(
			&inspection->spans, key,
			!condition->filter ||
				(meaning->filter &&
				 weft_filter_run(meaning->filter, meaning->filter->size_bytes,
						 &found.subject)));
		span->identity = identity;
		span->begin_ns = ns;
		span->ring = ring->index;
		span->doubtful = record->ticks < inspection->whole_from_ticks;
		if (span->doubtful && may_end_anywhere(span))
			span_forget(inspection, span);
	} else if (span && !identity) {
		span_end(inspection, span, ns);
	}
}

/*
 * Notes a hole in a ring's records. A span that began in this ring has most likely ended in the
 * hole. Other spans may be stuck, so they become doubtful.
 */
static void unseen_note(struct inspection *inspection, uint32_t ring, uint64_t until_ticks)
{
	struct cds_list_head *lists[] = { &inspection->spans.timed, &inspection->spans.untimed };
	struct open_span *span, *next;

	inspection->whole_from_ticks = MAX(inspection->whole_from_ticks, until_ticks);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		cds_list_for_each_entry_safe(span, next, lists[i], by_age) {
			span->doubtful = true;
			if (span->ring == ring || ring == UINT32_MAX ||
			    inspection->condition->key || may_end_anywhere(span))
				span_forget(inspection, span);
		}
	}
}

/* Takes the records in order of time, since a span may begin and end on different CPUs. */
static void records_merge(struct inspection *inspection)
{
	const struct buffer *buffer = inspection->buffer;

	for (;;) {
		uint64_t first_ticks = UINT64_MAX, second_ticks = UINT64_MAX;
		struct records *records = NULL;
		const struct ring *ring = NULL;

		for (unsigned int i = 0; i < buffer->nr_rings; i++) {
			struct records *other = &inspection->records[i];
			uint64_t ticks;

			if (other->first == other->end)
				continue;
			ticks = record_at(other->first)->ticks;
			second_ticks = MIN(second_ticks, MAX(first_ticks, ticks));
			if (ticks <= first_ticks) {
				first_ticks = ticks;
				records = other;
				ring = &buffer->rings[i];
			}
		}
		if (!records)
			return;
		for (; records->first != records->end &&
		       record_at(records->first)->ticks <= second_ticks;
		     records->first += record_at(records->first)->size_bytes)
			span_step(inspection, record_at(records->first), ring);
	}
}

/*
 * Every record up to @now_ns has been seen. Returns how long it is until another span could be due.
 */
static uint64_t spans_expire(struct inspection *inspection, uint64_t now_ns)
{
	struct condition *condition = inspection->condition;
	struct open_span *span, *next;

	if (now_ns > inspection->awaited_ns + AWAIT_NS)
		WRITE_ONCE(condition->awaited, 0);
	cds_list_for_each_entry_safe(span, next, &inspection->spans.timed, by_age) {
		if (span->begin_ns + condition->limit_ns >= now_ns)
			return span->begin_ns + condition->limit_ns - now_ns + 1;
		open_span_untime(&inspection->spans, span);
		/* Set @awaited before firing, or a snapshot might not wait for the span's end. */
		span->firing = READ_ONCE(condition->nr_fired) + 1;
		WRITE_ONCE(condition->awaited, span->firing);
		inspection->awaited_ns = now_ns;
		fire(condition, 1);
	}
	return condition->limit_ns;
}

static uint64_t spans_inspect(struct inspection *inspection, uint64_t until_ticks, uint64_t nr_lost)
{
	const struct buffer *buffer = inspection->buffer;
	struct condition *condition = inspection->condition;
	uint64_t sleep_ns;

	if (nr_lost)
		unseen_note(inspection, UINT32_MAX, until_ticks);
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		const struct records *records = &inspection->records[i];

		nr_lost += records->nr_missed;
		if (records->nr_missed)
			unseen_note(inspection, i,
				    records->count ?
					    MIN(record_at(records->first)->ticks, until_ticks) :
					    until_ticks);
	}
	inspection->nr_unseen += nr_lost;
	clock_cursor_init(&inspection->clock, buffer->config->clock_source);
	records_merge(inspection);
	sleep_ns = spans_expire(inspection, clock_convert(&inspection->clock, until_ticks));
	if (READ_ONCE(condition->awaited))
		sleep_ns = MIN(sleep_ns, KERNEL_POLL_NS);
	return MIN(MAX(sleep_ns, NS_PER_MS), LONGEST_POLL_NS);
}

/* A program tests each event against the rule itself, so even a lost event counts as a match. */
static uint64_t events_inspect(struct inspection *inspection, uint64_t nr_lost)
{
	struct buffer *buffer = inspection->buffer;
	record_test_fn *passes = load_acquire(&buffer->classes.passes);
	const struct weft_record *record;
	uint64_t count = 0;

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		const struct records *records = &inspection->records[i];

		nr_lost += records->nr_missed;
		records_for_each(record, records) {
			const struct meaning *meaning =
				meaning_get(inspection, record->id_cpu & WEFT_RECORD_ID_MASK);

			nr_lost += !meaning;
			count += meaning && meaning->begins &&
				 (!passes || passes(buffer, record, record->size_bytes, i));
		}
	}
	if (buffer->arena)
		count += nr_lost;
	else
		inspection->nr_unseen += nr_lost;
	if (count) {
		fire(inspection->condition, count);
		usleep(URGENT_PAUSE_US);
	}
	return buffer->arena ? LONGEST_POLL_NS : KERNEL_POLL_NS;
}

static struct inspection *inspection_create(struct buffer *buffer)
{
	struct inspection *inspection =
		zeros_alloc(sizeof(*inspection) + buffer->nr_rings * sizeof(struct records));

	inspection->condition = caa_container_of(buffer->consumer, struct condition, consumer);
	inspection->buffer = buffer;
	inspection->context_mask = contexts_mask(&buffer->config->contexts);
	inspection->ids_offset = context_group_offset(
		inspection->context_mask, buffer->arena ? WEFT_CONTEXT_VIDS : WEFT_CONTEXT_IDS);
	open_spans_init(&inspection->spans);
	return inspection;
}

static void misses_publish(struct inspection *inspection)
{
	struct condition *condition = inspection->condition;

	if (!inspection->nr_unseen && !inspection->nr_forgotten)
		return;
	add_relaxed(&condition->nr_unseen, inspection->nr_unseen);
	add_relaxed(&condition->nr_forgotten, inspection->nr_forgotten);
	inspection->nr_unseen = inspection->nr_forgotten = 0;
	condition_ring(condition);
}

static uint64_t inspect(struct buffer *buffer, const struct round *round)
{
	struct inspection *inspection =
		buffer->consumer_data ? buffer->consumer_data : inspection_create(buffer);
	uint64_t until_ticks = buffer_settled_ticks(buffer), nr_lost, sleep_ns;
	struct counts counts = { 0 };

	buffer->consumer_data = inspection;
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct ring *ring = &buffer->rings[i];
		struct ring_mark mark;

		pthread_mutex_lock(&ring->lock);
		mark = ring_tail(ring);
		records_copy(&inspection->records[i], ring, &mark,
			     inspection->condition->end ? until_ticks : 0);
		if (mark.pos != ring->tail_pos)
			ring_skip_to(buffer, ring, mark);
		pthread_mutex_unlock(&ring->lock);
	}
	buffer_count(buffer, &counts);
	nr_lost = counts_lost(&counts) > inspection->nr_lost ?
			  counts_lost(&counts) - inspection->nr_lost :
			  0;
	inspection->nr_lost += nr_lost;
	sleep_ns = inspection->condition->end ? spans_inspect(inspection, until_ticks, nr_lost) :
						events_inspect(inspection, nr_lost);
	misses_publish(inspection);
	return sleep_ns;
}

static void forget(struct buffer *buffer)
{
	struct inspection *inspection = buffer->consumer_data;

	if (!inspection)
		return;
	for (struct meaning **bucket = inspection->meanings;
	     bucket < inspection->meanings + NR_MEANING_BUCKETS; bucket++) {
		while (*bucket) {
			struct meaning *meaning = *bucket;

			*bucket = meaning->next;
			free(meaning->filter);
			free(meaning);
		}
	}
	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		records_free(&inspection->records[i]);
	open_spans_free(&inspection->spans);
	free(inspection);
}

void condition_init(struct condition *condition)
{
	condition->consumer = (struct consumer){ .serve = inspect, .close = forget };
}
