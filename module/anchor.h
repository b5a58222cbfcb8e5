/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An anchor is a folder in which a daemon has left what its successor needs. What the module keeps
 * for that successor is of no use once the folder is gone.
 */
#ifndef WEFT_ANCHOR_H
#define WEFT_ANCHOR_H

#include <linux/types.h>

struct weft_anchor;

/* Returns an anchor with one reference, or an error pointer. */
struct weft_anchor *weft_anchor_create(int folder_fd);

/* These two take NULL too. Neither sleeps. */
struct weft_anchor *weft_anchor_get(struct weft_anchor *anchor);
void weft_anchor_put(struct weft_anchor *anchor);

/* Whether the folder was removed, or its file system is no longer mounted anywhere. */
bool weft_anchor_is_gone(const struct weft_anchor *anchor);

/* Waits until the anchors that have no reference are freed. */
void weft_anchors_exit(void);

#endif
