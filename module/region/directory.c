// SPDX-License-Identifier: GPL-2.0
/*
 * The directory, and the allocation of pages.
 *
 * The directory is read once, as the module is loaded, and all that is kept of it is which pages
 * and entries to stay away from. So nothing that an earlier boot wrote is ever followed.
 */

#include <linux/bitmap.h>
#include <linux/slab.h>

#include "directory.h"
#include "memory.h"

#define NR_STORED (WEFT_REGION_COPIES * WEFT_REGION_ENTRIES)
#define FIRST_PAGE PFN_UP(WEFT_REGION_COPIES *WEFT_DIRECTORY_BYTES)
#define VERSION_SHIFT 56

/* An early channel needs one for itself, and one for its log. */
#define NR_KEPT_ENTRIES 2

/* The two copies of an entry count apart, since a reset or an old cache line may part them. */
struct leftover {
	bool exists;
	u64 recording; /* 0 if the entry is of a later version */
	u32 first_page;
	u32 nr_pages;
};

static struct leftover *leftovers;
static DECLARE_BITMAP(own_entries, WEFT_REGION_ENTRIES);
static unsigned long *own_pages; /* what this boot has taken and not released */
static unsigned long *scratch_pages;
static unsigned long nr_pages, nr_kept_pages;

static struct weft_region_entry *stored_entry(unsigned int nr)
{
	return (struct weft_region_entry *)weft_region.base + nr;
}

static void erase_entry(unsigned int nr)
{
	weft_region_erase(stored_entry(nr), sizeof(struct weft_region_entry));
}

/* The entry may be forged, or from a boot with a larger region or smaller pages. */
static struct leftover leftover_of(const struct weft_region_entry *entry)
{
	u64 start = min_t(u64, entry->offset, weft_region.size_bytes);
	u64 end = start + min_t(u64, entry->size_bytes, weft_region.size_bytes - start);

	return (struct leftover){ true, entry->recording, PFN_DOWN(start),
				  PFN_UP(end) - PFN_DOWN(start) };
}

static struct leftover read_entry(unsigned int nr)
{
	struct weft_region_entry entry = *stored_entry(nr);
	u64 magic = entry.magic;
	bool is_whole;

	if ((magic ^ WEFT_REGION_MAGIC) & (BIT_ULL(VERSION_SHIFT) - 1))
		return (struct leftover){};
	entry.magic = WEFT_REGION_MAGIC;
	is_whole = entry.sum == weft_region_sum(nr % WEFT_REGION_ENTRIES, &entry, sizeof(entry));
	if (is_whole && magic == WEFT_REGION_MAGIC)
		return leftover_of(&entry);
	/* A sum that is right for this version shows that only the version's byte was damaged. */
	if (!is_whole && magic > WEFT_REGION_MAGIC)
		return (struct leftover){ .exists = true, .nr_pages = nr_pages };
	return (struct leftover){};
}

/* Returns a map, good until the next call, of the pages that are left. */
static unsigned long *map_left_pages(void)
{
	unsigned int nr;

	bitmap_zero(scratch_pages, nr_pages);
	for (nr = 0; nr < NR_STORED; nr++)
		bitmap_set(scratch_pages, leftovers[nr].first_page, leftovers[nr].nr_pages);
	return scratch_pages;
}

/* Finds the next run of clear bits from *@end on. */
static bool next_run(const unsigned long *map, unsigned long *start, unsigned long *end)
{
	*start = find_next_zero_bit(map, nr_pages, *end);
	*end = find_next_bit(map, nr_pages, *start);
	return *start < nr_pages;
}

/* Returns the first of @wanted free pages, as far back as they can be, or 0. */
static unsigned long find_last(const unsigned long *map, unsigned long wanted)
{
	unsigned long start, end = 0, found = 0;

	while (next_run(map, &start, &end)) {
		if (end - start >= wanted)
			found = end - wanted;
	}
	return found;
}

static unsigned long find_first(const unsigned long *map, unsigned long wanted)
{
	unsigned long start, end = 0;

	while (next_run(map, &start, &end)) {
		if (end - start >= wanted)
			return start;
	}
	return 0;
}

/* Returns a map, good until the next call, of the pages that a new extent cannot have. */
static const unsigned long *map_taken_pages(bool is_early)
{
	unsigned long *map = map_left_pages(), kept;

	bitmap_or(map, map, own_pages, nr_pages);
	kept = is_early ? 0 : find_last(map, nr_kept_pages);
	if (kept)
		bitmap_set(map, kept, nr_kept_pages);
	return map;
}

static int find_index(bool is_early)
{
	unsigned int nr_kept = is_early || !nr_kept_pages ? 0 : NR_KEPT_ENTRIES, nr_free = 0;
	int index, found = -ENOSPC;

	for (index = WEFT_REGION_ENTRIES - 1; index >= 0; index--) {
		if (!test_bit(index, own_entries) && !leftovers[index].exists &&
		    !leftovers[index + WEFT_REGION_ENTRIES].exists && ++nr_free > nr_kept)
			found = index;
	}
	return found;
}

void weft_directory_keep_room(u64 size_bytes)
{
	nr_kept_pages = min_t(u64, PFN_UP(size_bytes), nr_pages);
}

u64 weft_directory_free_bytes(void)
{
	const unsigned long *map = map_taken_pages(false);
	unsigned long start, end = 0, most = 0;

	while (next_run(map, &start, &end))
		most = max(most, end - start);
	return find_index(false) < 0 ? 0 : (u64)most << PAGE_SHIFT;
}

