/* SPDX-License-Identifier: MIT */
/*
 * Acts on a file, or on a folder and all that is in it, with the caller's rights. No link in the
 * tree is followed, and no other file system is entered. All of these wait.
 */
#ifndef WEFTD_BASE_TREE_H
#define WEFTD_BASE_TREE_H

#include <fcntl.h>
#include <stdint.h>

/* As rm -r. */
void tree_remove_at(int folder_fd, const char *path);

/* The sum of the sizes of the files that tree_remove_at() would remove. */
uint64_t tree_bytes_at(int folder_fd, const char *path);

static inline void tree_remove(const char *path)
{
	tree_remove_at(AT_FDCWD, path);
}

static inline uint64_t tree_bytes(const char *path)
{
	return tree_bytes_at(AT_FDCWD, path);
}

/*
 * The rest make things survive a power cut, and return a negative errno. They sync file by file,
 * since syncfs() would also wait for the data of other programs.
 */

/* Syncs one open file or folder. One that cannot be synced by its nature is no failure. */
int file_sync(int fd);

/* Syncs each file and folder of the tree, but not the tree's own name. An absent tree is no
 * failure. */
int tree_sync(int folder_fd, const char *path);

/* Syncs the names in one folder. */
int folder_sync(int folder_fd, const char *path);

/*
 * Syncs the names in a folder and in each folder above it on its file system. Any of those may be
 * new, whether Weft made it or the user did.
 */
int folder_sync_upwards(int folder_fd, const char *path);

#endif
