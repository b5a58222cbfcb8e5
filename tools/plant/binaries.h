/* SPDX-License-Identifier: MIT */
/* Finds the binaries that a probe's FILE stands for, among those of the watched processes. */
#ifndef WEFT_PLANT_BINARIES_H
#define WEFT_PLANT_BINARIES_H

#include "tools/observe/image.h"

/* The images last until the command ends. The caller frees @images. */
struct binaries {
	const struct image **images;
	size_t count;
	size_t nr_programs; /* so many of the first are programs, and the rest are libraries */
};

/* Learns what the observer's processes have mapped, or what @command will load if it is not NULL.
 */
void binaries_learn(const char *command);

/*
 * @file is a path, or the name of a program or a library: "libc", "libc.so.6" or "c". It need not
 * be mapped yet. It may stand for several files, as in several containers. NULL stands for all
 * programs and their libraries. Fails, with the cause and the cure, if there is no such binary.
 */
int binaries_find(const char *file, struct binaries *found, struct error *error);

/* Returns the binary with that index among all that are known, or NULL past the last. */
const struct image *binaries_get(size_t index);

/* Makes a binary known, if it is not yet. */
void binaries_add(const struct image *image);

#endif
