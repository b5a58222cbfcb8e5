// SPDX-License-Identifier: GPL-2.0
/* The life of the live recording, and of each of its extents. */

#include <linux/random.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../clock_page.h"
#include "directory.h"
#include "memory.h"
#include "recording.h"
#include "write_back.h"

DEFINE_MUTEX(weft_region_lock);
struct weft_recording weft_live = { .extents = LIST_HEAD_INIT(weft_live.extents) };

/* Early in a board's boot, the generator may repeat the last boot's numbers. The clock will not. */
static u64 make_id(void)
{
	struct weft_clock_pair pair;

	weft_clock_take_pair(&pair);
	return weft_sum_word(get_random_u64(), pair.ticks ^ ktime_get_real_ns()) ?: 1;
}

static bool is_channel(const struct weft_extent *extent)
{
	return extent->entry.kind == WEFT_EXTENT_KERNEL || extent->entry.kind == WEFT_EXTENT_USER;
}

struct weft_extent *weft_extent_create(const struct weft_region_entry *entry, bool is_early)
{
	struct weft_extent *extent = kzalloc(sizeof(*extent), GFP_KERNEL);
	int index, pane;

	if (!extent)
		return ERR_PTR(-ENOMEM);
	extent->entry = *entry;
	index = weft_directory_take(&extent->entry, is_early);
	if (index < 0) {
		kfree(extent);
		return ERR_PTR(index);
	}
	extent->index = index;
	extent->entry.recording = weft_live.id;
	extent->entry.serial = ++weft_live.last_serial;
	if (is_channel(extent))
		extent->entry.channel.seed = make_id();
	INIT_LIST_HEAD(&extent->progress.link);
	for (pane = 0; pane < WEFT_NR_PANES; pane++)
		INIT_LIST_HEAD(&extent->panes[pane].link);
	list_add_tail(&extent->link, &weft_live.extents);
	return extent;
}

void weft_extent_publish(struct weft_extent *extent)
{
	long budget_bytes = INT_MAX;

	if (is_channel(extent)) {
		/* So that a channel never lacks a progress. No probe has it yet, so this is short.
		 */
		weft_progress_step(&extent->progress, &budget_bytes);
		weft_write_back_add(&extent->progress);
	}
	weft_directory_publish(extent->index, &extent->entry);
}

static void hide_panes(struct weft_extent *extent)
{
	if (extent->window)
		weft_window_hide(extent->window, extent->panes, WEFT_NR_PANES);
}

static void stop_write_back(struct weft_extent *extent)
{
	if (list_empty(&extent->progress.link))
		return;
	weft_write_back_remove(&extent->progress);
	INIT_LIST_HEAD(&extent->progress.link);
}

void weft_extent_free(struct weft_extent *extent)
{
	hide_panes(extent);
	stop_write_back(extent);
	if (!list_empty(&extent->link))
		weft_directory_erase(extent->index, &extent->entry);
	weft_directory_release(extent->index, &extent->entry);
	list_del(&extent->link);

	weft_progress_destroy(&extent->progress);
	weft_window_put(extent->window);
	vunmap(extent->state_mapping);
	if (extent->state_page)
		put_page(extent->state_page);
	kfree(extent);
}

void weft_extent_free_channel(struct weft_extent *extent)
{
	u64 seed = extent->entry.channel.seed;
	struct weft_extent *note, *next;

	weft_extent_free(extent);
	list_for_each_entry_safe(note, next, &weft_live.extents, link) {
		if (note->entry.note_seed == seed)
			weft_extent_free(note);
	}
}

static void forget_recording(void)
{
	weft_live.id = 0;
	weft_live.holder = NULL;
	weft_live.was_held = false;
}

int weft_recording_begin(bool is_early)
{
	static const struct weft_region_entry entry = {
		.kind = WEFT_EXTENT_LOG,
		.size_bytes = sizeof(struct weft_region_log),
	};
	struct weft_extent *log;
	int err;

	weft_live.id = make_id();
	weft_live.last_serial = 0;
	log = weft_extent_create(&entry, is_early);
	err = PTR_ERR_OR_ZERO(log);
	if (err)
		goto err_forget;
	err = weft_timers_start();
	if (err)
		goto err_free_log;
	weft_write_back_open(weft_region.base + log->entry.offset, weft_live.id,
			     weft_timers_interval_ms());
	weft_extent_publish(log);
	return 0;

err_free_log:
	weft_extent_free(log);
err_forget:
	forget_recording();
	return err;
}

void weft_recording_leave(void)
{
	struct weft_extent *extent, *next;

	if (!weft_live.id)
		return;
	list_for_each_entry(extent, &weft_live.extents, link) {
		hide_panes(extent);
		if (extent->owner && extent->owner->stop)
			extent->owner->stop(extent->owner);
	}
	weft_write_back_all(WEFT_ENDING_LEFT);
	weft_write_back_close();
	weft_timers_stop();

	list_for_each_entry_safe(extent, next, &weft_live.extents, link) {
		stop_write_back(extent);
		weft_directory_leave(extent->index, &extent->entry);
		list_del_init(&extent->link);
		/* A daemon may still have a kernel channel mapped, so nobody else gets its pages.
		 */
		if (!extent->owner)
			weft_extent_free(extent);
	}
	forget_recording();
}

/* For a recording that has no channel. */
void weft_recording_drop(void)
{
	struct weft_extent *extent, *next;

	weft_write_back_close();
	weft_timers_stop();
	list_for_each_entry_safe(extent, next, &weft_live.extents, link)
		weft_extent_free(extent);
	forget_recording();
}

/*
 * An early channel that nobody has taken over is there in case the boot fails. If it were left at
 * each clean shutdown too, it would stand in the way of the next boot's session.
 */
void weft_recording_shut_down(void)
{
	struct weft_extent *extent;

	weft_write_back_all(WEFT_ENDING_SHUTDOWN);
	/* A shutdown must not wait for a call that may be stuck. */
	if (!mutex_trylock(&weft_region_lock))
		return;
	if (!weft_live.was_held) {
		list_for_each_entry(extent, &weft_live.extents, link)
			weft_directory_withdraw(extent->index);
	}
	mutex_unlock(&weft_region_lock);
}

void weft_region_write_back(void)
{
	weft_write_back_all(0);
}

void weft_region_leave(void)
{
	mutex_lock(&weft_region_lock);
	/* What no daemon has asked for is worth keeping over a crash, but not over rmmod. */
	if (weft_live.was_held)
		weft_recording_leave();
	mutex_unlock(&weft_region_lock);
}

int __init weft_region_init(void)
{
	struct weft_region_place place = {};
	int err = weft_region_find(&place);

	if (err || !place.name)
		return err;
	err = weft_region_map(&place);
	if (err)
		return err;
	err = weft_directory_init();
	if (err) {
		weft_region_unmap();
		return err;
	}
	weft_endings_watch();
	return 0;
}

/* The channels are freed, and with the early one went any recording that was not left. */
void weft_region_exit(void)
{
	if (!weft_region.base)
		return;
	weft_endings_unwatch();
	weft_directory_exit();
	weft_region_unmap();
}
