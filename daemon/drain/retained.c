// SPDX-License-Identifier: MIT
#include "daemon/drain/retained.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/arena/arena.h"
#include "daemon/arena/registry.h"
#include "daemon/base/clock.h"
#include "daemon/base/survey.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/packets.h"
#include "daemon/drain/region.h"
#include "daemon/drain/state-folder.h"
#include "daemon/event/binary-map.h"

/* An ended program may have crashed, or left a child behind, so its newest events are kept. */
#define ENDED_BINARIES_BYTES (512 * KIB)
#define ENDED_OTHERS_BYTES MIB
#define SWEEP_STEP_BYTES (512 * KIB)

/* In the persistent region, each of the three sizes above is at most this part of it. */
#define REGION_DIVISOR 128

#define NR_PIDS (1U << 22)

#define ENTRY_PREFIX_BYTES offsetof(struct retained_entry, record)

struct retained {
	pthread_mutex_t lock; /* taken after a ring's lock */
	uint8_t *bytes;
	size_t size_bytes;
	size_t capacity;
	size_t sweep_at_bytes;
	size_t slack_bytes; /* a limit on each of the three sizes above */
	bool has_forgotten; /* some events of running programs did not fit */
	struct state_file *mark; /* it exists if so, for the next daemon */
	struct state_file *copy;
};

static size_t entry_bytes(const struct retained_entry *entry)
{
	return ENTRY_PREFIX_BYTES + entry->record.size_bytes;
}

/* Lists the whole entries, oldest first and then NULL. The caller frees the list. */
static struct retained_entry **entries_list(const struct retained *retained, size_t *count)
{
	struct retained_entry **entries = must(
		calloc(retained->size_bytes / sizeof(struct retained_entry) + 1, sizeof(*entries)));
	size_t used = 0;

	for (*count = 0; retained->size_bytes - used >= sizeof(struct retained_entry); ++*count) {
		struct retained_entry *entry = (void *)(retained->bytes + used);

		if (entry->record.size_bytes < sizeof(entry->record) ||
		    entry_bytes(entry) > retained->size_bytes - used)
			break;
		entries[*count] = entry;
		used += entry_bytes(entry);
	}
	return entries;
}

static void capacity_set(struct retained *retained, size_t size_bytes)
{
	retained->capacity = size_bytes + SWEEP_STEP_BYTES / 8;
	retained->bytes = must(realloc(retained->bytes, retained->capacity));
}

/* Keeps only the entries whose pointers are not NULL, and moves those entries together. */
static void entries_keep(struct retained *retained, struct retained_entry **entries, size_t count)
{
	retained->size_bytes = 0;
	for (size_t i = 0; i < count; i++) {
		size_t size_bytes = entries[i] ? entry_bytes(entries[i]) : 0;

		if (size_bytes)
			memmove(retained->bytes + retained->size_bytes, entries[i], size_bytes);
		retained->size_bytes += size_bytes;
	}
	capacity_set(retained, retained->size_bytes);
	retained->sweep_at_bytes =
		retained->size_bytes +
		MAX(retained->size_bytes / 2, MIN(SWEEP_STEP_BYTES, retained->slack_bytes));
	state_file_replace(retained->copy, retained->bytes, retained->size_bytes);
}

static void forgetting_note(struct retained *retained)
{
	if (retained->has_forgotten)
		return;
	WRITE_ONCE(retained->has_forgotten, true);
	state_file_replace(retained->mark, "\n", 1);
}

static COLD void retained_open(struct buffer *buffer)
{
	struct retained *retained = NEW(struct retained);
	AUTO_FREE char *name = format_text("%" PRIu64 ".retained", buffer->id);
	AUTO_FREE char *mark_name = format_text("%" PRIu64 ".forgotten", buffer->id);
	AUTO_FREE char *mark =
		buffer->inherited ? output_read(state_folder, mark_name, &(size_t){ 0 }) : NULL;
	AUTO_FREE struct retained_entry **entries = NULL;
	size_t count;

	pthread_mutex_init(&retained->lock, NULL);
	retained->slack_bytes =
		buffer->seed ? (size_t)(region_status().size_bytes / REGION_DIVISOR) : SIZE_MAX;
	retained->copy = state_file_create(name);
	retained->mark = state_file_create(mark_name);
	if (mark)
		forgetting_note(retained);
	if (buffer->inherited)
		retained->bytes = output_read(state_folder, name, &retained->size_bytes);
	entries = entries_list(retained, &count);
	/* The records past a ring's tail will be taken from the ring again. */
	for (size_t i = 0; i < count; i++) {
		if (entries[i]->ring < buffer->nr_rings &&
		    (int32_t)(entries[i]->number - buffer->rings[entries[i]->ring].nr_records) >= 0)
			entries[i] = NULL;
	}
	entries_keep(retained, entries, count);
	buffer->consumer_data = retained;
}

