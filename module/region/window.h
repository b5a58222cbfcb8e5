/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEFT_REGION_WINDOW_H
#define WEFT_REGION_WINDOW_H

#include <linux/list.h>

#include "region.h"

/* Pages of the region that a window shows. */
struct weft_pane {
	struct list_head link;
	pgoff_t first; /* in the window */
	unsigned long nr_pages;
	unsigned long pfn;
};

struct weft_window *weft_window_get(struct weft_window *window);

/* Gives EBUSY if another pane overlaps this one. */
int weft_window_show(struct weft_window *window, struct weft_pane *pane);

/* When this returns, no program has the pages of any of these panes mapped. */
void weft_window_hide(struct weft_window *window, struct weft_pane *panes, unsigned int nr_panes);

#endif
