/* SPDX-License-Identifier: MIT */
/*
 * No entry of a registry is ever reused, so an arena is spent once its registry is half full. The
 * next program sets it aside and makes a fresh one, while running programs stay where they are.
 */
#ifndef WEFT_SPENT_H
#define WEFT_SPENT_H

#include <sys/stat.h>

#include <uapi/arena.h>

#include "lib/shared/sys.h"

/* If the arena at @fd is spent, these free its name and return true. Daemons can still find it. */
HIDDEN COLD bool weft_spent_module_set_aside(int fd);
HIDDEN COLD bool weft_spent_file_set_aside(int fd, int folder_fd, const char *path, ino_t inode);

/* Whether an arena file has the name of one that was set aside. */
HIDDEN COLD bool weft_spent_is_named(const char *name);

/* Removes such a file, unless a program maps it or a daemon has a channel in it. */
HIDDEN COLD void weft_spent_sweep(int folder_fd, const char *name);

#endif
