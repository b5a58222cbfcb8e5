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
	unsigned int nr_users;
	struct unwinder *unwinder; /* or NULL; it goes whenever code is replaced */
	void (*unwinder_free)(struct unwinder *unwinder);
};

/* Returns NULL if there is no code at @address. */
const struct region *space_find(const struct space *space, uint64_t address);

/* Each returns a space with one user. The first copies @origin, unless that is NULL. */
struct space *space_create(const struct space *origin);
void space_release(struct space *space);

/* Notes a process that was there at the start, whose root may lead to its descendants' files. */
void spaces_add_ancestor(pid_t pid);

/* Replaces whatever lies at the mapping's addresses. Returns the new region. */
const struct region *space_add(struct space *space, pid_t pid, const struct mapping *mapping);

/* Adds what /proc shows of the process, and visits each region that is new. */
void space_refresh(struct space *space, pid_t pid,
		   void (*visit)(const struct region *region, void *arg), void *arg);

#endif
