// SPDX-License-Identifier: MIT
/* The report's tables of losses and gaps. */
#include "tools/ending/follow.h"
#include "tools/report/analysis.h"

static void loss_count(struct analysis *analysis, const struct trace_loss *loss)
{
	char *stream = trace_loss_path(loss);
	json_t *row = g_hash_table_lookup(analysis->losses, stream);

	if (!row)
		row = json_pack("{so si si si}", "stream", wire_text(stream), "events", 0,
				"packets", 0, "gaps", 0);
	if (loss->only_stacks)
		json_object_set_new(row, "only_stacks", json_true());
	g_hash_table_insert(analysis->losses, stream, row);
	count_add(row, loss->whole_packets ? "packets" : "events", loss->count);
	count_add(row, "gaps", 1);
}

static json_t *gap_row(const struct trace_loss *gap)
{
	bool ends = gap->end_ns != LOSS_OPEN;

	return json_pack("{so ss so so sI so?}", "cause", wire_text(gap->cause), "domain",
			 gap->kernel ? "kernel" : "user", "subject", wire_text(gap->subject),
			 "detail", wire_text(gap->detail), "at_ns", (json_int_t)gap->begin_ns,
			 "duration_ns", ends ? json_integer(gap->end_ns - gap->begin_ns) : NULL);
}

bool losses_count(const struct trace_loss *loss, void *data)
{
	struct analysis *analysis = data;

	/* In a trace with no event, times count from the first loss or gap. */
	if (!analysis->events.count && !analysis->events.first_ns && loss->has_times)
		analysis->events.first_ns = analysis->events.last_ns = loss->begin_ns;
	ending_take_loss(analysis, loss);
	if (loss->cause)
		json_array_append_new(analysis->gaps, gap_row(loss));
	else
		loss_count(analysis, loss);
	return true;
}

/* A gap that began before the first event has a negative time. */
static void gaps_report(struct analysis *analysis)
{
	json_t *row;
	size_t i;

	json_array_foreach(analysis->gaps, i, row)
		count_add(row, "at_ns", -(uint64_t)events_origin_ns(&analysis->events));
	json_object_set_new(analysis->report, "gaps", analysis->gaps);
}

void losses_report(struct analysis *analysis)
{
	json_t *rows = json_array();
	json_int_t nr_lost = 0;
	GHashTableIter losses;
	void *row;

	g_hash_table_iter_init(&losses, analysis->losses);
	while (g_hash_table_iter_next(&losses, NULL, &row)) {
		nr_lost += json_integer_value(json_object_get(row, "events"));
		json_array_append_new(rows, row);
	}
	report_add_rows(analysis, "losses", rows, "events");
	json_object_set_new(json_object_get(analysis->report, "trace"), "lost_events",
			    json_integer(nr_lost));
	gaps_report(analysis);
}
