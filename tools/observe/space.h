/* SPDX-License-Identifier: MIT */
/* The code that a watched process has mapped, as of the record that is being handled. */
#ifndef WEFT_OBSERVE_SPACE_H
#define WEFT_OBSERVE_SPACE_H

#include "tools/observe/image.h"

struct region {
	uint64_t start;
	uint64_t end;
	uint64_t bias; /* an address in the process, less the same in the binary's headers */
	struct image *image; /* NULL for code that is no binary's */
};

struct space {
	struct region *regions; /* lowest first */
	size_t nr_regions;
};

/* Returns NULL if there is no code at @address. */
const struct region *space_find(const struct space *space, uint64_t address);

#endif
