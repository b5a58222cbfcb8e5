/* SPDX-License-Identifier: MIT */
/* What the loader knows of one of the program's binaries. */
#ifndef WEFT_LOADED_H
#define WEFT_LOADED_H

#include <limits.h>
#include <link.h>

#include "lib/shared/dump.h"

#define WEFT_MAX_BUILD_ID_BYTES 64

/* Fills in the address, the size and the build id. */
HIDDEN COLD void weft_loaded_measure(const struct dl_phdr_info *info, struct weft_binary *binary);

/* An absolute path, since readers are in another folder; or NULL. The program's @name is empty. */
HIDDEN COLD const char *weft_loaded_path(const char *name, char path[PATH_MAX]);

#endif
