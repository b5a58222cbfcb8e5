/* SPDX-License-Identifier: MIT */
/*
 * The bytes of a persistent region, and its directory. The bytes may change or vanish at any time,
 * so everything is checked and used in a private copy.
 */
#ifndef WEFT_RECOVER_IMAGE_H
#define WEFT_RECOVER_IMAGE_H

#include <uapi/region.h>

#include "daemon/base/util.h"

#define MAX_ENTRIES (WEFT_REGION_COPIES * WEFT_REGION_ENTRIES)

struct image {
	const uint8_t *mapping; /* or NULL, and then @fd is read */
	int fd;
	uint64_t size_bytes;
	int read_errno; /* of the first read that failed */

	/* The whole entries, each once, by recording and then by serial. */
	struct weft_region_entry entries[MAX_ENTRIES];
	unsigned int nr_entries;
	/* What is in place of the recording, in each entry that could not be taken. */
	uint64_t damaged[MAX_ENTRIES];
	unsigned int nr_damaged;
	bool is_short; /* an extent reaches past the end */
	bool has_other_version;
};

/* The caller has set the first three members. */
void image_read_directory(struct image *image);

/* Whether that recording had an entry of which no copy is whole. Other places may hold noise. */
bool image_lacks_entry(const struct image *image, uint64_t recording);

/* What lies past the end, or cannot be read, comes as zeroes. */
void image_read(struct image *image, void *to, uint64_t offset, size_t size_bytes);

/* The same, in memory that the caller frees. A word of zeroes follows the bytes. */
void *image_copy(struct image *image, uint64_t offset, size_t size_bytes);

bool bytes_are_zero(const void *bytes, size_t size_bytes);

/*
 * Of two structures that are @step_bytes apart and start with a serial and a sum, returns the whole
 * one with the higher serial, or NULL.
 */
const void *copies_choose(const void *first, size_t step_bytes, size_t size_bytes, uint64_t seed);
bool copy_is_whole(const void *copy, size_t size_bytes, uint64_t seed);

/*
 * A search for checksums pays for each byte that it sums, and earns for each that it passes. Its
 * work is thus linear, even in bytes that look like the start of something long at every place.
 */
struct allowance {
	uint64_t first_bytes;
	uint64_t spent_bytes;
};

#define ALLOWANCE_PER_BYTE 32

static inline bool allowance_spend(struct allowance *allowance, uint32_t place, uint64_t cost_bytes)
{
	if (allowance->spent_bytes + cost_bytes >
	    allowance->first_bytes + (uint64_t)place * ALLOWANCE_PER_BYTE)
		return false;
	allowance->spent_bytes += cost_bytes;
	return true;
}

#endif
