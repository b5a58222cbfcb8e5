// SPDX-License-Identifier: MIT
/* Shows losses and gaps, and has the scheduler's picture end where its events may be missing. */
#include <inttypes.h>

#include "tools/export/exporter.h"

static uint32_t name_of(struct exporter *exporter, const char *name)
{
	return perfetto_name(&exporter->perfetto, INTERN_EVENT_NAME, name);
}

/* Gaps may overlap, so each has a track of its own. An open one is a slice that never ends. */
static void gap_write(struct exporter *exporter, const struct trace_loss *gap)
{
	bool is_left_out = loss_is_left_out(gap);
	AUTO_FREE char *name = is_left_out ? format_text("left out by --slower-than") :
					     format_text("%s: %s", gap->cause, gap->subject);
	uint32_t track = perfetto_named_track(&exporter->perfetto, 0,
					      is_left_out ? "left out" : "gaps", false);

	perfetto_slice(&exporter->perfetto, &(struct slice){ .track = track,
							     .edge = SLICE_BEGIN,
							     .time_ns = gap->begin_ns,
							     .name = name_of(exporter, name),
							     .category = CATEGORY_GAP });
	if (gap->end_ns != LOSS_OPEN)
		perfetto_slice(&exporter->perfetto, &(struct slice){ .track = track,
								     .edge = SLICE_END,
								     .time_ns = gap->end_ns,
								     .is_ahead = true });
}

static void loss_write(struct exporter *exporter, const struct trace_loss *loss)
{
	AUTO_FREE char *count = format_text("%" PRIu64, loss->count);
	AUTO_FREE char *path = trace_loss_path(loss);
	AUTO_FREE char *name = format_text("lost %s %s of %s", loss->count ? count : "some",
					   loss->whole_packets ? "packets" : "events", path);

	if (!exporter->loss_track)
		exporter->loss_track =
			perfetto_named_track(&exporter->perfetto, 0, "lost events", false);
	perfetto_slice(&exporter->perfetto,
		       &(struct slice){ .track = exporter->loss_track,
					.edge = SLICE_INSTANT,
					.time_ns = loss->has_times ? loss->begin_ns :
								     exporter->events.last_ns,
					.name = name_of(exporter, name),
					.category = CATEGORY_LOSS });
}

/*
 * Some gaps are about certain events or processes, or about the end of the trace. Most of those
 * stay open, and would otherwise hide every switch of the trace.
 */
static bool may_hide_switches(const struct trace_loss *loss)
{
	static const char *const narrow_causes[] = {
		"unfinished",	   "children_forgotten",
		"cpu_unprobed",	   "module_loaded",
		"rules_unapplied", "lockdown",
		"event_refused",   "event_hidden",
		"dump_hung",	   NULL,
	};

	return !loss->cause || !g_strv_contains(narrow_causes, loss->cause) ||
	       strstr(loss->subject, "sched_");
}

bool left_out_take(const struct trace_loss *time, void *data)
{
	if (time->kernel)
		schedule_forget(data, time->begin_ns, time->end_ns);
	else
		gap_write(data, time);
	return true;
}

bool losses_take(const struct trace_loss *loss, void *data)
{
	struct exporter *exporter = data;
	const GPtrArray *machines = exporter->events.machines;
	bool hides = loss->kernel && (!loss->has_times || may_hide_switches(loss));

	for (guint i = 0; !loss->kernel && i < machines->len; i++)
		hides |= machine_is_observed(machines->pdata[i]) && loss_blinds(loss);
	if (hides && !loss->has_times)
		schedule_forget(exporter, exporter->sched.last_ns, exporter->sched.last_ns);
	else if (hides)
		schedule_forget(exporter, loss->begin_ns, loss->end_ns);
	if (loss->cause)
		gap_write(exporter, loss);
	else
		loss_write(exporter, loss);
	return true;
}
