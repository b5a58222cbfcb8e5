// SPDX-License-Identifier: GPL-2.0
/* The region's ioctls, and the roles of the recorder and the reader. */

#include <linux/slab.h>
#include <linux/uaccess.h>

#include "../pages.h"
#include "../role.h"
#include "directory.h"
#include "memory.h"
#include "recording.h"
#include "write_back.h"

/* Rights are checked at each use, so a descriptor that leaks to a child gives it nothing. */
static int check_caller(void)
{
	if (!weft_region.base)
		return -ENODEV;
	return weft_caller_is_root() ? 0 : -EPERM;
}

static struct weft_extent *find_channel(u64 seed)
{
	struct weft_extent *extent;

	list_for_each_entry(extent, &weft_live.extents, link) {
		if (seed && extent->entry.channel.seed == seed)
			return extent;
	}
	return NULL;
}

static struct weft_extent *find_note(const struct weft_note_request *request)
{
	struct weft_extent *extent;

	list_for_each_entry(extent, &weft_live.extents, link) {
		if (extent->entry.kind == WEFT_EXTENT_NOTE &&
		    extent->entry.note_seed == request->seed &&
		    extent->entry.note_topic == request->topic)
			return extent;
	}
	return NULL;
}

static int add_note(const struct weft_note_request *request, const void *bytes)
{
	struct weft_region_entry entry = {
		.kind = WEFT_EXTENT_NOTE,
		.size_bytes = request->size_bytes,
		.note_seed = request->seed,
		.note_sum = weft_sum_part(weft_live.id, bytes, request->size_bytes),
		.note_bytes = request->size_bytes,
		.note_topic = request->topic,
	};
	struct weft_extent *note;
	u32 done;

	if (request->seed && !find_channel(request->seed))
		return -ENOENT;
	note = weft_extent_create(&entry, false);
	if (IS_ERR(note))
		return PTR_ERR(note);
	for (done = 0; done < request->size_bytes; done += PAGE_SIZE) {
		void *to = weft_region.base + note->entry.offset + done;
		size_t size_bytes = min_t(size_t, request->size_bytes - done, PAGE_SIZE);

		memcpy(to, bytes + done, size_bytes);
		weft_write_back(to, size_bytes);
	}
	weft_extent_publish(note);
	return 0;
}

static int replace_note(const struct weft_note_request *request, const void *bytes)
{
	struct weft_extent *old = find_note(request);
	int err = request->size_bytes ? add_note(request, bytes) : 0;

	if (!err && old)
		weft_extent_free(old);
	return err;
}

/* The bytes are fetched before the lock is taken, since a fault may last for any time. */
static int store_note(struct weft_role *role, const struct weft_note_request *request)
{
	void *bytes;
	int err;

	if (request->size_bytes >= weft_region.size_bytes)
		return -ENOSPC;
	bytes = vmemdup_user(u64_to_user_ptr(request->address), request->size_bytes);
	if (IS_ERR(bytes))
		return PTR_ERR(bytes);
	mutex_lock(&weft_region_lock);
	err = weft_live.holder == role ? replace_note(request, bytes) : -ENOENT;
	mutex_unlock(&weft_region_lock);
	kvfree(bytes);
	return err;
}

static int recorder_ioctl(struct weft_role *role, unsigned int command,
			  union weft_argument *argument)
{
	int err = check_caller();

	if (err)
		return err;
	if (command == WEFT_IOC_REGION_NOTE)
		return store_note(role, &argument->note);
	if (command != WEFT_IOC_REGION_LEAVE)
		return -ENOTTY;
	mutex_lock(&weft_region_lock);
	if (weft_live.holder == role)
		weft_recording_leave();
	else
		err = -ENOENT;
	mutex_unlock(&weft_region_lock);
	return err;
}

static void role_release(struct weft_role *role)
{
	mutex_lock(&weft_region_lock);
	if (weft_live.holder == role)
		weft_live.holder = NULL;
	mutex_unlock(&weft_region_lock);
	kfree(role);
}

static const struct weft_role_ops recorder_ops = {
	.ioctl = recorder_ioctl,
	.release = role_release,
};

static int reader_mmap(struct weft_role *role, struct vm_area_struct *vma)
{
	u64 offset = weft_vma_offset(vma);

	if (offset >= weft_region.size_bytes)
		return -EINVAL;
	return check_caller() ?:
				weft_region_map_readonly(vma, weft_region.base + offset,
							 weft_region.size_bytes - offset);
}

static const struct weft_role_ops reader_ops = {
	.mmap = reader_mmap,
	.release = role_release,
};

static int prepare_recording(void)
{
	if (weft_live.was_held)
		weft_recording_leave();
	if (weft_directory_left_bytes())
		return -EEXIST;
	return weft_live.id ? 0 : weft_recording_begin(false);
}

static int hold(struct weft_role *role, u64 *id)
{
	int err;

	if (*id && *id != weft_live.id)
		return -ENOENT;
	if (weft_live.holder)
		return -EBUSY;
	err = *id ? 0 : prepare_recording();
	if (err)
		return err;
	weft_live.holder = role;
	weft_live.was_held = true;
	*id = weft_live.id;
	return 0;
}

struct weft_role *weft_region_open(unsigned int command, union weft_argument *argument)
{
	struct weft_role *role;
	int err = check_caller();

	if (err)
		return ERR_PTR(err);
	role = kzalloc(sizeof(*role), GFP_KERNEL);
	if (!role)
		return ERR_PTR(-ENOMEM);
	role->ops = command == WEFT_IOC_REGION_READ ? &reader_ops : &recorder_ops;
	if (command == WEFT_IOC_REGION_READ)
		return role;

	mutex_lock(&weft_region_lock);
	err = hold(role, &argument->word);
	mutex_unlock(&weft_region_lock);
	if (err)
		kfree(role);
	return err ? ERR_PTR(err) : role;
}

static void get_status(struct weft_region_status *status)
{
	u64 log_bytes = weft_live.id ? 0 : PAGE_ALIGN(sizeof(struct weft_region_log));

	*status = (struct weft_region_status){
		.size_bytes = weft_region.size_bytes,
		.free_bytes = max(weft_directory_free_bytes(), log_bytes) - log_bytes,
		.left_bytes = weft_directory_left_bytes(),
		.recording = weft_live.id,
		.interval_ms = weft_timers_interval_ms(),
		.flags = (weft_live.holder ? WEFT_REGION_HELD : 0) |
			 (weft_live.id && !weft_live.was_held ? WEFT_REGION_ONLY_EARLY : 0),
	};
}

static int free_user_channel(u64 seed)
{
	struct weft_extent *extent = find_channel(seed);

	if (!extent || extent->entry.kind != WEFT_EXTENT_USER)
		return -ENOENT;
	weft_extent_free_channel(extent);
	return 0;
}

int weft_region_ioctl(unsigned int command, union weft_argument *argument)
{
	int err = check_caller();

	if (err)
		return err;
	mutex_lock(&weft_region_lock);
	if (command == WEFT_IOC_REGION_STATUS)
		get_status(&argument->region_status);
	else if (command == WEFT_IOC_REGION_FREE)
		err = free_user_channel(argument->word);
	else if (argument->word && argument->word == weft_live.id)
		err = -EBUSY;
	else
		err = weft_directory_discard(argument->word);
	mutex_unlock(&weft_region_lock);
	return err;
}
