// SPDX-License-Identifier: MIT
/* Gives a report of a --slower-than recording the figures of all spans, kept or not. */
#include "daemon/base/wire.h"
#include "tools/present/layout.h"
#include "tools/report/span-stats.h"

/* What was counted as the program ran cannot be narrowed or split afterwards. */
static bool counts_apply(const struct analysis *analysis)
{
	const struct span_choice *choice = analysis->spans.choice;

	return analysis->events.kept.facts && !analysis->options.pids &&
	       !analysis->events.window.is_placed && !choice->by;
}

int64_t kept_least_slow_ns(const struct analysis *analysis)
{
	const json_t *facts = analysis->events.kept.facts;

	return facts ? (int64_t)json_count(facts, "slower_than_ns") + 1 : 0;
}

static bool is_distrusted(const struct analysis *analysis, const char *name)
{
	return g_hash_table_contains(analysis->spans.distrusted, g_intern_string(name));
}

static void counts_take(const struct analysis *analysis, struct stats *stats, json_t *counts)
{
	json_t *pair;
	size_t i;

	histogram_clear(&stats->durations);
	stats->counts = counts;
	stats->lacks_self = true;
	stats->lacks_total = false;
	stats->over_time = NULL;
	stats->total_ns = (double)json_count(counts, "total_ns");
	stats->nr_unpaired = json_count(counts, "unpaired");
	stats->nr_unwound = json_count(counts, "unwound");
	stats->nr_near_loss = json_count(counts, "near_loss");
	if (json_flag(counts, "unsure") || is_distrusted(analysis, stats->label->name)) {
		stats->nr_unpaired += json_count(counts, "count");
		stats->total_ns = 0;
		g_array_set_size(stats->slowest, 0);
		return;
	}
	json_array_foreach(json_object_get(counts, "durations"), i, pair)
		histogram_add_many(&stats->durations,
				   (uint64_t)json_integer_value(json_array_get(pair, 0)),
				   json_integer_value(json_array_get(pair, 1)));
	stats->durations.least_ns = (int64_t)json_count(counts, "min_ns");
	stats->durations.most_ns = (int64_t)json_count(counts, "max_ns");
}

static struct span_label *label_get(struct spans *spans, const char *name)
{
	struct span_label *label;

	for (guint i = 0; i < spans->labels->len; i++) {
		label = spans->labels->pdata[i];
		if (!label->is_function && !strcmp(label->name, name))
			return label;
	}
	label = g_new0(struct span_label, 1);
	label->name = g_strdup(name);
	g_ptr_array_add(spans->labels, label);
	return label;
}

void kept_counts_take(struct analysis *analysis,
		      struct stats *(*stats_new)(struct span_label *label))
{
	json_t *counts;
	size_t i;

	if (!counts_apply(analysis))
		return;
	json_array_foreach(json_object_get(analysis->events.kept.facts, "spans"), i, counts) {
		AUTO_FREE char *name = wire_bytes(json_object_get(counts, "name"));
		struct span_label *label = label_get(&analysis->spans, name);

		counts_take(analysis, label->data ? label->data : stats_new(label), counts);
	}
}

void kept_row_amend(const struct stats *stats, json_t *row)
{
	uint64_t nr_open = MAX(json_count(row, "open"), json_count(stats->counts, "open"));

	if (stats->counts)
		json_object_update_new(row, json_pack("{sO sI}", "slow",
						      json_object_get(stats->counts, "slow"),
						      "open", (json_int_t)nr_open));
}

int64_t kept_time_ns(const struct analysis *analysis, int64_t from_ns, int64_t to_ns)
{
	const json_t *facts = analysis->events.kept.facts;
	int64_t offset_ns = json_integer_value(json_object_get(facts, "clock_offset_ns")), ns = 0;
	json_t *stretch;
	size_t i;

	if (!facts)
		return analysis->events.kept.is_sieved ? 0 : to_ns - from_ns;
	json_array_foreach(json_object_get(facts, "stretches"), i, stretch) {
		int64_t begin_ns = json_integer_value(json_array_get(stretch, 0)) + offset_ns;
		int64_t end_ns = json_integer_value(json_array_get(stretch, 1)) + offset_ns;

		ns += MAX(MIN(end_ns, to_ns) - MAX(begin_ns, from_ns), 0);
	}
	return ns;
}

