// SPDX-License-Identifier: MIT
/* Turns counter contexts into a track for each thread or CPU. */
#include "tools/export/exporter.h"

struct counter_track {
	const char *name; /* interned */
	uint32_t id;
	uint64_t value;
};

static uint32_t track_new(struct exporter *exporter, const struct event *event, struct actor *actor,
			  const struct counter_context *counter)
{
	g_autofree char *name = NULL;

	if (!counter->of_cpu)
		return perfetto_named_track(&exporter->perfetto, actor_track(exporter, actor),
					    counter->name, true);
	name = g_strdup_printf("CPU %d %s", event->cpu, counter->name);
	return perfetto_named_track(&exporter->perfetto, 0, name, true);
}

static void counter_take(struct exporter *exporter, const struct event *event, struct actor *actor,
			 const struct counter_context *counter, uint64_t value)
{
	GArray **tracks = counter->of_cpu ? &exporter->cpu_counters[event->cpu] : &actor->counters;
	struct counter_track *track;
	guint i = 0;

	if (!*tracks)
		*tracks = g_array_new(false, true, sizeof(*track));
	while (i < (*tracks)->len &&
	       g_array_index(*tracks, struct counter_track, i).name != counter->name)
		i++;
	if (i == (*tracks)->len)
		g_array_set_size(*tracks, i + 1);
	track = &g_array_index(*tracks, struct counter_track, i);
	if (track->id && track->value == value)
		return;
	if (!track->id)
		track->id = track_new(exporter, event, actor, counter);
	track->name = counter->name;
	track->value = value;
	perfetto_counter(&exporter->perfetto, track->id, event->time_ns, value);
}

void counters_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	if (event_is_replayed(event))
		return;
	for (unsigned int i = 0; i < event->type->nr_counters; i++) {
		const struct counter_context *counter = &event->type->counters[i];
		uint64_t value;

		if ((counter->of_cpu ? event->cpu >= 0 : actor != NULL) &&
		    event_counter(event, i, &value))
			counter_take(exporter, event, actor, counter, value);
	}
}