u64 weft_directory_left_bytes(void)
{
	unsigned long nr_left = bitmap_weight(map_left_pages(), nr_pages);
	unsigned int nr;

	/* Callers take 0 to mean that nothing is left, and an entry may name no page at all. */
	for (nr = 0; nr < NR_STORED && !nr_left; nr++)
		nr_left = leftovers[nr].exists;
	return (u64)nr_left << PAGE_SHIFT;
}

int weft_directory_take(struct weft_region_entry *entry, bool is_early)
{
	const unsigned long *map = map_taken_pages(is_early);
	unsigned long first, wanted = PFN_UP(entry->size_bytes);
	int index = find_index(is_early);

	if (index < 0 || entry->size_bytes > weft_region.size_bytes)
		return -ENOSPC;
	/* Early extents come and go on their own, and at the back they leave no hole. */
	first = is_early ? find_last(map, wanted) : find_first(map, wanted);
	if (!first)
		return -ENOSPC;

	__set_bit(index, own_entries);
	bitmap_set(own_pages, first, wanted);
	entry->offset = first << PAGE_SHIFT;
	entry->size_bytes = wanted << PAGE_SHIFT;
	weft_region_erase(weft_region.base + entry->offset, entry->size_bytes);
	return index;
}

void weft_directory_publish(unsigned int index, struct weft_region_entry *entry)
{
	unsigned int nr;

	entry->magic = WEFT_REGION_MAGIC;
	for (nr = index; nr < NR_STORED; nr += WEFT_REGION_ENTRIES)
		weft_region_store(stored_entry(nr), entry, sizeof(*entry), index);
}

void weft_directory_release(unsigned int index, const struct weft_region_entry *entry)
{
	__clear_bit(index, own_entries);
	bitmap_clear(own_pages, PFN_DOWN(entry->offset), PFN_DOWN(entry->size_bytes));
}

void weft_directory_withdraw(unsigned int index)
{
	unsigned int nr;

	for (nr = index; nr < NR_STORED; nr += WEFT_REGION_ENTRIES)
		erase_entry(nr);
}

void weft_directory_erase(unsigned int index, const struct weft_region_entry *entry)
{
	weft_directory_withdraw(index);
	weft_region_erase(weft_region.base + entry->offset, entry->size_bytes);
}

void weft_directory_leave(unsigned int index, const struct weft_region_entry *entry)
{
	leftovers[index] = leftovers[index + WEFT_REGION_ENTRIES] = leftover_of(entry);
}

static bool is_live_entry(unsigned int nr)
{
	return test_bit(nr % WEFT_REGION_ENTRIES, own_entries) && !leftovers[nr].exists;
}

/* Erases the pages from @first to @limit that are clear in @spared. */
static void erase_pages(const unsigned long *spared, unsigned long first, unsigned long limit)
{
	unsigned long start, end = max(first, FIRST_PAGE);

	while (next_run(spared, &start, &end) && start < limit)
		weft_region_erase(weft_region.base + (start << PAGE_SHIFT),
				  (min(end, limit) - start) << PAGE_SHIFT);
}

static bool is_discarded(const struct leftover *leftover, u64 recording)
{
	return leftover->exists && (!recording || leftover->recording == recording);
}

int weft_directory_discard(u64 recording)
{
	unsigned long *spared = scratch_pages;
	bool found = !recording;
	unsigned int nr;

	/* The entries go first, so that a reset in the middle leaves no half-erased recording. */
	bitmap_copy(spared, own_pages, nr_pages);
	for (nr = 0; nr < NR_STORED; nr++) {
		if (is_discarded(&leftovers[nr], recording)) {
			found = true;
			bitmap_clear(spared, leftovers[nr].first_page, leftovers[nr].nr_pages);
			erase_entry(nr);
		} else if (!recording && !is_live_entry(nr)) {
			erase_entry(nr);
		}
	}
	for (nr = 0; nr < NR_STORED; nr++) {
		if (!is_discarded(&leftovers[nr], recording))
			bitmap_set(spared, leftovers[nr].first_page, leftovers[nr].nr_pages);
	}

	if (!recording)
		erase_pages(spared, 0, nr_pages);
	for (nr = 0; nr < NR_STORED; nr++) {
		struct leftover *leftover = &leftovers[nr];

		if (!is_discarded(leftover, recording))
			continue;
		if (recording)
			erase_pages(spared, leftover->first_page,
				    leftover->first_page + leftover->nr_pages);
		/* The entry's other copy names the same pages. */
		bitmap_set(spared, leftover->first_page, leftover->nr_pages);
		*leftover = (struct leftover){};
	}
	return found ? 0 : -ENOENT;
}

int __init weft_directory_init(void)
{
	unsigned int nr;

	nr_pages = PFN_DOWN(weft_region.size_bytes);
	leftovers = kcalloc(NR_STORED, sizeof(*leftovers), GFP_KERNEL);
	own_pages = bitmap_zalloc(nr_pages, GFP_KERNEL);
	scratch_pages = bitmap_zalloc(nr_pages, GFP_KERNEL);
	if (!leftovers || !own_pages || !scratch_pages) {
		weft_directory_exit();
		return -ENOMEM;
	}
	bitmap_set(own_pages, 0, FIRST_PAGE);
	for (nr = 0; nr < NR_STORED; nr++)
		leftovers[nr] = read_entry(nr);
	return 0;
}

void weft_directory_exit(void)
{
	bitmap_free(scratch_pages);
	bitmap_free(own_pages);
	kfree(leftovers);
}
