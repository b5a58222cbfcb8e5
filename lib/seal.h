/* SPDX-License-Identifier: MIT */
/* What a record of a persistent channel needs, so that a later boot can check it and read it. */
#ifndef WEFT_SEAL_H
#define WEFT_SEAL_H

#include "map.h"

/*
 * Fills in the seal among the contexts of @draft, which must be the caller's to change, for the
 * place that @commit names in ring @index.
 */
HIDDEN void weft_seal(const struct weft_map *map, const struct weft_draft *draft,
		      const struct weft_commit *commit, uint32_t index, uint32_t offset);

/* Makes sure that the channel's catalog describes the event. Returns false if it has no room. */
HIDDEN bool weft_catalog_add(const struct weft_map *map, uint32_t event_id);

#endif
