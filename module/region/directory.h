/* SPDX-License-Identifier: GPL-2.0 */
/* Which entries and pages of the region are taken. The caller has the region's lock. */
#ifndef WEFT_REGION_DIRECTORY_H
#define WEFT_REGION_DIRECTORY_H

#include "../uapi/region.h"

int weft_directory_init(void);
void weft_directory_exit(void);

/* Other extents leave so many bytes together for early ones. */
void weft_directory_keep_room(u64 size_bytes);
u64 weft_directory_free_bytes(void);
u64 weft_directory_left_bytes(void);

/* Finds and erases @entry's size_bytes, and sets its offset. Returns an index for it, or ENOSPC. */
int weft_directory_take(struct weft_region_entry *entry, bool is_early);
void weft_directory_publish(unsigned int index, struct weft_region_entry *entry);

void weft_directory_withdraw(unsigned int index);

/* Withdraws the entry, and erases the extent. */
void weft_directory_erase(unsigned int index, const struct weft_region_entry *entry);

/* From now on, only a discard erases them. They stay taken until weft_directory_release(). */
void weft_directory_leave(unsigned int index, const struct weft_region_entry *entry);
void weft_directory_release(unsigned int index, const struct weft_region_entry *entry);

/* Erases a recording that is left. With 0 it erases all but what this boot has taken. */
int weft_directory_discard(u64 recording);

#endif
