// SPDX-License-Identifier: GPL-2.0
/* The extents of channels: how each is laid out, and who gets to write to it. */

#include <linux/log2.h>
#include <linux/shmem_fs.h>
#include <linux/sizes.h>
#include <linux/vmalloc.h>

#include "directory.h"
#include "memory.h"
#include "recording.h"

/* The copies of a progress share no cache line. */
#define PROGRESS_ALIGN 256

static size_t controls_bytes(const struct weft_channel *channel)
{
	return (channel->nr_cpus + channel->nr_spares) * sizeof(struct weft_ring_control);
}

static u64 data_bytes(const struct weft_channel *channel)
{
	return ALIGN(weft_channel_data_bytes(channel) + channel->catalog_bytes, (u64)PAGE_SIZE);
}

/* A kernel channel's state comes before its control words, as in one that is not persistent. */
static struct weft_region_entry lay_out(const struct weft_channel *channel,
					enum weft_extent_kind kind)
{
	struct weft_region_entry entry = { .kind = kind, .channel = *channel };

	entry.progress_bytes =
		ALIGN(weft_progress_bytes(channel->nr_cpus + channel->nr_spares), PROGRESS_ALIGN);
	entry.controls_at = PAGE_ALIGN(2 * entry.progress_bytes);
	if (kind == WEFT_EXTENT_KERNEL)
		entry.controls_at += sizeof(struct weft_channel_state);
	entry.rings_at = PAGE_ALIGN(entry.controls_at + controls_bytes(channel));
	entry.size_bytes = entry.rings_at + data_bytes(channel);
	return entry;
}

static bool is_buffer_size(u32 size_bytes)
{
	return is_power_of_2(size_bytes) && size_bytes >= WEFT_MIN_BLOCK_BYTES &&
	       size_bytes <= WEFT_MAX_RING_BYTES;
}

static bool has_valid_rings(const struct weft_channel *channel)
{
	return channel->nr_cpus && channel->nr_cpus <= WEFT_MAX_CPUS &&
	       channel->nr_spares <= WEFT_MAX_SPARES && is_buffer_size(channel->ring_bytes) &&
	       (!channel->nr_spares || is_buffer_size(channel->spare_bytes)) &&
	       (!channel->catalog_bytes || is_buffer_size(channel->catalog_bytes));
}

void weft_region_keep_room(const struct weft_channel *channel)
{
	mutex_lock(&weft_region_lock);
	weft_directory_keep_room(PAGE_ALIGN(sizeof(struct weft_region_log)) +
				 lay_out(channel, WEFT_EXTENT_KERNEL).size_bytes);
	mutex_unlock(&weft_region_lock);
}

static int add_kernel_extent(struct weft_kernel_extent *owner, const struct weft_channel *channel,
			     u32 flags)
{
	struct weft_region_entry entry = lay_out(channel, WEFT_EXTENT_KERNEL);
	struct weft_extent *extent;
	void *memory;
	int err;

	entry.flags = flags;
	extent = weft_extent_create(&entry, flags & WEFT_EXTENT_EARLY);
	if (IS_ERR(extent))
		return PTR_ERR(extent);
	memory = weft_region.base + extent->entry.offset;
	owner->state = memory + entry.controls_at - sizeof(*owner->state);
	err = weft_progress_init(&extent->progress, &extent->entry, owner->state);
	if (err) {
		weft_extent_free(extent);
		return err;
	}
	owner->data = memory + entry.rings_at;
	owner->seed = extent->entry.channel.seed;
	owner->extent = extent;
	extent->owner = owner;
	weft_extent_publish(extent);
	return 0;
}

static int add_early_extent(struct weft_kernel_extent *owner, const struct weft_channel *channel,
			    u32 flags)
{
	int err = weft_live.id ? -EBUSY : weft_recording_begin(true);

	if (err)
		return err;
	err = add_kernel_extent(owner, channel, flags);
	if (err)
		weft_recording_drop();
	return err;
}

int weft_extent_get(struct weft_kernel_extent *extent, const struct weft_channel *channel,
		    u32 flags)
{
	int err;

	if (!weft_region.base)
		return -ENODEV;
	if (!has_valid_rings(channel))
		return -EINVAL;
	mutex_lock(&weft_region_lock);
	if (flags & WEFT_EXTENT_EARLY)
		err = add_early_extent(extent, channel, flags);
	else
		err = weft_live.was_held ? add_kernel_extent(extent, channel, flags) : -ENOENT;
	mutex_unlock(&weft_region_lock);
	return err;
}

