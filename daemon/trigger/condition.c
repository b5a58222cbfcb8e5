// SPDX-License-Identifier: MIT
#include "daemon/trigger/condition.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/session/chores.h"
#include "daemon/drain/drain.h"
#include "daemon/event/filter.h"
#include "lib/shared/hash.h"
#include "lib/shared/rules.h"
#include "daemon/trigger/open-spans.h"
#include "daemon/event/record-subject.h"

/*
 * Where nothing wakes the thread: the kernel does not, nor does a libweft that is older than this.
 */
#define KERNEL_POLL_NS (10 * NS_PER_MS)
#define LONGEST_POLL_NS (500 * NS_PER_MS)

/* So that a flood of matches costs its program at most a thousand wake-ups a second. */
#define URGENT_PAUSE_US 1000

/* Longer than a snapshot waits for a span's end, which never comes if its program was killed. */
#define AWAIT_NS (2 * NS_PER_S)

#define NR_ROLE_BUCKETS 64

/* What the records of one id mean to the watch. */
struct role {
	struct role *next;
	uint32_t id;
	bool begins;
	bool ends;
	struct record_shape shape;
	struct weft_place key;
	struct weft_filter *filter; /* bound; NULL if there is none, or it is never true */
};

struct inspection {
	struct watch *watch;
	struct buffer *buffer;
	uint32_t context_mask;
	uint32_t ids_offset;
	uint64_t nr_lost;
	uint64_t awaited_ns; /* since when */
	uint64_t whole_from_ticks; /* an earlier span may have ended in records that were missed */
	struct clock_cursor clock;
	struct role *roles[NR_ROLE_BUCKETS];
	struct open_spans spans;
	struct records records[]; /* for each ring */
};

static bool name_matches(const char *glob, const char *name)
{
	return glob && weft_glob_matches(glob, strlen(glob), name, strlen(name));
}

static void role_fill(struct role *role, const struct watch *watch, const struct description *event)
{
	size_t filter_bytes = watch->filter ? filter_code(watch->filter)->size_bytes : 0;

	if (watch->key && !description_locate(event, watch->key, &role->key))
		return;
	role->shape = record_shape_of(event);
	role->ends = name_matches(watch->end, event->name);
	role->begins = !role->ends && name_matches(watch->event, event->name);
	if (!role->begins || !filter_bytes)
		return;
	role->filter = memcpy(must(malloc(filter_bytes)), filter_code(watch->filter), filter_bytes);
	if (!weft_filter_bind(role->filter, filter_bytes, description_locate, event)) {
		free(role->filter);
		role->filter = NULL;
	}
}

/* NULL for an id that stands for no event. */
static const struct role *role_get(struct inspection *inspection, uint32_t id)
{
	struct event_classes *classes = &inspection->buffer->classes;
	struct role **bucket = &inspection->roles[id % NR_ROLE_BUCKETS], *role;
	const struct description *event;

	for (role = *bucket; role; role = role->next) {
		if (role->id == id)
			return role;
	}
	pthread_mutex_lock(&classes->lock);
	event = classes->describe(classes->source, id);
	if (event) {
		role = NEW(struct role);
		*role = (struct role){ .next = *bucket, .id = id };
		role_fill(role, inspection->watch, event);
		*bucket = role;
	}
	pthread_mutex_unlock(&classes->lock);
	return role;
}

static uint64_t fire(struct watch *watch, uint64_t count)
{
	uint64_t number = __atomic_add_fetch(&watch->nr_fired, count, __ATOMIC_RELEASE);

	chores_wake();
	return number;
}

static void span_close(struct inspection *inspection, struct open_span *span)
{
	uint64_t firing = span->firing;

	if (firing)
		compare_and_swap(&inspection->watch->awaited, &firing, 0);
	open_span_remove(&inspection->spans, span);
}

