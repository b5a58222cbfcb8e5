// SPDX-License-Identifier: GPL-2.0
/*
 * The write-back of one channel: it reads the heads, writes back what lies between them and the
 * heads that it read last time, and then stores how far it came.
 *
 * A program can write anything in a head or a catalog. Every length is cut to the size that the
 * module has kept for itself, so the worst that it gets is a write-back of all its own extent.
 */

#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "memory.h"
#include "progress.h"

/* What a ring's control words or a call of weft_write_back() count for in the budget. */
#define LINE_BYTES 64

/* One write-back checks at most so much of a catalog. The rest it takes to be incomplete. */
#define CATALOG_CHECK_BYTES SZ_8K

static u64 read_word(const void *word)
{
	return atomic64_read((const atomic64_t *)word);
}

static void write_back(const void *memory, size_t size_bytes, long *budget_bytes)
{
	weft_write_back(memory, size_bytes);
	*budget_bytes -= size_bytes + LINE_BYTES;
}

/* Returns ring @nr, or after the last ring the catalog. */
static void *find_buffer(const struct weft_progress *progress, u32 nr, u32 *size_bytes)
{
	const struct weft_channel *channel = &progress->entry->channel;
	u32 nr_main = min(nr, channel->nr_cpus);

	if (nr == progress->nr_rings)
		*size_bytes = channel->catalog_bytes;
	else
		*size_bytes = nr < channel->nr_cpus ? channel->ring_bytes : channel->spare_bytes;
	return progress->extent + progress->entry->rings_at +
	       (size_t)nr_main * channel->ring_bytes +
	       (size_t)(nr - nr_main) * channel->spare_bytes;
}

/* Returns whether the ring has new records. */
static bool read_control(struct weft_progress *progress, u32 nr, long *budget_bytes)
{
	const struct weft_ring_control *control =
		progress->extent + progress->entry->controls_at + nr * sizeof(*control);
	struct weft_ring_progress *old = &progress->pending->rings[nr];
	struct weft_backlog *backlog = &progress->backlogs[nr];
	u64 head = read_word(control);
	struct weft_ring_progress new = { (u32)head, head >> 32, read_word(&control->lost_full),
					  read_word(&control->lost_skipped) };
	u32 nr_new = new.nr_records - old->nr_records, new_bytes = new.head_pos - old->head_pos;
	u32 ring_bytes;

	if (new.head_pos == old->head_pos &&
	    !nr_new &&new.lost_full == old->lost_full &&new.lost_skipped == old->lost_skipped)
		return false;
	find_buffer(progress, nr, &ring_bytes);
	/* The count shows a head that has gone all the way round 2^32. */
	if (nr_new > ring_bytes / sizeof(struct weft_record) || new_bytes > ring_bytes)
		new_bytes = ring_bytes;
	/* Whoever sets a ring up may put its head anywhere, so the first records may be anywhere.
	 */
	if (!old->nr_records)
		new_bytes = nr_new ? ring_bytes : 0;

	/* A backlog remains only after a panic, which may have caught it half changed. */
	new_bytes = backlog->size_bytes ? ring_bytes : new_bytes;
	WRITE_ONCE(backlog->size_bytes, new_bytes);
	WRITE_ONCE(backlog->pos, new.head_pos - new_bytes);
	barrier();
	*old = new;
	write_back(control, sizeof(*control), budget_bytes);
	return nr_new;
}

/* Returns the length of the item at @at if it is complete, and 0 if not. */
static u32 measure_item(const struct weft_progress *progress, const void *at, u32 room_bytes)
{
	const struct weft_catalog_item *item = at;
	u32 size_bytes;

	if (room_bytes < sizeof(*item))
		return 0;
	size_bytes = READ_ONCE(item->size_bytes);
	if (size_bytes > room_bytes - sizeof(*item) ||
	    read_word(&item->sum) != weft_catalog_sum(progress->entry->channel.seed,
						      READ_ONCE(item->id), item + 1, size_bytes))
		return 0;
	return ALIGN(sizeof(*item) + size_bytes, sizeof(u64));
}

/*
 * A writer takes room for an item before it fills it, and may be held up in between for any time.
 * So an item is written back again and again, until its sum has been seen to be right.
 */
