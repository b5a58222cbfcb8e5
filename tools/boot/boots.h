/* SPDX-License-Identifier: MIT */
/*
 * The folders of past boots. A boot has a number, since a board may have no date, and a folder of
 * that number in each root. The first root also tells how the boot ended.
 */
#ifndef WEFT_BOOT_BOOTS_H
#define WEFT_BOOT_BOOTS_H

#include "daemon/base/wire.h"

#define BOOT_RECOVERED "recovered"

struct boots {
	json_t *roots; /* their paths */
	uint64_t most_bytes; /* for all roots together, or 0 for no limit */
	bool fits_disk; /* @most_bytes is not given, and depends on the smallest file system */
};

/* Returns the boot's folder in @root, for the caller to free. */
char *boot_folder(const char *root, unsigned int number);

/* Returns where the name of a boot's folder starts in @path, with its slash; or the path's end. */
const char *boot_folder_find(const char *path);

/* These return the number of the boot that the region is about, and that of a new boot. */
unsigned int boots_last_number(const struct boots *boots);
unsigned int boots_next_number(const struct boots *boots);

/*
 * Removes boots until the rest are within the limits. The newest two stay, and so does the first
 * boot of the latest loop.
 */
void boots_prune(const struct boots *boots);

#endif