static uint64_t key_read(const struct role *role, const struct weft_subject *subject)
{
	const struct weft_field_desc *field = &role->key.field;
	const uint8_t *bytes = (const uint8_t *)subject->scalars + role->key.offset;
	size_t size_bytes = (size_t)field->size_bytes * field->length;
	uint64_t value = 0;

	if (field->shape == WEFT_SHAPE_SCALAR) {
		memcpy(&value, bytes, field->size_bytes);
		return value;
	}
	if (role->key.is_part) {
		bytes = subject->parts[role->key.offset].data;
		size_bytes = subject->parts[role->key.offset].size_bytes;
	}
	if (field->flags & WEFT_FIELD_TEXT)
		size_bytes = strnlen((const char *)bytes, size_bytes);
	return (uint64_t)weft_hash(WEFT_HASH_SEED, bytes, size_bytes) << 32 |
	       weft_hash((uint32_t)size_bytes, bytes, size_bytes);
}

/* Each CPU's idle task has the id 0. */
static uint64_t thread_read(const struct inspection *inspection, const struct record_subject *found)
{
	uint64_t ids;

	memcpy(&ids, found->contexts + inspection->ids_offset, sizeof(ids));
	return ids ? ids : ~(uint64_t)found->cpu;
}

static void span_step(struct inspection *inspection, const struct weft_record *record,
		      const struct ring *ring)
{
	const struct role *role = role_get(inspection, record->id_cpu & WEFT_RECORD_ID_MASK);
	uint64_t key, ns = clock_convert(&inspection->clock, record->ticks);
	struct watch *watch = inspection->watch;
	struct record_subject found;
	struct open_span *span;

	found.context_mask = inspection->context_mask;
	found.cpu = ring->spare ? record->id_cpu >> WEFT_RECORD_ID_BITS : ring->index;
	if (!role || !(role->begins || role->ends) ||
	    !record_subject_find(&found, record, record->size_bytes, role->shape))
		return;
	key = watch->key ? key_read(role, &found.subject) : thread_read(inspection, &found);
	/* A thread that is seen again was not stuck, and which of its spans ended is unknown. */
	while ((span = open_span_find(&inspection->spans, key)) && span->doubtful &&
	       record->ticks >= inspection->whole_from_ticks)
		span_close(inspection, span);

	if (role->begins) {
		span = open_span_add(
			&inspection->spans, key,
			!watch->filter || (role->filter &&
					   weft_filter_run(role->filter, role->filter->size_bytes,
							   &found.subject)));
		span->begin_ns = ns;
		span->ring = ring->index;
		span->doubtful = record->ticks < inspection->whole_from_ticks;
	} else if (span) {
		if (span->timed && ns > span->begin_ns + watch->limit_ns)
			fire(watch, 1);
		span_close(inspection, span);
	}
}

/* A span that began in this ring has most likely ended in the gap. Others may be stuck. */
static void gap_note(struct inspection *inspection, uint32_t ring, uint64_t until_ticks)
{
	struct cds_list_head *lists[] = { &inspection->spans.timed, &inspection->spans.untimed };
	struct open_span *span, *next;

	inspection->whole_from_ticks = MAX(inspection->whole_from_ticks, until_ticks);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		cds_list_for_each_entry_safe(span, next, lists[i], by_age) {
			span->doubtful = true;
			if (span->ring == ring || ring == UINT32_MAX || inspection->watch->key)
				span_close(inspection, span);
		}
	}
}

/* In the order of time, since a thread may begin a span on one CPU and end it on another. */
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
	struct watch *watch = inspection->watch;
	struct open_span *span, *next;

	if (now_ns > inspection->awaited_ns + AWAIT_NS)
		WRITE_ONCE(watch->awaited, 0);
	cds_list_for_each_entry_safe(span, next, &inspection->spans.timed, by_age) {
		if (span->begin_ns + watch->limit_ns >= now_ns)
			return span->begin_ns + watch->limit_ns - now_ns + 1;
		open_span_untime(&inspection->spans, span);
		/* Before the firing, or the main thread might not wait for the span's end. */
		span->firing = READ_ONCE(watch->nr_fired) + 1;
		WRITE_ONCE(watch->awaited, span->firing);
		inspection->awaited_ns = now_ns;
		fire(watch, 1);
	}
	return watch->limit_ns;
}

