/* SPDX-License-Identifier: MIT */
/*
 * Makes an arena on a DAX file system outlast a reset.
 *
 * There a store goes straight to persistent memory, but the file system's record of the page does
 * not. A page that was only allocated counts as unwritten until its first store, and that change
 * reaches the journal with the next commit, some seconds later. After a reset in between, the page
 * reads as zeroes. So the daemon stores to each page, and syncs the file, before programs use it.
 */
#ifndef WEFTD_ARENA_DAX_H
#define WEFTD_ARENA_DAX_H

#include <stdint.h>

/* These do nothing on any other file system, and return a negative errno. */

/* The range is allocated already. Its contents do not change, even if it is in use. */
int dax_commit(int fd, uint64_t offset, uint64_t size_bytes);

/* Allocates and commits an arena's base, whose registry programs fill without asking a daemon. */
int dax_commit_base(int fd);

#endif
