/* SPDX-License-Identifier: MIT */
/* Finds new descendants in /proc. Not every kernel lists a process's children. */
#ifndef WEFT_DESCENDANTS_H
#define WEFT_DESCENDANTS_H

#include <stdbool.h>
#include <sys/types.h>

/* The processes that the last search saw, in rising order. */
struct known_pids {
	pid_t *items;
	size_t count;
};

struct family {
	/*
	 * Says whose descendants are wanted; the caller and its own are then left out. If this is
	 * NULL, the caller's descendants are wanted.
	 */
	bool (*has)(pid_t pid);
	void (*add)(pid_t pid); /* or NULL */
	pid_t stranger; /* it is left out, with its descendants; or 0 */
	struct known_pids known;
};

/* Adds each descendant that the last search did not see. */
void descendants_find(struct family *family);

/* The /proc of another pid namespace has other processes under our numbers. */
bool proc_is_ours(void);

#endif
