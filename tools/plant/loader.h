/* SPDX-License-Identifier: MIT */
/* Finds the files that the kernel and the dynamic loader would, without running either. */
#ifndef WEFT_PLANT_LOADER_H
#define WEFT_PLANT_LOADER_H

#include "tools/observe/image.h"

typedef void image_visit_fn(const struct image *image);

/* Returns the binary at @path as the process sees it, or NULL with errno set. 0 is the caller. */
const struct image *loader_open(pid_t pid, const char *path);

/* Returns the binary that runs for @command, which for a script is its interpreter; or NULL. */
const struct image *loader_program(const char *command);

/* Whether @path is a file that people call @name: "libc.so.6", "libc.so", "libc" or "c". */
bool loader_is_called(const char *path, const char *name);

/* Visits the libraries called @name that @user could load in that process. */
void loader_seek(pid_t pid, const struct image *user, const char *name, image_visit_fn *visit);

/* Visits the libraries that @user names. It does not follow those that they name in turn. */
void loader_needs(pid_t pid, const struct image *user, const struct image *program,
		  image_visit_fn *visit);

#endif