/* A killed daemon's channel is freed when no successor can find it, but its events must stay. */
static bool is_orphaned(const struct weft_extent *extent)
{
	return !list_empty(&extent->link) && weft_live.was_held && !weft_live.holder &&
	       !(extent->entry.flags & WEFT_EXTENT_EARLY);
}

void weft_extent_put(struct weft_kernel_extent *extent)
{
	bool is_live;

	if (!extent->extent)
		return;
	mutex_lock(&weft_region_lock);
	if (is_orphaned(extent->extent))
		weft_recording_leave();
	is_live = !list_empty(&extent->extent->link);
	weft_extent_free_channel(extent->extent);
	extent->extent = NULL;
	if (is_live && !weft_live.was_held)
		weft_recording_drop();
	mutex_unlock(&weft_region_lock);
}

static bool is_in_window(u64 offset, u64 size_bytes)
{
	return IS_ALIGNED(offset, WEFT_GRANULE) && size_bytes <= WEFT_ZONE_BYTES &&
	       offset <= WEFT_ZONE_BYTES - size_bytes;
}

static bool request_is_valid(const struct weft_extent_request *request)
{
	const struct weft_channel *channel = &request->channel;

	return !request->reserved && request->slot < WEFT_NR_SLOTS && has_valid_rings(channel) &&
	       is_in_window(channel->control_offset, controls_bytes(channel)) &&
	       is_in_window(channel->data_offset, data_bytes(channel));
}

/* The loss counts stay in shmem, and an interrupt must be able to read them. */
static int follow_losses(struct weft_extent *extent, struct file *base, u32 slot)
{
	size_t offset = WEFT_STATE_OFFSET + offsetof(struct weft_arena_state, channels) +
			slot * sizeof(struct weft_channel_state);
	struct page *page = shmem_read_mapping_page(base->f_mapping, offset >> PAGE_SHIFT);

	if (IS_ERR(page))
		return PTR_ERR(page);
	extent->state_page = page;
	extent->state_mapping = vmap(&page, 1, VM_MAP, PAGE_KERNEL);
	if (!extent->state_mapping)
		return -ENOMEM;
	return weft_progress_init(&extent->progress, &extent->entry,
				  extent->state_mapping + offset_in_page(offset));
}

static int show_pane(struct weft_extent *extent, int nr, u64 window_offset, u32 from, u64 to)
{
	struct weft_pane *pane = &extent->panes[nr];

	pane->first = PFN_DOWN(window_offset);
	pane->nr_pages = PFN_DOWN(to - from);
	pane->pfn = weft_region_pfn(weft_region.base + extent->entry.offset + from);
	return weft_window_show(extent->window, pane);
}

static int add_user_extent(struct weft_extent_request *request, struct weft_window *window,
			   struct file *base, u32 uid)
{
	struct weft_region_entry entry = lay_out(&request->channel, WEFT_EXTENT_USER);
	struct weft_extent *extent;
	int err;

	entry.uid = uid;
	extent = weft_extent_create(&entry, false);
	if (IS_ERR(extent))
		return PTR_ERR(extent);
	extent->window = weft_window_get(window);
	err = follow_losses(extent, base, request->slot);
	if (err)
		goto err_free;
	weft_extent_publish(extent);
	err = show_pane(extent, WEFT_PANE_DATA, entry.channel.data_offset, entry.rings_at,
			entry.size_bytes);
	if (err)
		goto err_free;
	err = show_pane(extent, WEFT_PANE_CONTROLS, entry.channel.control_offset, entry.controls_at,
			entry.rings_at);
	if (err)
		goto err_free;
	request->channel.seed = extent->entry.channel.seed;
	return 0;

err_free:
	weft_extent_free(extent);
	return err;
}

int weft_region_allocate(struct weft_extent_request *request, struct weft_window *window,
			 struct file *base, u32 uid)
{
	int err;

	if (!request_is_valid(request))
		return -EINVAL;
	mutex_lock(&weft_region_lock);
	err = weft_live.was_held ? add_user_extent(request, window, base, uid) : -ENOENT;
	mutex_unlock(&weft_region_lock);
	return err;
}
