// SPDX-License-Identifier: MIT
#include "shared-locks.h"

#include "helper.h"
#include "mappings.h"
#include "table.h"

HELPER_EVENT(weft_process, shared_lock, (hex, lock), (u64, device), (u64, inode), (u64, offset));

/* A process-shared lock. Its key is its address. */
struct lock {
	struct table_item item;
	struct lock *next; /* in its page */
	uint32_t is_listed;
	uint32_t era; /* in which it was last announced or found private; or 0 */
};

/* A page that has such locks. Its key is its address. */
struct page {
	struct table_item item;
	struct lock *locks;
	bool is_known;
	struct mapping_place place; /* of its first byte, if it is known */
};

struct range {
	uintptr_t start, end;
};

static struct table locks, pages;
static uint32_t state_requests, nr_changes;

/* The mapping of the thread's latest new page, which spares it a search for each of the others. */
THREAD_LOCAL struct mapping recent;
THREAD_LOCAL uint32_t recent_nr_changes;

/* Grows with each fork, and each time that a session starts or asks for the state of programs. */
static uint32_t era_now(void)
{
	weft_state_wanted(&state_requests);
	return READ_ONCE(state_requests) + READ_ONCE(helper_generation);
}

/* Threads that race here store the same values. */
static bool page_learn(struct page *page)
{
	uint32_t changes = READ_ONCE(nr_changes);
	uintptr_t address = page->item.key;

	if (recent_nr_changes != changes || address < recent.start || address >= recent.end) {
		if (!mapping_find(address, &recent))
			return false;
		recent_nr_changes = changes;
	}
	page->place = recent.place;
	page->place.offset += address - recent.start;
	/* Pairs with the acquire in lock_announce(), which could otherwise take an older place. */
	store_release(&page->is_known, true);
	return true;
}

static NOINLINE void lock_announce(struct lock *lock, uint32_t era, const void *ip)
{
	uintptr_t address = lock->item.key, within = address % MIN_PAGE_BYTES;
	struct page *page = table_get(&pages, address - within, sizeof(*page));

	if (!page || (!load_acquire(&page->is_known) && !page_learn(page)))
		return;
	if (!exchange(&lock->is_listed, true)) {
		while (!compare_and_swap(&page->locks, &lock->next, lock))
			;
	}
	if (page->place.inode)
		shared_lock_fire(address, page->place.device, page->place.inode,
				 page->place.offset + within, ip);
	/* Pairs with the acquire below. Another thread's event could otherwise come before ours. */
	store_release(&lock->era, era);
}

void shared_lock_announce(const void *address, const void *ip)
{
	struct lock *lock;
	uint32_t era;

	if (!weft_enabled(weft_process, shared_lock))
		return;
	era = era_now();
	lock = table_get(&locks, (uintptr_t)address, sizeof(*lock));
	if (lock && load_acquire(&lock->era) != era)
		lock_announce(lock, era, ip);
}

static void page_forget(struct page *page)
{
	if (!page || !exchange(&page->is_known, false))
		return;
	for (struct lock *lock = load_acquire(&page->locks); lock; lock = lock->next) {
		if (exchange(&lock->era, 0) && page->place.inode) {
			helper_start();
			shared_lock_fire(lock->item.key, 0, 0, 0, NULL);
		}
	}
}

static void page_forget_within(void *item, void *arg)
{
	const struct range *range = arg;
	struct page *page = item;

	if (page->item.key >= range->start && page->item.key < range->end)
		page_forget(page);
}

/* Returns whether there may be anything to forget. */
static bool change_note(void)
{
	if (!READ_ONCE(locks.nr_items))
		return false;
	add_relaxed(&nr_changes, 1);
	return true;
}

void shared_locks_forget(const void *start, size_t size_bytes)
{
	struct range range = { (uintptr_t)start, (uintptr_t)start };

	if (!change_note())
		return;
	range.end += ALIGN_UP(size_bytes, (size_t)getpagesize());
	if (size_bytes / MIN_PAGE_BYTES > READ_ONCE(pages.nr_items)) {
		table_visit(&pages, page_forget_within, &range);
		return;
	}
	for (uintptr_t at = range.start; at < range.end; at += MIN_PAGE_BYTES)
		page_forget(table_find(&pages, at));
}

static void page_forget_of_segment(void *item, void *start)
{
	struct page *page = item;

	if (page->place.device & MAPPING_SYSTEM_V &&
	    page->item.key - page->place.offset == *(uintptr_t *)start)
		page_forget(page);
}

void shared_locks_forget_segment(const void *start)
{
	if (change_note())
		table_visit(&pages, page_forget_of_segment, &(uintptr_t){ (uintptr_t)start });
}
