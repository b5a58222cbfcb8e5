/* SPDX-License-Identifier: MIT */
/* Who this process descends from, for a session that tracks families. */
#ifndef WEFT_LINEAGE_H
#define WEFT_LINEAGE_H

#include "lib/shared/family.h"
#include "lib/shared/sys.h"
#include "lib/shared/view.h"

/*
 * Each process adds its own key at the index of its latest epoch, and fork passes the keys on.
 * Those from /proc fill the array from its end. An unused place has 0, which is no key.
 */
extern HIDDEN uint32_t weft_lineage[WEFT_LINEAGE_KEYS];

/* Finds the ancestors of a program that is starting, if some session needs them. */
HIDDEN COLD void weft_lineage_read(const struct weft_view *view);

#endif
