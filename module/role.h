/* SPDX-License-Identifier: GPL-2.0 */
/* What a descriptor of /dev/weft has become: an arena, a watch, a kernel channel and so on. */
#ifndef WEFT_ROLE_H
#define WEFT_ROLE_H

#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/poll.h>
#include <linux/user_namespace.h>

#include "uapi/region.h"

/* The kernel's copy of an ioctl's argument. */
union weft_argument {
	struct weft_anchor_request anchor;
	struct weft_arena_request arena;
	struct weft_arena_status arena_status;
	struct weft_channel_request channel;
	struct weft_clock_pair pair;
	struct weft_clock_sample sample;
	struct weft_event_selection selection;
	struct weft_extent_request extent;
	struct weft_follow_request follow;
	struct weft_note_request note;
	struct weft_range range;
	struct weft_region_status region_status;
	struct weft_removed_request removed;
	struct weft_reopen_request reopen;
	struct weft_review_request review;
	struct weft_strings_request strings;
	struct weft_succession succession;
	struct weft_counter_set counters;
	struct weft_tap_request tap;
	struct weft_tail_request tail;
	struct weft_track_request track;
	struct weft_watch_request watch;
	u64 word;
};

/* Embedded in the object that plays the role. */
struct weft_role {
	const struct weft_role_ops *ops;
};

/* Only @release is required. */
struct weft_role_ops {
	int (*ioctl)(struct weft_role *role, unsigned int command, union weft_argument *argument);
	int (*mmap)(struct weft_role *role, struct vm_area_struct *vma);
	ssize_t (*read)(struct weft_role *role, char __user *buffer, size_t size_bytes);
	__poll_t (*poll)(struct weft_role *role, struct file *file, poll_table *table);
	void (*release)(struct weft_role *role);
};

struct weft_role *weft_arena_open(const struct weft_arena_request *request);
struct weft_role *weft_arena_open_removed(struct weft_removed_request *request);
struct weft_role *weft_watch_open(const struct weft_watch_request *request);
struct weft_role *weft_channel_open(struct weft_channel_request *request);
struct weft_role *weft_channel_reopen(struct weft_reopen_request *request);

/* What the device does for kernel channels, whatever the descriptor's role. */
int weft_channels_init(void);
void weft_channels_exit(void);
int weft_channel_drop(u64 key);
u64 weft_usable_probes(void);

/* Not audited, since the answer often only decides how much the caller sees. */
static inline bool weft_caller_is_root(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

#endif