static COLD void retained_close(struct buffer *buffer)
{
	struct retained *retained = buffer->consumer_data;

	state_file_destroy(retained->copy);
	state_file_destroy(retained->mark);
	free(retained->bytes);
	free(retained);
}

/* The channel's first context is vpid. */
static uint32_t entry_pid(const struct retained_entry *entry)
{
	const struct weft_context_ids *ids = (const void *)(entry + 1);

	return entry->record.size_bytes < sizeof(entry->record) + sizeof(*ids) ?
		       0 :
		       (uint32_t)ids->pid % NR_PIDS;
}

static void programs_mark(const struct arena *arena, uint8_t *running)
{
	struct survey survey;

	survey_take(&survey, &(const void *){ arena->base }, 1, SURVEY_NO_MORE);
	for (const struct program *program = survey.programs; program; program = program->next)
		setbit(running, (uint32_t)program->identity.ids.pid % NR_PIDS);
	/* A process that was passed over may be any of the programs. */
	if (survey.silent_pid)
		memset(running, 0xff, NR_PIDS / NBBY);
	survey_free(&survey);
}

static void sweep(struct buffer *buffer, size_t ended_binaries_bytes)
{
	struct retained *retained = buffer->consumer_data;
	size_t room[] = { MAX_RETAINED_BYTES, MIN(ENDED_OTHERS_BYTES, retained->slack_bytes),
			  MIN(ended_binaries_bytes, retained->slack_bytes) },
	       count;
	AUTO_FREE struct retained_entry **entries = entries_list(retained, &count);
	AUTO_FREE uint8_t *running = must(calloc(2, NR_PIDS / NBBY));
	uint8_t *dumped = running + NR_PIDS / NBBY;
	bool searched = false;

	for (size_t i = count; i--;) {
		const struct description *event = registry_find(
			buffer->arena->registry, entries[i]->record.id_cpu & WEFT_RECORD_ID_MASK);
		bool is_map = !event || binary_map_has(event->name);
		uint32_t pid = entry_pid(entries[i]);
		size_t *left = &room[1 + is_map];

		if (pid && isclr(running, pid) && (!kill((pid_t)pid, 0) || errno == EPERM))
			setbit(running, pid);
		/* Only the slow search of /proc finds programs in other pid namespaces. */
		if (isclr(running, pid) && !searched) {
			programs_mark(buffer->arena, running);
			searched = true;
		}
		/* A later state dump of a process repeats all that an earlier dump told. */
		if (isset(running, pid) && !(is_map && isset(dumped, pid)))
			left = room;
		if (event && !strcmp(event->name, STATEDUMP_START))
			setbit(dumped, pid);
		if (entry_bytes(entries[i]) <= *left) {
			*left -= entry_bytes(entries[i]);
			continue;
		}
		if (left == room)
			forgetting_note(retained);
		*left = 0;
		entries[i] = NULL;
	}
	entries_keep(retained, entries, count);
}

