/* SPDX-License-Identifier: MIT */
/* The descriptions of a channel's events: from its catalog, or for the kernel's from a note. */
#ifndef WEFT_RECOVER_CATALOG_H
#define WEFT_RECOVER_CATALOG_H

#include "tools/recover/recording.h"

struct catalog_event {
	uint32_t id;
	struct description *description;
	uint32_t scalars_bytes; /* with their padding */
	uint32_t nr_parts;
	uint64_t array_bytes; /* that empty parts may stand for */
};

struct catalog {
	enum domain domain;
	struct catalog_event *events; /* a user channel's, by id */
	size_t nr_events;

	json_t *noted; /* the kernel's events, or NULL */
	unsigned int long_bytes;
	struct description *described; /* the latest of those */
};

void catalog_read(struct catalog *catalog, struct recording *recording,
		  const struct weft_region_entry *entry);
void catalog_free(struct catalog *catalog);

/* For a user channel. Returns NULL if no whole item has that id. */
const struct catalog_event *catalog_find(const struct catalog *catalog, uint32_t id);

/* The result lasts until the next call. Returns NULL for an id that it does not know. */
const struct description *catalog_describe(struct catalog *catalog, uint32_t id);

#endif
