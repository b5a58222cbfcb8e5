/* SPDX-License-Identifier: GPL-2.0 */
/* The live recording and its extents. All of this is under weft_region_lock. */
#ifndef WEFT_REGION_RECORDING_H
#define WEFT_REGION_RECORDING_H

#include <linux/mutex.h>

#include "progress.h"
#include "window.h"

/* Only root's calls take it. */
extern struct mutex weft_region_lock;

struct weft_recording {
	u64 id; /* 0 if none is live */
	u64 last_serial;
	struct list_head extents; /* the log is first */
	struct weft_role *holder; /* or NULL */
	bool was_held;
};

extern struct weft_recording weft_live;

enum {
	WEFT_PANE_CONTROLS,
	WEFT_PANE_DATA,
	WEFT_NR_PANES
};

struct weft_extent {
	struct list_head link; /* empty once it is left */
	struct weft_region_entry entry;
	unsigned int index;
	struct weft_progress progress; /* of a channel */

	struct weft_kernel_extent *owner; /* of a kernel channel */

	struct weft_window *window; /* of a user channel, like the rest */
	struct weft_pane panes[WEFT_NR_PANES];
	struct page *state_page;
	void *state_mapping;
};

int weft_recording_begin(bool is_early);
void weft_recording_leave(void);
void weft_recording_drop(void);

/* This one takes the lock itself. */
void weft_recording_shut_down(void);

/* Returns an extent that has its memory, but is not yet in the directory. */
struct weft_extent *weft_extent_create(const struct weft_region_entry *entry, bool is_early);
void weft_extent_publish(struct weft_extent *extent);

/* Takes it from its programs, erases it unless it is left, and frees it. */
void weft_extent_free(struct weft_extent *extent);

/* The same for a channel and its notes. */
void weft_extent_free_channel(struct weft_extent *extent);

#endif
