// SPDX-License-Identifier: MIT
/* The readings of thermal zones, and the states that cooling devices were given. */
#include <inttypes.h>

#include "tools/system/parts.h"

#define MAX_ROWS 1000

/* In the order of the kernel's enum thermal_trip_type, which is that of rising danger. */
static const char *const trip_kinds[] = { "active", "passive", "hot", "critical" };

struct gauge {
	char *name;
	uint64_t count;
	int64_t least, most, most_ns;
	size_t worst_trip; /* its index, plus 1 */
};

/* Takes over @key. Returns NULL if the table is full. */
static struct gauge *gauge_get(GHashTable *table, char *key, const char *name)
{
	struct gauge *gauge = g_hash_table_lookup(table, key);

	if (gauge || g_hash_table_size(table) == MAX_ROWS) {
		g_free(key);
		return gauge;
	}
	gauge = g_new0(struct gauge, 1);
	gauge->name = g_strdup(name);
	g_hash_table_insert(table, key, gauge);
	return gauge;
}

static void gauge_read(struct gauge *gauge, int64_t value, int64_t now_ns)
{
	gauge->least = gauge->count ? MIN(gauge->least, value) : value;
	if (!gauge->count++ || value > gauge->most) {
		gauge->most = value;
		gauge->most_ns = now_ns;
	}
}

void thermal_take(struct system *system, const struct event *event)
{
	const char *name = event_text(event, 0);
	int64_t value = event_integer(event, 1);
	struct gauge *gauge =
		gauge_get(event->type->meaning == MEANING_COOLING ? system->coolers : system->zones,
			  g_strdup_printf("%" PRId64 " %s", event_integer(event, 2), name), name);

	if (gauge && event->type->meaning != MEANING_TRIP)
		gauge_read(gauge, value, event->time_ns);
	else if (gauge && (uint64_t)value < ARRAY_SIZE(trip_kinds))
		gauge->worst_trip = MAX(gauge->worst_trip, (size_t)value + 1);
}

void thermal_report(struct system *system, json_t *report)
{
	g_autoptr(GList) zones = g_hash_table_get_values(system->zones);
	g_autoptr(GList) coolers = g_hash_table_get_values(system->coolers);

	for (const GList *item = zones; item; item = item->next) {
		const struct gauge *zone = item->data;

		if (zone->count)
			row_add(report, "thermal_zones",
				json_pack("{so sI sI sI sI ss?}", "name",
					  row_name(system, zone->name), "count",
					  (json_int_t)zone->count, "min_millicelsius",
					  (json_int_t)zone->least, "max_millicelsius",
					  (json_int_t)zone->most, "max_at_ns",
					  moment_of(system, zone->most_ns), "trip",
					  zone->worst_trip ? trip_kinds[zone->worst_trip - 1] :
							     NULL));
	}
	for (const GList *item = coolers; item; item = item->next) {
		const struct gauge *cooler = item->data;

		if (cooler->most > 0)
			row_add(report, "cooling",
				json_pack("{so sI sI sI}", "name", row_name(system, cooler->name),
					  "count", (json_int_t)cooler->count, "max_state",
					  (json_int_t)cooler->most, "max_at_ns",
					  moment_of(system, cooler->most_ns)));
	}
}
