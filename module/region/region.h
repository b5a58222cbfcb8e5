/* SPDX-License-Identifier: GPL-2.0 */
/* What the rest of the module sees of the persistent region. Each call may sleep. */
#ifndef WEFT_REGION_H
#define WEFT_REGION_H

#include <linux/mm_types.h>

#include "../uapi/region.h"

union weft_argument;
struct weft_role;
struct weft_window;

/* A kernel channel's memory, which is zeroed at first, and stays until weft_extent_put(). */
struct weft_kernel_extent {
	struct weft_channel_state *state; /* starts a page; each ring's control words follow it */
	void *data; /* ring N is N * ring_bytes further on */
	u64 seed;

	/*
	 * Set by the channel. It is called when the recording becomes left, and no probe may write
	 * to the extent once it returns. It can be called until weft_extent_put() returns, and has
	 * the region's lock, so it must not wait for anything that calls a function of this file.
	 */
	void (*stop)(struct weft_kernel_extent *extent);
	struct weft_extent *extent;
};

int weft_region_init(void);
/* Makes the live recording left. As the module is removed, this comes before channels are freed. */
void weft_region_leave(void);
void weft_region_exit(void);

/* Returns 0 if the module has no region. */
u64 weft_region_bytes(void);

/* From now on, sessions leave room in which the next boot can make an early channel like this. */
void weft_region_keep_room(const struct weft_channel *channel);

/*
 * Gives @channel an extent in the live recording, which a daemon must have held. With
 * WEFT_EXTENT_EARLY in @flags it begins a recording, beside any that are left. Of @channel, only
 * nr_cpus and ring_bytes are used; all of it is stored, with the seed, for whoever recovers it.
 *
 * It gives ENODEV with no region, ENOENT with no recording, and ENOSPC with no room.
 */
int weft_extent_get(struct weft_kernel_extent *extent, const struct weft_channel *channel,
		    u32 flags);

/*
 * Frees the extent and its notes, unless they are left, which they become if their daemon has been
 * killed. No probe writes to the extent any more.
 */
void weft_extent_put(struct weft_kernel_extent *extent);

/* Writes back all that the live recording has committed. */
void weft_region_write_back(void);

/* As weft_pages_map_readonly(), for memory of the region. */
int weft_region_map_readonly(struct vm_area_struct *vma, const void *memory, size_t size_bytes);

/* For the device: the calls that take a role, and those that work in any. */
struct weft_role *weft_region_open(unsigned int command, union weft_argument *argument);
int weft_region_ioctl(unsigned int command, union weft_argument *argument);

/* For arenas. @base is the shmem file that has the loss counts. */
struct weft_window *weft_window_create(void);
void weft_window_put(struct weft_window *window);
bool weft_window_is_mapped(const struct weft_window *window);
int weft_window_mmap(struct weft_window *window, struct vm_area_struct *vma);
int weft_region_allocate(struct weft_extent_request *request, struct weft_window *window,
			 struct file *base, u32 uid);

#endif
