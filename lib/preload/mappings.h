/* SPDX-License-Identifier: MIT */
/* What the kernel says of the memory at an address. */
#ifndef WEFT_MAPPINGS_H
#define WEFT_MAPPINGS_H

#include "lib/shared/sys.h"

/*
 * The kernel gives a System V segment's id as its inode. Ids start at 0 in each IPC namespace, and
 * clash with real inodes. So its device is this bit and the namespace, and its inode is one more.
 */
#define MAPPING_SYSTEM_V (1ULL << 63)

/* The same in every process that has that byte. The inode is 0 if the memory is private. */
struct mapping_place {
	uint64_t device;
	uint64_t inode;
	uint64_t offset;
};

struct mapping {
	uintptr_t start, end;
	struct mapping_place place; /* of @start */
};

/*
 * With no /proc, all memory counts as private. Returns false if a later try may do better, as when
 * the process has no descriptor to spare. Leaves errno alone.
 */
HIDDEN bool mapping_find(uintptr_t address, struct mapping *mapping);

#endif
