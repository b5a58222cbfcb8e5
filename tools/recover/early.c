// SPDX-License-Identifier: MIT
#include "tools/recover/early.h"

#include "daemon/drain/records.h"

struct early_event {
	uint64_t ticks;
	uint32_t id_cpu;
};

struct early_events {
	struct early_event *items;
	size_t count;
	bool is_sorted;
};

static struct early_event event_of(const struct sealed_ring *ring, uint32_t offset)
{
	const struct weft_record *record = record_at(ring->data + offset);

	return (struct early_event){ record->ticks,
				     record->id_cpu | ring->index << WEFT_RECORD_ID_BITS };
}

static int event_compare(const void *left, const void *right)
{
	const struct early_event *a = left, *b = right;

	if (a->ticks != b->ticks)
		return a->ticks < b->ticks ? -1 : 1;
	return (a->id_cpu > b->id_cpu) - (a->id_cpu < b->id_cpu);
}

void early_keep(struct recording *recording, const struct sequence *sequence,
		const struct sealed_ring *ring)
{
	struct early_events *early = recording->early ? recording->early : NEW(struct early_events);

	recording->early = early;
	for (size_t i = 0; !early->is_sorted && i < sequence->nr_runs; i++) {
		const struct run *run = &sequence->runs[i];

		for (uint32_t at = run->begin; at < run->end;
		     at += record_at(ring->data + at)->size_bytes) {
			if (!(early->count & (early->count - 1)))
				early->items = must(reallocarray(early->items, 2 * early->count + 1,
								 sizeof(*early->items)));
			early->items[early->count++] = event_of(ring, at);
		}
	}
}

void early_drop_copies(struct recording *recording, struct sequence *sequence,
		       const struct sealed_ring *ring)
{
	struct early_events *early = recording->early;
	bool has_copies = false;
	uint32_t last = 0;

	if (!early || !early->count)
		return;
	if (!early->is_sorted)
		qsort(early->items, early->count, sizeof(*early->items), event_compare);
	early->is_sorted = true;
	for (size_t i = 0; i < sequence->nr_runs; i++) {
		const struct run *run = &sequence->runs[i];
		uint32_t number = run_first_number(run);

		for (uint32_t at = run->begin; at < run->end;
		     at += record_at(ring->data + at)->size_bytes, number++) {
			struct early_event event = event_of(ring, at);

			if (!bsearch(&event, early->items, early->count, sizeof(event),
				     event_compare)) {
				if (!has_copies)
					return;
				continue;
			}
			has_copies = true;
			last = number;
		}
	}
	if (has_copies)
		sequence_begin_after(sequence, ring, last);
}

void early_free(struct recording *recording)
{
	if (recording->early)
		free(recording->early->items);
	free(recording->early);
}
