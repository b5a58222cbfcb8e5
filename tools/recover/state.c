// SPDX-License-Identifier: MIT
#include "tools/recover/state.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/lives-format.h"
#include "daemon/drain/packets.h"

#define ENTRY_PREFIX_BYTES offsetof(struct retained_entry, record)

/* The retained events of one channel: entries, side by side. */
struct retained {
	struct recovered_channel *channel;
	uint8_t *bytes;
	size_t size_bytes;
	size_t capacity;
	uint64_t *noted; /* the keys of the note's entries, in order */
	size_t nr_noted;
	bool note_is_damaged;
};

#define for_each_retained(entry, retained)                                            \
	for (struct retained_entry *entry = (void *)(retained)->bytes;                \
	     (size_t)((uint8_t *)entry - (retained)->bytes) < (retained)->size_bytes; \
	     entry = (void *)((uint8_t *)&entry->record + entry->record.size_bytes))

/* Returns how many bytes hold records of sound sizes, each after @prefix_bytes. */
static size_t records_measure(const uint8_t *bytes, size_t size_bytes, size_t prefix_bytes)
{
	size_t used = 0;

	while (size_bytes - used >= prefix_bytes + sizeof(struct weft_record)) {
		uint32_t record_bytes = record_at(bytes + used + prefix_bytes)->size_bytes;

		if (record_bytes < sizeof(struct weft_record) || record_bytes % WEFT_RECORD_ALIGN ||
		    record_bytes > size_bytes - used - prefix_bytes)
			break;
		used += prefix_bytes + record_bytes;
	}
	return used;
}

static void own_write(struct recovered_channel *channel, const struct records *records, uint64_t ns)
{
	struct buffer *buffer = &channel->buffer;

	buffer->own.stream.done.last_ns = ns - MIN(ns, 1);
	packets_from_records(buffer, &buffer->own, records, WEFT_CLOCK_MONOTONIC);
	packets_for_losses(buffer, &buffer->own, MAX(ns, channel->recording->alive_ns));
}

static void dump_write(struct recovered_channel *channel, uint64_t ns)
{
	bool is_damaged = false;
	size_t size_bytes = 0;
	AUTO_FREE uint8_t *bytes =
		recording_note(channel->recording, NOTE_KERNEL_STATE, channel->entry->channel.seed,
			       &size_bytes, &is_damaged);
	struct records records = { .first = bytes };
	struct weft_record *record;

	if (is_damaged && !bytes)
		channel_note_damage(channel, 0, ns);
	if (!bytes)
		return;
	records.end = bytes + records_measure(bytes, size_bytes, 0);
	records_for_each(record, &records)
		record->ticks = ns;
	own_write(channel, &records, ns);
}

static uint64_t key_of(uint32_t ring, uint32_t number)
{
	return (uint64_t)ring << 32 | number;
}

