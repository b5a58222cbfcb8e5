/* SPDX-License-Identifier: MIT */
/*
 * Walks a tree in the order of its names, and follows links. musl has no fts(), and on 32 bits
 * glibc's takes a folder for empty if an inode number or an offset in it needs 64 bits.
 */
#ifndef WEFT_DECODE_WALK_H
#define WEFT_DECODE_WALK_H

#include <sys/stat.h>

/* A visitor returns this to keep the walk out of a folder. */
#define WALK_SKIP 1

struct walk_entry {
	const struct walk_entry *parent; /* NULL for the root */
	const char *path;
	const char *name;
	struct stat status; /* of the link itself, if it leads nowhere */
	int error; /* an errno. A folder that cannot be listed is visited again, with this set. */
};

/* Returns 0 to go on, WALK_SKIP, or a negative number to end the walk. */
typedef int walk_visit_fn(const struct walk_entry *entry, void *arg);

/* Visits each folder before what it holds. Returns 0, or the negative number. */
int walk_tree(const char *root, walk_visit_fn *visit, void *arg);

/* Visits only what @folder holds. If that cannot be listed, it visits @folder with the error. */
int walk_below(const struct walk_entry *folder, walk_visit_fn *visit, void *arg);

#endif
