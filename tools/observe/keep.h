/* SPDX-License-Identifier: MIT */
/*
 * Copies into the recording the binaries that a reader would not find under their paths: those in
 * a container, those that have been deleted or replaced, and the vDSO.
 */
#ifndef WEFT_OBSERVE_KEEP_H
#define WEFT_OBSERVE_KEEP_H

#include "lib/shared/dump.h"
#include "tools/observe/image.h"

void keep_start(const char *output);

/* Starts the copy, in a thread of its own. @pid is a process that has the binary. */
void keep_if_out_of_reach(const struct image *image, const struct weft_binary *binary, pid_t pid);

/* Waits until the copies would survive a power cut. Returns a negative errno if one has failed. */
int keep_finish(void);

#endif
