// SPDX-License-Identifier: MIT
#include "tools/recover/sequence.h"

#include <string.h>

#include "daemon/drain/records.h"

/* A walk from the head back to the oldest record. A depth is a distance back from the head. */
struct walk {
	const struct sealed_ring *ring;
	const struct ring_heads *heads;
	uint32_t least_bytes; /* of a record */
	uint32_t head; /* its offset */
	uint32_t held_depth; /* any deeper lie remains of the previous lap, which writers tear */

	/* Of the oldest record that it has taken, or at first of the next one to be written. */
	uint32_t offset;
	uint32_t depth;
	uint32_t number;
};

static bool is_after(uint32_t number, uint32_t other)
{
	return (int32_t)(number - other) > 0;
}

static uint32_t offset_of(const struct sealed_ring *ring, uint32_t pos)
{
	return pos & (ring->ring_bytes - 1) & -WEFT_RECORD_ALIGN;
}

/* Whether the record after the last of @run would start at @offset. */
static bool run_leads_to(const struct sealed_ring *ring, const struct run *run, uint32_t offset)
{
	return offset == run->end ||
	       offset == offset_of(ring, (run->end | (ring->block_bytes - 1)) + 1);
}

static bool head_is_after(const struct sealed_ring *ring, const struct run *run,
			  struct ring_mark head)
{
	return head.nr_records == run->number && run_leads_to(ring, run, offset_of(ring, head.pos));
}

/* This is for a record in doubt. It proves the one before it, so a run needs this only once. */
static void run_drop_last(struct run *run)
{
	run->end = run->last;
	run->count--;
	run->number--;
}

/*
 * A program seals a record before it commits it. If it is preempted in between, it writes the event
 * again, perhaps to another ring, and the first record stays until the next takes its place and its
 * number. So a record is proven by the next one, or by a head. An unsealed head serves only if both
 * of its halves are exactly right, which noise is not, and an old head was once true.
 */
static bool last_is_proven(const struct sealed_ring *ring, const struct ring_heads *heads,
			   const struct run *run)
{
	return ring->catalog->domain == DOMAIN_KERNEL ||
	       (heads->has_sealed && !is_after(run->number, heads->sealed.nr_records)) ||
	       head_is_after(ring, run, heads->unsealed);
}

static int newest_first(const void *left, const void *right)
{
	const struct run *a = left, *b = right;

	if (a->age != b->age)
		return a->age < b->age ? -1 : 1;
	return (a->ticks < b->ticks) - (a->ticks > b->ticks);
}

/* Numbers wrap, so they count back from one that no record near the latest in time can have. */
static void runs_sort(const struct sealed_ring *ring, struct run *runs, size_t count)
{
	const struct run *latest = runs;
	uint32_t beyond;

	for (size_t i = 0; i < count; i++)
		latest = runs[i].ticks > latest->ticks ? &runs[i] : latest;
	beyond = latest->number + ring->ring_bytes / sizeof(struct weft_record);
	for (size_t i = 0; i < count; i++)
		runs[i].age = beyond - runs[i].number;
	qsort(runs, count, sizeof(*runs), newest_first);
}

/* Returns the depth of a record that starts at @offset. One at the head is a lap old. */
static uint32_t depth_of(const struct walk *walk, uint32_t offset)
{
	return ((walk->head - offset - 1) & (walk->ring->ring_bytes - 1)) + 1;
}

/* Whether the writers can have gone from @run to where the walk is, in less than a lap. */
static bool run_fits(const struct walk *walk, const struct run *run)
{
	uint32_t depth = depth_of(walk, run->begin), size_bytes = run->end - run->begin;
	uint32_t nr_missing = walk->number - run->number - 1;

	if (!run->count || depth < walk->depth + size_bytes)
		return false;
	if (!nr_missing)
		return run_leads_to(walk->ring, run, walk->offset);
	return depth - size_bytes < walk->held_depth &&
	       nr_missing <= (depth - size_bytes - walk->depth) / walk->least_bytes;
}

static bool run_take(struct walk *walk, struct run *run)
{
	bool is_followed = run->number + 1 == walk->number;

	if (!run_fits(walk, run) || !(is_followed || last_is_proven(walk->ring, walk->heads, run)))
		run_drop_last(run);
	if (!run_fits(walk, run))
		return false;
	walk->offset = run->begin;
	walk->depth = depth_of(walk, run->begin);
	walk->number = run_first_number(run);
	return true;
}

