// SPDX-License-Identifier: MIT
#include "tools/recover/runs.h"

#include <string.h>

struct search {
	const struct sealed_ring *ring;
	uint32_t fixed_bytes; /* of a record's header and contexts; the seal is their last word */
	struct allowance allowance;
};

/* Adds what follows a program's contexts. Returns false if the record cannot be of that event. */
static bool fields_sum(const struct search *search, const struct weft_record *record,
		       const struct catalog_event *event, uint64_t *sum)
{
	const uint8_t *bytes = (const uint8_t *)record;
	uint64_t used = search->fixed_bytes, count;

	if (search->ring->layout->context_mask & 1U << WEFT_CONTEXT_CALLSTACK) {
		memcpy(&count, bytes + used, sizeof(count));
		if (count > record->size_bytes)
			return false;
		used += (1 + count) * sizeof(count);
	}
	used += event->scalars_bytes;
	if (used > record->size_bytes)
		return false;
	*sum = weft_sum_bytes(*sum, bytes + search->fixed_bytes,
			      (size_t)used - search->fixed_bytes);
	for (uint32_t i = 0; i < event->nr_parts; i++) {
		uint32_t part_bytes;

		memcpy(&part_bytes, bytes + used, sizeof(part_bytes));
		used += sizeof(part_bytes);
		if (used + part_bytes > record->size_bytes)
			return false;
		*sum = weft_sum_part(*sum, bytes + used, part_bytes);
		used += ALIGN_UP(part_bytes, WEFT_PART_ALIGN);
	}
	return record->size_bytes - used < WEFT_RECORD_ALIGN;
}

/* Returns the seal of the whole record at @offset, or NULL. */
static const struct weft_seal *seal_find(struct search *search, uint32_t offset)
{
	const struct sealed_ring *ring = search->ring;
	const struct weft_record *record = (const void *)(ring->data + offset);
	uint32_t room_bytes = ring->block_bytes - (offset & (ring->block_bytes - 1));
	const struct catalog_event *event = NULL;
	const struct weft_seal *seal;
	uint64_t sum;

	if (record->size_bytes < search->fixed_bytes || record->size_bytes >= room_bytes ||
	    record->size_bytes % WEFT_RECORD_ALIGN ||
	    (!ring->spare && record->id_cpu > WEFT_RECORD_ID_MASK))
		return NULL;
	if (ring->catalog->domain == DOMAIN_USER) {
		event = catalog_find(ring->catalog, record->id_cpu & WEFT_RECORD_ID_MASK);
		if (!event)
			return NULL;
	}
	/* An empty part may stand for an array, which the trace then has in full. */
	if (!allowance_spend(&search->allowance, offset,
			     record->size_bytes + (event ? event->array_bytes : 0)))
		return NULL;

	seal = (const void *)(ring->data + offset + search->fixed_bytes - sizeof(*seal));
	sum = weft_sum_bytes(ring->layout->seed, record + 1,
			     search->fixed_bytes - sizeof(*record) - sizeof(*seal));
	sum = weft_sum_word(sum, 0);
	if (!event)
		sum = weft_sum_bytes(sum, seal + 1, record->size_bytes - search->fixed_bytes);
	else if (!fields_sum(search, record, event, &sum))
		return NULL;
	return seal->sum == weft_seal_sum(sum, record, ring->index, offset, seal->number) ? seal :
											    NULL;
}

struct run *runs_find(const struct sealed_ring *ring, size_t *nr_runs)
{
	struct search search = { .ring = ring,
				 .fixed_bytes = ring_least_record_bytes(ring),
				 .allowance = { .first_bytes = 8 * (uint64_t)ring->ring_bytes } };
	struct run *runs = NULL, *run = NULL;
	size_t count = 0;

	for (uint32_t offset = 0; offset < ring->ring_bytes - sizeof(struct weft_record);) {
		const struct weft_record *record = (const void *)(ring->data + offset);
		const struct weft_seal *seal = seal_find(&search, offset);

		if (!seal) {
			offset += WEFT_RECORD_ALIGN;
			continue;
		}
		if (!run || run->end != offset || run->number + 1 != seal->number) {
			if (!(count & (count - 1)))
				runs = must(reallocarray(runs, 2 * count + 1, sizeof(*runs)));
			run = &runs[count++];
			*run = (struct run){ .begin = offset };
		}
		run->last = offset;
		run->end = offset += record->size_bytes;
		run->count++;
		run->number = seal->number;
		run->ticks = record->ticks;
	}
	*nr_runs = count;
	return runs;
}
