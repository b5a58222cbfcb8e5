/* SPDX-License-Identifier: MIT */
/* Finds the caller's new descendants in /proc. Not every kernel lists a process's children. */
#ifndef WEFT_DESCENDANTS_H
#define WEFT_DESCENDANTS_H

#include <sys/types.h>

/* The processes that the last search saw, in rising order. */
struct known_pids {
	pid_t *items;
	size_t count;
};

/* Calls @found, unless NULL, for each descendant that is not @known yet. Then renews @known. */
void descendants_find(struct known_pids *known, void (*found)(pid_t pid));

#endif
