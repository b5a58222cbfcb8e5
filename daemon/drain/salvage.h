/* SPDX-License-Identifier: MIT */
/* Makes traces from the rings in an arena, which may be a damaged copy from another machine. */
#ifndef WEFTD_DRAIN_SALVAGE_H
#define WEFTD_DRAIN_SALVAGE_H

#include "daemon/base/output.h"
#include "daemon/base/wire.h"
#include "daemon/drain/buffer.h"

struct salvage {
	char *folder; /* if NULL, a name is made from the date */
	bool only_unwritten;
	json_t *gaps; /* NULL, or an array to which salvage_finish() adds the gaps that it stores */

	unsigned int nr_arenas;
	unsigned int nr_channels;
	uint64_t nr_events;
	uint64_t nr_lost;
	struct salvaged_trace *traces;
};

/*
 * Each session gets a folder of its own. If @owner is another user, the events are filed under that
 * user, whatever the arena says.
 */
int salvage_arena(struct salvage *salvage, int fd, uid_t owner, struct error *error);

/* Syncs the traces and frees them. Returns a negative errno. */
int salvage_finish(struct salvage *salvage);

/* The rest also serves to read the persistent region. */

/* Readers can add any earlier time to a date's offset. */
#define SALVAGE_MAX_TIME_NS (1ULL << 60)

/* Returns a date's offset, or 0 if readers could not count it. */
int64_t salvage_offset_bound(uint64_t offset_ns);

/* Empties a boot id that is no UUID, since readers would refuse the trace. */
void boot_id_check(char *boot_id);

/* Makes any bytes the name of a file that is not hidden. */
void file_name_make(char *name, size_t size_bytes);

/* Whether the channel's rings have numbers and sizes that writers can have used. */
bool layout_is_sound(const struct weft_channel *layout);

/* For rings that are only read: nothing that is done to the buffer reaches their writers. */
struct buffer_ops remains_ops(const struct description *(*describe)(void *buffer, uint32_t id));

#endif
