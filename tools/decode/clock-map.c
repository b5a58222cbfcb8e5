// SPDX-License-Identifier: MIT
#include "tools/decode/clock-map.h"

#include <math.h>

const GPtrArray *clock_maps;

struct clock_map *clock_map_find(const char *host, const char *boot_id)
{
	for (guint i = 0; clock_maps && i < clock_maps->len; i++) {
		struct clock_map *map = clock_maps->pdata[i];

		if (map->host == host && map->boot_id == boot_id)
			return map;
	}
	return NULL;
}

int64_t time_add(int64_t ns, int64_t whole_ns, double part_ns)
{
	double rough_ns = (double)ns + (double)whole_ns + part_ns;

	if (!(rough_ns > (double)LEAST_TIME_NS))
		return LEAST_TIME_NS;
	if (rough_ns >= (double)MOST_TIME_NS)
		return MOST_TIME_NS;
	if (fabs(part_ns) >= (double)MOST_TIME_NS)
		return (int64_t)rough_ns;
	ns = (int64_t)((uint64_t)ns + (uint64_t)whole_ns + (uint64_t)(int64_t)floor(part_ns));
	return CLAMP(ns, LEAST_TIME_NS, MOST_TIME_NS);
}

static int64_t knot_ns(const struct knot *knot, bool is_common)
{
	return is_common ? knot->common_ns : knot->own_ns;
}

static int64_t convert(const struct clock_map *map, int64_t ns, bool is_common)
{
	const struct knot *knot;
	guint low = 0, high;
	int64_t since_ns;
	double gain;

	if (!map || !map->knots->len || ns == INT64_MIN || ns == INT64_MAX)
		return ns;
	knot = (const void *)map->knots->data;
	for (high = map->knots->len; high - low > 1;) {
		guint middle = low + (high - low) / 2;

		*(knot_ns(&knot[middle], is_common) <= ns ? &low : &high) = middle;
	}
	knot += low;
	since_ns = CLAMP(ns, LEAST_TIME_NS, MOST_TIME_NS) - knot_ns(knot, is_common);
	gain = is_common ? -map->gain / (1 + map->gain) : map->gain;
	if (since_ns > 0 && high < map->knots->len) {
		int64_t from_ns = knot_ns(knot + 1, is_common) - knot_ns(knot, is_common);
		int64_t to_ns = knot_ns(knot + 1, !is_common) - knot_ns(knot, !is_common);

		gain = (double)(to_ns - from_ns) / (double)from_ns;
	}
	return time_add(knot_ns(knot, !is_common), since_ns, gain * (double)since_ns);
}

int64_t clock_to_common(const struct clock_map *map, int64_t own_ns)
{
	return convert(map, own_ns, false);
}

int64_t clock_to_own(const struct clock_map *map, int64_t common_ns)
{
	return convert(map, common_ns, true);
}

int64_t clock_date(const struct clock_map *map, int64_t uptime_ns, int64_t epoch_offset_ns)
{
	if (map && map->has_epoch)
		epoch_offset_ns = map->epoch_offset_ns;
	return clock_to_common(map, time_add(uptime_ns, epoch_offset_ns, 0));
}

void clock_convert_loss(struct trace_loss *loss)
{
	const struct clock_map *map = clock_map_find(loss->host, loss->boot_id);

	if (!loss->has_times)
		return;
	loss->begin_ns = clock_to_common(map, loss->begin_ns);
	loss->end_ns = clock_to_common(map, loss->end_ns);
}