static void read_catalog(struct weft_progress *progress, long *budget_bytes)
{
	struct weft_backlog *backlog = &progress->backlogs[progress->nr_rings];
	u32 catalog_bytes, first, used, whole = progress->catalog_whole_bytes, limit, item_bytes;
	const struct weft_catalog *catalog =
		find_buffer(progress, progress->nr_rings, &catalog_bytes);

	first = weft_catalog_first_item(catalog_bytes);
	/* Pairs with the commit of a record, whose item could otherwise lie past what we read. */
	smp_rmb();
	used = min(READ_ONCE(catalog->used_bytes), catalog_bytes - first) & -sizeof(u64);
	if (backlog->size_bytes)
		whole = 0;
	if (used <= whole)
		return;
	WRITE_ONCE(backlog->size_bytes, used - whole);
	WRITE_ONCE(backlog->pos, first + whole);

	limit = min(used, whole + CATALOG_CHECK_BYTES);
	*budget_bytes -= limit - whole;
	while ((item_bytes =
			measure_item(progress, (void *)catalog + first + whole, limit - whole)))
		whole += item_bytes;
	WRITE_ONCE(progress->catalog_whole_bytes, whole);
	write_back(catalog, sizeof(*catalog), budget_bytes);
}

static void begin(struct weft_progress *progress, long *budget_bytes)
{
	struct weft_region_progress *pending = progress->pending;
	bool has_records = false;
	u32 nr;

	pending->ns = ktime_get_mono_fast_ns();
	for (nr = 0; nr < ARRAY_SIZE(pending->lost); nr++)
		pending->lost[nr] = read_word(&progress->state->lost[nr]);
	for (nr = 0; nr < progress->nr_rings; nr++)
		has_records |= read_control(progress, nr, budget_bytes);
	*budget_bytes -= progress->nr_rings * LINE_BYTES;
	if (progress->entry->channel.catalog_bytes && (has_records || oops_in_progress))
		read_catalog(progress, budget_bytes);
	progress->nr_done = 0;
	progress->is_begun = true;
}

static void work_off(struct weft_progress *progress, u32 nr, long *budget_bytes)
{
	struct weft_backlog *backlog = &progress->backlogs[nr];
	u32 buffer_bytes, offset, step_bytes;
	void *buffer = find_buffer(progress, nr, &buffer_bytes);

	offset = backlog->pos & (buffer_bytes - 1);
	step_bytes = min3(backlog->size_bytes, buffer_bytes - offset, (u32)*budget_bytes);
	write_back(buffer + offset, step_bytes, budget_bytes);
	WRITE_ONCE(backlog->pos, backlog->pos + step_bytes);
	WRITE_ONCE(backlog->size_bytes, backlog->size_bytes - step_bytes);
}

bool weft_progress_step(struct weft_progress *progress, long *budget_bytes)
{
	const struct weft_region_entry *entry = progress->entry;
	struct weft_region_progress *pending = progress->pending;
	size_t size_bytes = weft_progress_bytes(progress->nr_rings);

	if (!progress->is_begun)
		begin(progress, budget_bytes);
	while (progress->nr_done <= progress->nr_rings) {
		if (!progress->backlogs[progress->nr_done].size_bytes)
			progress->nr_done++;
		else if (*budget_bytes > 0)
			work_off(progress, progress->nr_done, budget_bytes);
		else
			return false;
	}
	pending->serial++;
	weft_region_store(progress->extent + (pending->serial & 1 ? entry->progress_bytes : 0),
			  pending, size_bytes, entry->channel.seed);
	*budget_bytes -= size_bytes;
	progress->is_begun = false;
	return true;
}

int weft_progress_init(struct weft_progress *progress, const struct weft_region_entry *entry,
		       const struct weft_channel_state *state)
{
	progress->entry = entry;
	progress->extent = weft_region.base + entry->offset;
	progress->state = state;
	progress->nr_rings = entry->channel.nr_cpus + entry->channel.nr_spares;
	progress->pending = kzalloc(weft_progress_bytes(progress->nr_rings), GFP_KERNEL);
	progress->backlogs =
		kcalloc(progress->nr_rings + 1, sizeof(*progress->backlogs), GFP_KERNEL);
	return progress->pending && progress->backlogs ? 0 : -ENOMEM;
}

void weft_progress_destroy(struct weft_progress *progress)
{
	kfree(progress->backlogs);
	kfree(progress->pending);
}
