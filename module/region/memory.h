/* SPDX-License-Identifier: GPL-2.0 */
/* The region's memory: where it is, and how its bytes get out of the caches. */
#ifndef WEFT_REGION_MEMORY_H
#define WEFT_REGION_MEMORY_H

#include <linux/mm.h>

struct weft_region_memory {
	void *base; /* NULL if there is no region */
	phys_addr_t address;
	size_t size_bytes;
};

extern struct weft_region_memory weft_region;

/* A range that may become the region. */
struct weft_region_place {
	const char *name; /* for messages */
	u64 address;
	u64 size_bytes;
	bool is_reserved; /* by a node of the device tree, or by reserve_mem= */
};

#define weft_region_refuse(place, format, ...) \
	(pr_err("weft: persistent region %s: " format "\n", (place)->name, ##__VA_ARGS__), -EINVAL)

/* Leaves the name NULL if no region is wanted. */
int weft_region_find(struct weft_region_place *place);
int weft_region_map(const struct weft_region_place *place);
void weft_region_unmap(void);

static inline unsigned long weft_region_pfn(const void *memory)
{
	return PHYS_PFN(weft_region.address + (memory - weft_region.base));
}

#define WEFT_CAN_WRITE_BACK \
	(IS_ENABLED(CONFIG_X86) || IS_ENABLED(CONFIG_ARM64) || IS_ENABLED(CONFIG_ARM))

/* When this returns, the bytes are in memory, whichever CPU wrote them. It works in any context. */
void weft_write_back(const void *memory, size_t size_bytes);

/* Fills with zeroes, and writes back. It may sleep. */
void weft_region_erase(void *memory, size_t size_bytes);

/* Gives a structure of uapi/region.h its sum, and writes it to @to and back. */
void weft_region_store(void *to, void *sealed, size_t size_bytes, u64 seed);

#endif