void kept_report(struct analysis *analysis)
{
	const json_t *facts = analysis->events.kept.facts;
	json_t *spans = json_object_get(facts, "spans"), *counts, *kept;
	json_int_t longest_ns = 0;
	size_t i;

	if (!facts)
		return;
	kept = json_pack(
		"{sO sI sI sI sb sb}", "slower_than_ns", json_object_get(facts, "slower_than_ns"),
		"recorded_ns", number_of(facts, "end_ns") - number_of(facts, "begin_ns"), "kept_ns",
		(json_int_t)kept_time_ns(analysis, LEAST_TIME_NS, MOST_TIME_NS), "stretches",
		(json_int_t)json_array_size(json_object_get(facts, "stretches")), "finished",
		json_flag(facts, "finished"), "counts_all", counts_apply(analysis));
	count_add(kept, "spans", 0);
	count_add(kept, "slow", 0);
	json_array_foreach(spans, i, counts) {
		AUTO_FREE char *name = wire_bytes(json_object_get(counts, "name"));

		if (json_flag(counts, "unsure") || is_distrusted(analysis, name))
			continue;
		count_add(kept, "spans", json_count(counts, "count"));
		count_add(kept, "slow", json_count(counts, "slow"));
		longest_ns = MAX(longest_ns, number_of(counts, "max_ns"));
	}
	json_object_set_new(kept, "longest_ns",
			    json_count(kept, "spans") ? json_integer(longest_ns) : json_null());
	json_object_set_new(json_object_get(analysis->report, "trace"), "kept", kept);
}

static void note_add(struct analysis *analysis, const char *code, const char *text)
{
	json_array_append_new(json_object_get(analysis->report, "notes"),
			      json_pack("{ss so}", "code", code, "text", wire_text(text)));
}

static void partial_note(struct analysis *analysis)
{
	json_t *slow;
	size_t i;

	json_array_foreach(json_object_get(analysis->events.kept.facts, "slowest"), i, slow) {
		AUTO_FREE char *name = wire_bytes(json_object_get(slow, "name"));

		if (json_flag(slow, "whole"))
			continue;
		note_add(analysis, "kept-in-part",
			 words("A span %s that %s %s has too many events to be kept whole. "
			       "Record with a larger --keep, or with fewer events.",
			       name, json_flag(slow, "open") ? "had no end within" : "took",
			       words_of(slow, "duration_ns", FORMAT_DURATION)));
	}
}

/* Returns the names of the rows that only the kept events have given. */
static const char *uncounted_words(const struct analysis *analysis)
{
	bool has_any = false;

	for (guint i = 0; i < analysis->spans.labels->len; i++) {
		const struct stats *stats =
			((struct span_label *)analysis->spans.labels->pdata[i])->data;

		has_any |= stats && !stats->counts;
	}
	return has_any ?
		       ", but for those of --functions, --python, --span and the kernel's probes" :
		       "";
}

void kept_note(struct analysis *analysis)
{
	const json_t *kept = json_object_get(json_object_get(analysis->report, "trace"), "kept");
	const char *limit = words_of(kept, "slower_than_ns", FORMAT_DURATION);

	if (!analysis->events.kept.is_sieved)
		return;
	if (!json_flag(kept, "counts_all"))
		note_add(
			analysis, "kept-only",
			"--slower-than kept only the surroundings of slow spans, and all figures here cover only those. "
			"For those of all spans, report on that recording alone, with no --begin, --end, --pid or --by.");
	else if (!json_count(kept, "spans") && !json_count(kept, "stretches"))
		note_add(
			analysis, "none-slow",
			"No span was timed, so --slower-than kept nothing. It times the spans of --call, of SDT probes and of WEFT_SPAN.");
	else if (!json_count(kept, "stretches"))
		note_add(
			analysis, "none-slow",
			json_count(kept, "slow") ?
				"No slow span had been stored when the recording ended." :
				words("No span took longer than %s, so only the counts were kept. The longest of the %lld took %s.",
				      limit, number_of(kept, "spans"),
				      words_of(kept, "longest_ns", FORMAT_DURATION)));
	else
		note_add(
			analysis, "kept",
			words("The table of spans covers all of the recording%s. Of the %lld that ended, %lld took longer than %s. "
			      "All else covers only the %s that were kept, around the slowest.",
			      uncounted_words(analysis), number_of(kept, "spans"),
			      number_of(kept, "slow"), limit,
			      words_of(kept, "kept_ns", FORMAT_DURATION)));
	if (kept && !json_flag(kept, "finished"))
		note_add(
			analysis, "kept-unfinished",
			words("The recorder was killed or still runs, so the counts cover only its first %s.",
			      words_of(kept, "recorded_ns", FORMAT_DURATION)));
	partial_note(analysis);
}