static void entries_add(struct buffer *buffer, const struct ring *ring,
			const struct records *records, enum weft_clock_source source)
{
	size_t most_bytes = (size_t)(records->end - records->first) * 3 / 2, start;
	struct retained *retained = buffer->consumer_data;
	uint32_t number = ring->nr_records;
	const struct weft_record *record;
	struct clock_cursor clock;

	clock_cursor_init(&clock, source);
	pthread_mutex_lock(&retained->lock);
	start = retained->size_bytes;
	if (retained->capacity < start + most_bytes)
		capacity_set(retained, start + most_bytes);
	records_for_each(record, records) {
		struct retained_entry *entry = (void *)(retained->bytes + retained->size_bytes);

		memcpy((uint8_t *)entry + ENTRY_PREFIX_BYTES, record, record->size_bytes);
		entry->ring = ring->index;
		entry->number = number++;
		entry->record.ticks = clock_convert(&clock, record->ticks);
		if (!ring->spare)
			entry->record.id_cpu = (record->id_cpu & WEFT_RECORD_ID_MASK) |
					       ring->index << WEFT_RECORD_ID_BITS;
		retained->size_bytes += entry_bytes(entry);
	}
	state_file_append(retained->copy, start, retained->bytes + start,
			  retained->size_bytes - start);
	if (retained->size_bytes > retained->sweep_at_bytes)
		sweep(buffer, ENDED_BINARIES_BYTES);
	/* The ring's tail moves only after this, so a reset finds each event in one or the other.
	 */
	if (buffer->seed)
		region_note(buffer->config->notes, NOTE_RETAINED, buffer->seed, retained->bytes,
			    retained->size_bytes);
	pthread_mutex_unlock(&retained->lock);
}

static struct ring_mark retained_take(struct buffer *buffer, const struct ring *ring)
{
	struct ring_mark mark = ring_tail(ring);
	struct records records = { 0 };

	records_copy(&records, ring, &mark, 0);
	if (records.count)
		entries_add(buffer, ring, &records, buffer->config->clock_source);
	records_free(&records);
	return mark;
}

static void retained_add(struct buffer *buffer, const struct records *records)
{
	if (records->first != records->end)
		entries_add(buffer, &buffer->own, records, WEFT_CLOCK_MONOTONIC);
}

void retained_sweep(struct buffer *buffer)
{
	MAY_WAIT;
	struct retained *retained = buffer->consumer_data;

	pthread_mutex_lock(&retained->lock);
	sweep(buffer, 0);
	pthread_mutex_unlock(&retained->lock);
}

static int entry_compare(const void *left, const void *right)
{
	const struct retained_entry *a = *(struct retained_entry *const *)left,
				    *b = *(struct retained_entry *const *)right;

	if (a->record.ticks != b->record.ticks)
		return a->record.ticks < b->record.ticks ? -1 : 1;
	return (a > b) - (a < b);
}

static COLD void retained_replay(struct buffer *buffer, struct ring *ring, uint64_t earliest_ns)
{
	struct retained *retained = buffer->consumer_data;
	AUTO_FREE struct retained_entry **entries = NULL;
	struct records records = { 0 };
	size_t count;

	pthread_mutex_lock(&retained->lock);
	entries = entries_list(retained, &count);
	qsort(entries, count, sizeof(*entries), entry_compare);
	records.first = records.end = records.memory = must(malloc(retained->size_bytes + 1));
	for (size_t i = 0; i < count; i++)
		records.end = mempcpy(records.end, (uint8_t *)entries[i] + ENTRY_PREFIX_BYTES,
				      entries[i]->record.size_bytes);
	pthread_mutex_unlock(&retained->lock);

	ring->stream.done.last_ns = MAX(ring->stream.done.last_ns, earliest_ns);
	packets_from_records(buffer, ring, &records, WEFT_CLOCK_MONOTONIC);
	records_free(&records);

	/* They are no loss of the session's, but this snapshot or chunk should have had them. */
	if (retained_has_forgotten(buffer))
		gap_note(buffer->config->notes,
			 &(struct gap){ .cause = GAP_RETAINED_FULL,
					.domain = DOMAIN_USER,
					.uid = buffer->arena->uid,
					.end_ns = earliest_ns + 1 },
			 "channel \"%s\"", buffer->config->name);
}

bool retained_has_forgotten(const struct buffer *buffer)
{
	const struct retained *retained = buffer->consumer_data;

	return READ_ONCE(retained->has_forgotten);
}

const struct consumer retaining_consumer = {
	.open = retained_open,
	.close = retained_close,
	.serve = drain_serve,
	.observe = retained_take,
	.observe_own = retained_add,
	.flush = drain_all,
	.repeat = retained_replay,
};