static int key_compare(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

/* Returns how many keys of the note are lower than @key. */
static size_t noted_below(const struct retained *retained, uint64_t key)
{
	size_t low = 0, high = retained->nr_noted;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (retained->noted[middle] < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void note_take(struct retained *retained)
{
	const struct recovered_channel *channel = retained->channel;
	size_t size_bytes = 0;

	retained->bytes =
		recording_note(channel->recording, NOTE_RETAINED, channel->entry->channel.seed,
			       &size_bytes, &retained->note_is_damaged);
	if (!retained->bytes)
		retained->bytes = zeros_alloc(sizeof(uint64_t));
	retained->size_bytes = records_measure(retained->bytes, size_bytes, ENTRY_PREFIX_BYTES);
	retained->capacity = retained->size_bytes;
	retained->noted = must(calloc(retained->size_bytes / sizeof(struct retained_entry) + 1,
				      sizeof(*retained->noted)));
	for_each_retained(entry, retained) retained->noted[retained->nr_noted++] =
		key_of(entry->ring, entry->number + 1);
	qsort(retained->noted, retained->nr_noted, sizeof(*retained->noted), key_compare);
}

static void record_add(struct retained *retained, const struct sealed_ring *ring,
		       const struct weft_record *record, struct clock_cursor *clock)
{
	size_t entry_bytes = ENTRY_PREFIX_BYTES + record->size_bytes;
	struct retained_entry *entry;

	if (retained->capacity < retained->size_bytes + entry_bytes) {
		retained->capacity = (retained->size_bytes + entry_bytes) / 4 * 5;
		retained->bytes = must(realloc(retained->bytes, retained->capacity));
	}
	entry = (void *)(retained->bytes + retained->size_bytes);
	memcpy((uint8_t *)entry + ENTRY_PREFIX_BYTES, record, record->size_bytes);
	entry->record.ticks = clock_convert(clock, record->ticks);
	if (!ring->spare)
		entry->record.id_cpu |= ring->index << WEFT_RECORD_ID_BITS;
	retained->size_bytes += entry_bytes;
}

/*
 * The daemon takes a ring's records in order, so the note lacks only those after its latest, and
 * those that the daemon has chosen to forget.
 */
static void ring_take(struct retained *retained, unsigned int index)
{
	struct recovered_channel *channel = retained->channel;
	size_t nr_below = noted_below(retained, key_of(index + 1, 0));
	uint64_t latest = nr_below ? retained->noted[nr_below - 1] : UINT64_MAX;
	struct clock_cursor clock;
	struct sequence sequence;
	struct sealed_ring ring;
	uint32_t nr_missing;

	channel_read_ring(channel, index, &ring, &sequence);
	if (latest >> 32 == index && (int32_t)((uint32_t)latest - sequence.before) >= 0)
		sequence_begin_after(&sequence, &ring, (uint32_t)latest);
	if (sequence.lapped && (sequence.lacks_oldest || !retained->nr_noted))
		channel_note_damage(channel, 0, GAP_OPEN);
	nr_missing = sequence.last - sequence.before;
	clock_cursor_init(&clock, channel->entry->channel.clock_source);
	for (size_t i = 0; channel->has_clock && i < sequence.nr_runs; i++) {
		const struct records records = { ring.data + sequence.runs[i].begin,
						 .end = ring.data + sequence.runs[i].end };
		const struct weft_record *record;

		records_for_each(record, &records)
			record_add(retained, &ring, record, &clock);
		nr_missing -= sequence.runs[i].count;
	}
	channel->buffer.own.counts.lost[LOSS_DAMAGED] += nr_missing;
	sequence_free(&sequence);
	free(ring.data);
}

static int record_compare(const void *left, const void *right)
{
	const struct weft_record *a = *(void *const *)left, *b = *(void *const *)right;

	if (a->ticks != b->ticks)
		return a->ticks < b->ticks ? -1 : 1;
	return (a > b) - (a < b);
}

/* The encoder expands an empty part to its array, so that is paid for as in a ring. */
static struct records retained_order(const struct retained *retained, uint64_t ns)
{
	AUTO_FREE struct weft_record **order = must(
		calloc(retained->size_bytes / sizeof(struct retained_entry) + 1, sizeof(void *)));
	struct recovered_channel *channel = retained->channel;
	struct allowance allowance = { .first_bytes = channel->entry->size_bytes +
						      ALLOWANCE_PER_BYTE *
							      (uint64_t)retained->size_bytes };
	struct records records = { 0 };
	size_t count = 0;

	for_each_retained(entry, retained)
	{
		const struct catalog_event *event =
			catalog_find(&channel->catalog, entry->record.id_cpu & WEFT_RECORD_ID_MASK);

		if (event && allowance_spend(&allowance, 0, event->array_bytes))
			order[count++] = &entry->record;
		else
			channel->buffer.own.counts.lost[LOSS_DAMAGED]++;
	}
	qsort(order, count, sizeof(void *), record_compare);
	records.first = records.end = records.memory =
		must(malloc(retained->size_bytes + sizeof(uint64_t)));
	for (size_t i = 0; i < count; i++) {
		order[i]->ticks = MAX(time_bound(order[i]->ticks), ns);
		records.end = mempcpy(records.end, order[i], order[i]->size_bytes);
	}
	return records;
}

static void retained_write(struct recovered_channel *channel, uint64_t ns)
{
	struct retained retained = { .channel = channel };
	struct records records;

	note_take(&retained);
	for (unsigned int i = 0; i < channel->buffer.nr_rings; i++)
		ring_take(&retained, i);
	/* The note alone had the events that the daemon made. */
	if (retained.note_is_damaged)
		channel_note_damage(channel, 0, ns);
	records = retained_order(&retained, ns);
	free(retained.bytes);
	free(retained.noted);
	own_write(channel, &records, ns);
	records_free(&records);
}

void state_write(struct recovered_channel *channel, uint64_t ns)
{
	channel_use_clock(channel);
	if (channel->retains)
		retained_write(channel, ns);
	else if (channel->entry->kind == WEFT_EXTENT_KERNEL)
		dump_write(channel, ns);
}

/* The note's clock has the date as it was then, which must become that of the traces. */
int state_write_lives(struct recording *recording)
{
	static const char lead[] = LIVES_FIRST_LINE "clock ";
	AUTO_FREE char *noted =
		recording_note(recording, NOTE_LIVES, 0, &(size_t){ 0 }, &(bool){ false });
	const char *rest = noted && !strncmp(noted, lead, strlen(lead)) ?
				   strchr(noted + strlen(lead), ' ') :
				   NULL;
	AUTO_FREE char *text = NULL;

	if (!rest)
		return 0;
	text = format_text("%s%" PRId64 "%s", lead, recording->identity.epoch_offset_ns, rest);
	return output_write(&recording->output, LIVES_FILE, text, strlen(text));
}
