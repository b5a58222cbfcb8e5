/* SPDX-License-Identifier: MIT */
/* The registry of event descriptions in an arena: a hash table that only grows, with no lock. */
#ifndef WEFT_REGISTRY_H
#define WEFT_REGISTRY_H

#include "lib/shared/sys.h"
#include "lib/shared/view.h"

/* A description may come in pieces: an event, then its enums. */
struct weft_piece {
	const void *data;
	uint32_t size_bytes;
};

/*
 * The entry at @offset, or NULL if it or its description would be out of bounds. The caller must
 * use @size_bytes, and not read the entry's own again.
 */
HIDDEN struct weft_entry *weft_registry_entry(struct weft_view *view, uint32_t offset,
					      uint32_t *size_bytes);

/* The offset of the entry with this description, added if need be; 0 if there is no room. */
HIDDEN uint32_t weft_registry_intern(struct weft_view *view, const struct weft_piece *pieces,
				     unsigned int nr_pieces);

/* Calls @visit for each published entry. The work is bounded, whatever the table holds. */
HIDDEN void weft_registry_walk(struct weft_view *view, void (*visit)(uint32_t offset, void *arg),
			       void *arg);

#endif
