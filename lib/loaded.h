/* SPDX-License-Identifier: MIT */
/* What the loader knows of one of the program's binaries. */
#ifndef WEFT_LOADED_H
#define WEFT_LOADED_H

#include <limits.h>
#include <link.h>

#include "lib/shared/dump.h"

/* A binary with a longer build id goes by its fingerprint. */
#define WEFT_MAX_BUILD_ID_BYTES 64

struct weft_loaded {
	struct weft_binary binary; /* with its address, size and build id */
	const char *name; /* the loader's, which for the program may be empty */
	uintptr_t first_end; /* of what the first segment has from the file */
};

/* @loaded must be zeroes. */
HIDDEN COLD void weft_loaded_measure(const struct dl_phdr_info *info, struct weft_loaded *loaded);

/*
 * An absolute path, since readers are in another folder; or NULL. As in /proc, it ends in
 * " (deleted)" if the file has been deleted or replaced.
 */
HIDDEN COLD const char *weft_loaded_path(const struct weft_loaded *loaded, char path[PATH_MAX]);

#endif
