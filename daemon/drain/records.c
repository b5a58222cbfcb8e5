// SPDX-License-Identifier: MIT
#include "daemon/drain/records.h"

#include <string.h>
#include <sys/param.h>

/* Only a reader that is preempted for a whole lap needs another try. */
#define MAX_TRIES 4

/* A record that is dated further ahead than this is damaged, and must not hold up later records. */
#define NEAR_TICKS (1ULL << 32)

/* Copies bytes of the ring. Returns how many at the start may have been overwritten meanwhile. */
static uint32_t bytes_take(struct records *records, const struct ring *ring, uint32_t pos,
			   uint32_t size_bytes)
{
	uint32_t stale_bytes;

	/* The encoder copies by whole words. */
	if (records->capacity < size_bytes + sizeof(uint64_t)) {
		free(records->memory);
		records->capacity = size_bytes + sizeof(uint64_t);
		records->memory = must(malloc(records->capacity));
	}
	stale_bytes = ring_read(ring, records->memory, pos, size_bytes);
	return MIN(stale_bytes, size_bytes);
}

/* Closes the gaps at the ends of blocks. @head moves back over the records that are too new. */
static void records_pack(struct records *records, uint32_t block_bytes, uint32_t pos,
			 struct ring_mark *head, uint64_t until_ticks)
{
	uint32_t head_pos = head->pos;
	uint8_t *block = records->first;

	while (pos != head_pos) {
		uint32_t to_next = block_bytes - (pos & (block_bytes - 1)), used = 0, kept = 0;
		uint32_t usable = MIN(head_pos - pos, to_next - WEFT_RECORD_ALIGN);

		while (usable - used >= sizeof(struct weft_record)) {
			const struct weft_record *record = record_at(block + used);

			if (record->size_bytes < sizeof(*record) ||
			    record->size_bytes > usable - used ||
			    record->size_bytes % WEFT_RECORD_ALIGN) {
				/* A size of 0 marks the end of a block. */
				records->nr_bad_sizes += record->size_bytes != 0;
				break;
			}
			if (until_ticks && head->pos == head_pos &&
			    record->ticks - until_ticks - 1 < NEAR_TICKS)
				head->pos = pos + used;
			used += record->size_bytes;
			if (head->pos == head_pos) {
				kept = used;
				records->count++;
			} else {
				head->nr_records--;
			}
		}
		records->end = (uint8_t *)memmove(records->end, block, kept) + kept;
		block += MIN(head_pos - pos, to_next);
		pos += MIN(head_pos - pos, to_next);
	}
}

void records_copy(struct records *records, const struct ring *ring, struct ring_mark *mark,
		  uint64_t until_ticks)
{
	uint32_t pos, stale_bytes;
	struct ring_mark head;
	int tries = 0;

	*records = (struct records){ .memory = records->memory, .capacity = records->capacity };
	if (!READ_ONCE(ring->data))
		return;
	do {
		uint32_t behind;

		head = ring_head(ring);
		behind = head.pos - mark->pos;
		/* The count of records reveals a mark that is 4 GiB behind, yet looks close. */
		records->lapped =
			behind > head.pos - ring_oldest_pos(ring, head.pos) ||
			head.nr_records - mark->nr_records > behind / sizeof(struct weft_record);
		pos = records->lapped ? ring_oldest_pos(ring, head.pos) : mark->pos;
		if (pos == head.pos)
			return;
		stale_bytes = bytes_take(records, ring, pos, head.pos - pos);
	} while (stale_bytes == head.pos - pos && ++tries < MAX_TRIES);

	records->lapped |= stale_bytes || (!mark->nr_records && ring_nr_earlier(ring));
	records->first = records->end = records->memory + stale_bytes;
	records_pack(records, ring->block_bytes, pos + stale_bytes, &head, until_ticks);
	if (head.nr_records - mark->nr_records > records->count)
		records->nr_missed = head.nr_records - mark->nr_records - records->count;
	records->nr_damaged = records->lapped ? MIN(records->nr_bad_sizes, records->nr_missed) :
						records->nr_missed;
	*mark = head;
}

void records_free(struct records *records)
{
	free(records->memory);
	*records = (struct records){ 0 };
}
