/* SPDX-License-Identifier: MIT */
/* Converts the dates of several machines to one timeline. tools/align/ works out how. */
#ifndef WEFT_DECODE_CLOCK_MAP_H
#define WEFT_DECODE_CLOCK_MAP_H

#include "tools/decode/layout.h"

/* One moment, by the machine's own clock and on the timeline. */
struct knot {
	int64_t own_ns, common_ns;
};

struct clock_map {
	const char *host, *boot_id; /* interned, or NULL */
	GHashTable *folders; /* of its traces, as absolute paths */
	/* Its date may have been set between two traces, so all of Weft's are dated by this. */
	bool has_epoch;
	int64_t epoch_offset_ns;
	/* Both times rise from knot to knot, and the map is straight between. With none it is idle.
	 */
	GArray *knots;
	double gain; /* of the timeline on the machine's clock, before and after the knots */
};

/* The maps by which all readers convert times. It is NULL while one machine's traces are read. */
extern const GPtrArray *clock_maps;

/* Returns NULL if there is none. The functions below take that, and then change nothing. */
struct clock_map *clock_map_find(const char *host, const char *boot_id);

static inline struct clock_map *clock_map_of(const struct trace_facts *trace)
{
	return clock_map_find(trace->host, trace->boot_id);
}

/* What to add to a date that a file gives by @epoch_offset_ns, to have the machine's own time. */
static inline int64_t clock_redating_ns(const struct clock_map *map, int64_t epoch_offset_ns)
{
	return map && map->has_epoch ? map->epoch_offset_ns - epoch_offset_ns : 0;
}

/* Leaves INT64_MIN and INT64_MAX as they are. */
int64_t clock_to_common(const struct clock_map *map, int64_t own_ns);

/* The reverse, which may be out by a nanosecond or two. */
int64_t clock_to_own(const struct clock_map *map, int64_t common_ns);

/* Converts a time since the boot, in a file that says to date it by @epoch_offset_ns. */
int64_t clock_date(const struct clock_map *map, int64_t uptime_ns, int64_t epoch_offset_ns);

void clock_convert_loss(struct trace_loss *loss);

/* Returns @ns + @whole_ns + @part_ns, rounded down, and within the times that a trace may have. */
int64_t time_add(int64_t ns, int64_t whole_ns, double part_ns);

#endif