/* Drops the records that writers added while the ring was being copied. */
static void run_cut_after(const struct sealed_ring *ring, struct run *run, uint32_t number)
{
	uint32_t first = run_first_number(run);

	if (!is_after(run->number, number))
		return;
	run->count = is_after(first, number) ? 0 : number - first + 1;
	run->number = number;
	run->end = run->begin;
	for (uint32_t i = 0; i < run->count; i++) {
		run->last = run->end;
		run->end += record_at(ring->data + run->end)->size_bytes;
	}
}

/* Starts at the sealed head, or after the newest record if that is later. */
static void walk_start(struct walk *walk, const struct run *newest)
{
	const struct ring_heads *heads = walk->heads;
	const struct sealed_ring *ring = walk->ring;
	struct ring_mark head = heads->sealed;
	uint32_t moved_bytes = 0;

	if (heads->is_live) {
		moved_bytes = (heads->unsealed.pos & -ring->block_bytes) -
			      (head.pos & -ring->block_bytes);
	} else if (newest && (!heads->has_sealed || is_after(newest->number, head.nr_records))) {
		head = last_is_proven(ring, heads, newest) ?
			       (struct ring_mark){ newest->end, newest->number } :
			       (struct ring_mark){ newest->last, newest->number - 1 };
	}
	walk->head = walk->offset = offset_of(ring, head.pos);
	walk->number = head.nr_records + 1;
	walk->held_depth = ring->ring_bytes - ring->block_bytes + walk->head % ring->block_bytes;
	walk->held_depth -= moved_bytes < walk->held_depth ? moved_bytes : walk->held_depth;
}

/*
 * Decides what became of the records before the oldest one. The writers may have entered one block
 * more than any record shows.
 */
static void beginning_judge(struct sequence *sequence, const struct walk *walk)
{
	const struct sealed_ring *ring = walk->ring;
	uint32_t start =
		ring->catalog->domain == DOMAIN_KERNEL ? ring->ring_bytes - ring->block_bytes : 0;
	uint32_t start_depth = depth_of(walk, start), nr_before = walk->number - 1;

	if (!nr_before && (!sequence->nr_runs || walk->offset % ring->block_bytes == 0))
		return;
	if (nr_before && start_depth > walk->depth &&
	    start_depth + ring->block_bytes <= walk->held_depth &&
	    nr_before <= (start_depth - walk->depth) / walk->least_bytes)
		return;
	sequence->before = nr_before;
	sequence->lapped = true;
	/* A ring that has taken over the early channel's records starts with a later number. */
	if (sequence->nr_runs)
		sequence->lacks_oldest =
			walk->offset != start && walk->depth + ring->block_bytes < walk->held_depth;
	else
		sequence->lacks_oldest = !start || walk->heads->sealed.pos != -ring->block_bytes;
}

void sequence_find(struct sequence *sequence, const struct sealed_ring *ring,
		   const struct ring_heads *heads)
{
	struct walk walk = { .ring = ring,
			     .heads = heads,
			     .least_bytes = ring_least_record_bytes(ring) };
	size_t nr_found, count = 0;
	struct run *runs = runs_find(ring, &nr_found);

	if (nr_found)
		runs_sort(ring, runs, nr_found);
	walk_start(&walk, runs);
	*sequence = (struct sequence){ .runs = runs, .last = walk.number - 1 };
	for (size_t i = 0; i < nr_found; i++) {
		if (heads->is_live)
			run_cut_after(ring, &runs[i], sequence->last);
		if (runs[i].count && run_take(&walk, &runs[i]))
			runs[count++] = runs[i];
	}
	for (size_t i = 0; i < count / 2; i++) {
		struct run run = runs[i];

		runs[i] = runs[count - 1 - i];
		runs[count - 1 - i] = run;
	}
	sequence->nr_runs = count;
	beginning_judge(sequence, &walk);
}

void sequence_free(struct sequence *sequence)
{
	free(sequence->runs);
}

const struct weft_record *sequence_first(const struct sequence *sequence,
					 const struct sealed_ring *ring)
{
	return sequence->nr_runs ? record_at(ring->data + sequence->runs->begin) : NULL;
}

void sequence_begin_after(struct sequence *sequence, const struct sealed_ring *ring,
			  uint32_t number)
{
	struct run *run = sequence->runs;
	size_t nr_gone = 0;

	for (; nr_gone < sequence->nr_runs && !is_after(run->number, number); run++)
		nr_gone++;
	sequence->nr_runs -= nr_gone;
	for (; sequence->nr_runs && !is_after(run_first_number(run), number); run->count--)
		run->begin += record_at(ring->data + run->begin)->size_bytes;
	if (sequence->nr_runs)
		memmove(sequence->runs, run, sequence->nr_runs * sizeof(*run));
	if (is_after(number, sequence->last))
		sequence->last = number;
	sequence->before = number;
	sequence->lapped = sequence->lacks_oldest = false;
}