static uint64_t spans_inspect(struct inspection *inspection, uint64_t until_ticks, uint64_t nr_lost)
{
	const struct buffer *buffer = inspection->buffer;
	struct watch *watch = inspection->watch;
	uint64_t sleep_ns;

	if (nr_lost)
		gap_note(inspection, UINT32_MAX, until_ticks);
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		const struct records *records = &inspection->records[i];

		nr_lost += records->nr_missed;
		if (records->nr_missed)
			gap_note(inspection, i,
				 records->count ?
					 MIN(record_at(records->first)->ticks, until_ticks) :
					 until_ticks);
	}
	add_relaxed(&watch->nr_unseen, nr_lost);
	clock_cursor_init(&inspection->clock, buffer->channel->clock_source);
	records_merge(inspection);
	sleep_ns = spans_expire(inspection, clock_convert(&inspection->clock, until_ticks));
	if (READ_ONCE(watch->awaited))
		sleep_ns = MIN(sleep_ns, KERNEL_POLL_NS);
	return MIN(MAX(sleep_ns, NS_PER_MS), LONGEST_POLL_NS);
}

/* A program has matched each event itself, so even one that was lost counts. */
static uint64_t events_inspect(struct inspection *inspection, uint64_t nr_lost)
{
	struct buffer *buffer = inspection->buffer;
	record_test_fn *passes = load_acquire(&buffer->classes.passes);
	const struct weft_record *record;
	uint64_t count = 0;

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		const struct records *records = &inspection->records[i];

		nr_lost += records->nr_missed;
		records_for_each(record, records)
		{
			const struct role *role =
				role_get(inspection, record->id_cpu & WEFT_RECORD_ID_MASK);

			count += role && role->begins &&
				 (!passes || passes(buffer, record, record->size_bytes, i));
		}
	}
	if (buffer->arena)
		count += nr_lost;
	else
		add_relaxed(&inspection->watch->nr_unseen, nr_lost);
	if (count) {
		fire(inspection->watch, count);
		usleep(URGENT_PAUSE_US);
	}
	return buffer->arena ? LONGEST_POLL_NS : KERNEL_POLL_NS;
}

static struct inspection *inspection_create(struct buffer *buffer)
{
	struct inspection *inspection =
		must(calloc(1, sizeof(*inspection) + buffer->nr_rings * sizeof(struct records)));
	const struct channel *channel = buffer->channel;

	inspection->watch = caa_container_of(channel->inspector, struct watch, inspector);
	inspection->buffer = buffer;
	inspection->context_mask = contexts_mask(&channel->contexts);
	inspection->ids_offset = context_group_offset(
		inspection->context_mask, buffer->arena ? WEFT_CONTEXT_VIDS : WEFT_CONTEXT_IDS);
	open_spans_init(&inspection->spans);
	return inspection;
}

static uint64_t inspect(struct buffer *buffer)
{
	struct inspection *inspection =
		buffer->inspection ? buffer->inspection : inspection_create(buffer);
	uint64_t until_ticks = buffer_settled_ticks(buffer), nr_lost;
	struct counts counts = { 0 };

	buffer->inspection = inspection;
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct ring *ring = &buffer->rings[i];
		struct ring_mark mark;

		pthread_mutex_lock(&ring->lock);
		mark = (struct ring_mark){ ring->tail_pos, ring->nr_records };
		records_copy(&inspection->records[i], ring, &mark,
			     inspection->watch->end ? until_ticks : 0);
		if (mark.pos != ring->tail_pos)
			drain_skip_to(buffer, ring, mark);
		pthread_mutex_unlock(&ring->lock);
	}
	buffer_count(buffer, &counts);
	nr_lost = counts_lost(&counts) > inspection->nr_lost ?
			  counts_lost(&counts) - inspection->nr_lost :
			  0;
	inspection->nr_lost += nr_lost;
	return inspection->watch->end ? spans_inspect(inspection, until_ticks, nr_lost) :
					events_inspect(inspection, nr_lost);
}

static void forget(struct buffer *buffer)
{
	struct inspection *inspection = buffer->inspection;

	if (!inspection)
		return;
	for (struct role **bucket = inspection->roles; bucket < inspection->roles + NR_ROLE_BUCKETS;
	     bucket++) {
		while (*bucket) {
			struct role *role = *bucket;

			*bucket = role->next;
			free(role->filter);
			free(role);
		}
	}
	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		records_free(&inspection->records[i]);
	open_spans_free(&inspection->spans);
	free(inspection);
}

void watch_init(struct watch *watch)
{
	watch->inspector = (struct inspector){ inspect, forget };
}
