// SPDX-License-Identifier: MIT
#include "tools/present/layout.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "tools/cli/text.h"

/* clang-format off */
#define COLUMN(key, title, format) { key, title, FORMAT_##format, false }
#define OPTIONAL(key, title, format) { key, title, FORMAT_##format, true }
#define TIME(key, title) COLUMN(key "_ns", title, DURATION)
#define NUMBER(key, title) COLUMN(key, title, NUMBER)
#define TEXT(key, title) COLUMN(key, title, TEXT)

const struct table report_tables[] = {
	{ "endings", "How it ended", SHAPE_ENDINGS, { { 0 } } },
	{ "clocks", "Clocks", SHAPE_SENTENCES, { { 0 } } },
	{ "deadlocks", "Deadlocks", SHAPE_DEADLOCKS, { { 0 } } },
	{ "deadlines", "Deadlines", SHAPE_TABLE,
	  { TEXT("name", "span"), TIME("deadline", "deadline"), NUMBER("met", "met"),
	    NUMBER("missed", "missed"), OPTIONAL("unlisted", "missed, not listed", NUMBER),
	    OPTIONAL("untimed", "not timed", NUMBER), OPTIONAL("started_late", "started late", NUMBER),
	    TIME("max", "max") } },
	{ "miss_causes", "Misses by cause", SHAPE_WHOLE,
	  { NUMBER("count", "misses"), TIME("max", "max"), TEXT("name", "span"), TEXT("cause", "cause") } },
	{ "misses", "Misses", SHAPE_WHOLE,
	  { COLUMN("at_ns", "at", MOMENT), TEXT("name", "span"), COLUMN("thread", "thread", THREAD),
	    TEXT("fields", "fields"), TIME("duration", "took"), TIME("added", "added"), TEXT("cause", "by") } },
	{ "worst_misses", "The longest miss of each cause", SHAPE_EXPLANATIONS, { { 0 } } },
	{ "late_ends", "Short enough, but started too late to end in time", SHAPE_WHOLE,
	  { COLUMN("at_ns", "at", MOMENT), TEXT("name", "span"), COLUMN("thread", "thread", THREAD),
	    TEXT("fields", "fields"), TIME("duration", "took"), TIME("late", "late"), TEXT("cause", "cause") } },
	{ "spans", "Spans", SHAPE_SPANS,
	  { TEXT("name", "span"), NUMBER("count", "count"), TIME("median", "median"),
	    TIME("p99", "p99"), TIME("max", "max"), TIME("total", "total"), TIME("self", "self"),
	    OPTIONAL("open", "open", NUMBER), OPTIONAL("unwound", "unwound", NUMBER), OPTIONAL("unpaired", "unpaired", NUMBER) } },
	{ "slowest", "Slowest spans", SHAPE_EXPLANATIONS, { { 0 } } },
	{ "tree", "Call tree", SHAPE_TREE,
	  { NUMBER("count", "count"), TIME("total", "total"), TIME("self", "self"),
	    OPTIONAL("unwound", "unwound", NUMBER), OPTIONAL("unpaired", "unpaired", NUMBER), COLUMN("name", "span", INDENTED) } },
	{ "threads", "Threads", SHAPE_TABLE,
	  { TEXT("name", "name"), NUMBER("count", "threads"), TIME("running", "running"),
	    TIME("runnable", "ready"), TIME("blocked", "blocked"),
	    OPTIONAL("unknown_ns", "not recorded", DURATION), TEXT("mostly", "mostly") } },
	{ "lives", "Where the threads' time went", SHAPE_EXPLANATIONS, { { 0 } } },
	{ "periodic", "Periodic spans", SHAPE_TABLE,
	  { TEXT("name", "span"), TIME("period", "period"), TIME("jitter", "jitter"),
	    TIME("min_interval", "shortest"), TIME("max_interval", "longest"),
	    NUMBER("late", "late starts") } },
	{ "late_starts", "Late starts", SHAPE_LATE_STARTS, { { 0 } } },
	{ "counters", "Counters for each span", SHAPE_TABLE,
	  { TEXT("span", "span"), TEXT("counter", "counter"), NUMBER("mean", "mean"),
	    NUMBER("max", "max") } },
	{ "locks", "Contended locks", SHAPE_TABLE,
	  { TEXT("name", "lock"), NUMBER("count", "waits"), OPTIONAL("open", "open", NUMBER),
	    TIME("total", "total"), TIME("max", "max"), COLUMN("max_holder", "then held by", THREAD),
	    TEXT("max_taken_at", "taken at") } },
	{ "syscalls", "Slowest system calls", SHAPE_TABLE,
	  { TEXT("name", "call"), NUMBER("count", "count"), TIME("median", "median"),
	    TIME("max", "max"), TIME("total", "total"), COLUMN("max_at_ns", "max at", MOMENT),
	    COLUMN("max_thread", "in", THREAD) } },
	{ "wakeups", "Wake-up latency", SHAPE_TABLE,
	  { COLUMN("thread", "thread", THREAD), NUMBER("count", "count"),
	    TIME("median", "median"), TIME("p99", "p99"), TIME("max", "max") } },
	{ "cpus", "CPUs", SHAPE_TABLE,
	  { TEXT("name", "CPU"), COLUMN("busy_percent", "busy", PERCENT), TIME("threads", "threads"),
	    OPTIONAL("irq_ns", "irqs", DURATION), OPTIONAL("softirq_ns", "softirqs", DURATION),
	    TIME("idle", "idle"), OPTIONAL("unknown_ns", "not recorded", DURATION),
	    OPTIONAL("busiest_ns", "longest busy", DURATION), OPTIONAL("busiest_at_ns", "from", MOMENT),
	    TEXT("mostly", "mostly") } },
	{ "interrupts", "Longest interrupts", SHAPE_TABLE,
	  { TEXT("name", "interrupt"), NUMBER("count", "count"), TIME("mean", "mean"),
	    TIME("max", "max"), TIME("total", "total"), COLUMN("max_at_ns", "max at", MOMENT),
	    NUMBER("max_cpu", "CPU"), COLUMN("max_thread", "in", THREAD) } },
	{ "frequencies", "CPU frequencies", SHAPE_TABLE,
	  { TEXT("name", "CPUs"), COLUMN("highest_khz", "highest", KHZ), NUMBER("changes", "changes"),
	    OPTIONAL("unknown_ns", "not recorded", DURATION), TEXT("mostly", "mostly") } },
	{ "throttling", "Limits on frequency", SHAPE_TABLE,
	  { TEXT("name", "CPUs"), COLUMN("at_ns", "from", MOMENT), TIME("duration", "for"),
	    COLUMN("limit_khz", "down to", KHZ), OPTIONAL("cooled_ns", "for cooling", DURATION),
	    TEXT("by", "by") } },
	{ "thermal_zones", "Temperatures", SHAPE_TABLE,
	  { TEXT("name", "zone"), NUMBER("count", "readings"),
	    COLUMN("min_millicelsius", "min", MILLICELSIUS), COLUMN("max_millicelsius", "max", MILLICELSIUS),
	    COLUMN("max_at_ns", "max at", MOMENT), TEXT("trip", "worst trip point") } },
	{ "cooling", "Cooling devices", SHAPE_TABLE,
	  { TEXT("name", "device"), NUMBER("count", "settings"), NUMBER("max_state", "deepest state"),
	    COLUMN("max_at_ns", "from", MOMENT) } },
	{ "reclaim", "Memory reclaim", SHAPE_TABLE,
	  { COLUMN("thread", "thread", THREAD), TEXT("what", "in"), NUMBER("count", "count"),
	    TIME("max", "max"), TIME("total", "total"), COLUMN("max_at_ns", "max at", MOMENT),
	    OPTIONAL("pages", "pages freed", NUMBER) } },
	{ "disks", "Block devices", SHAPE_TABLE,
	  { TEXT("device", "device"), TEXT("kind", "kind"), NUMBER("count", "count"),
	    COLUMN("bytes", "size", BYTES), TIME("mean", "mean"), TIME("max", "max"),
	    OPTIONAL("untimed", "untimed", NUMBER) } },
	{ "requests", "Slowest block requests", SHAPE_TABLE,
	  { TEXT("device", "device"), TEXT("kind", "kind"), COLUMN("bytes", "size", BYTES),
	    NUMBER("sector", "sector"), COLUMN("at_ns", "at", MOMENT), TIME("queued", "queued"),
	    TIME("device", "in device"), OPTIONAL("requeues", "requeues", NUMBER),
	    OPTIONAL("errno", "errno", NUMBER), COLUMN("issuer", "issued by", THREAD),
	    COLUMN("woke", "woke", THREAD) } },
	{ "unfreed", "Allocations never freed", SHAPE_TABLE,
	  { TEXT("site", "made at"), NUMBER("count", "blocks"), COLUMN("bytes", "size", BYTES),
	    OPTIONAL("unsure_count", "unsure blocks", NUMBER),
	    OPTIONAL("unsure_bytes", "unsure size", BYTES) } },
	{ "events", "Events", SHAPE_TABLE,
	  { TEXT("name", "event"), NUMBER("count", "count"), NUMBER("per_second", "per second") } },
	{ "losses", "Losses", SHAPE_TABLE,
	  { TEXT("stream", "stream"), NUMBER("events", "events"), NUMBER("packets", "packets"),
	    NUMBER("gaps", "times") } },
	{ "gaps", "Gaps, in which an unknown number of events is missing", SHAPE_TABLE,
	  { TEXT("subject", "events of"), COLUMN("at_ns", "from", MOMENT), TIME("duration", "for"),
	    TEXT("detail", "cause") } },
	{ 0 },
};
/* clang-format on */

struct table table_for_rows(const struct table *table, const json_t *rows, size_t nr_rows)
{
	struct table needed = { .key = table->key, .title = table->title, .shape = table->shape };
	size_t count = 0;

	nr_rows = MIN(nr_rows, json_array_size(rows));
	for (size_t i = 0; i < column_count(table); i++) {
		bool shown = !table->columns[i].optional;

		for (size_t row = 0; !shown && row < nr_rows; row++)
			shown = number_of(json_array_get(rows, row), table->columns[i].key) > 0;
		if (shown)
			needed.columns[count++] = table->columns[i];
	}
	return needed;
}

bool is_lower_bound(const json_t *row, const char *key)
{
	g_autofree char *figure = g_strndup(key, strcspn(key, "_"));
	g_autofree char *flag = g_strconcat(figure, "_at_least", NULL);
	json_t *listed;
	size_t i;

	json_array_foreach(json_object_get(row, "at_least"), i, listed) {
		if (!g_strcmp0(json_string_value(listed), figure))
			return true;
	}
	/* A node of the tree has one flag for all its figures, and a comparison has one for each.
	 */
	return json_flag(row, "at_least") || json_flag(row, flag) || !strcmp(key, "open_ns");
}

const char *words(const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	return g_intern_string(text);
}

static const char *text_words(const json_t *text)
{
	AUTO_FREE char *bytes = NULL;
	AUTO_FREE char *escaped = NULL;
	size_t size_bytes;
	FILE *out;

	if (!json_is_string(text))
		return "";
	bytes = wire_bytes(text);
	out = must(open_memstream(&escaped, &size_bytes));
	text_print_message(out, bytes);
	fclose(out);
	return g_intern_string(must(escaped));
}

const char *duration_words(double ns)
{
	static const char *const units[] = { "us", "ms", "s" };
	double value = ns / 1000;
	size_t unit = 0;

	if (ns < 999.5)
		return words("%.0f ns", ns);
	for (; value >= 999.95 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1000;
	return words("%.*f %s", value < 9.9995 ? 3 : value < 99.995 ? 2 : 1, value, units[unit]);
}

/* Rounds down to the four digits that are shown, so that the words are a lower bound too. */
const char *bound_words(json_int_t ns)
{
	json_int_t step_ns = 1;

	while (ns / step_ns >= 10000)
		step_ns *= 10;
	return duration_words((double)(ns - ns % step_ns));
}

static const char *thread_words(const json_t *thread)
{
	const char *name = text_words(json_object_get(thread, "name"));
	const char *host = text_words(
		json_object_get(thread, json_object_get(thread, "machine") ? "machine" : "host"));

	return words("%s %lld%s%s", *name ? name : "thread", number_of(thread, "tid"),
		     *host ? " on " : "", host);
}

const char *frequency_words(double khz)
{
	return khz < 1e6 ? words("%.4g MHz", khz / 1e3) : words("%.4g GHz", khz / 1e6);
}

const char *share_words(json_int_t part, json_int_t whole)
{
	double percent = whole ? 100 * (double)part / (double)whole : 100;

	return percent < 0.5 ? "<1%" : words("%.0f%%", percent);
}

bool range_get(const json_t *row, const char *key, struct range *range)
{
	const json_t *limits = json_object_get(json_object_get(row, "ranges"), key);

	range->least_ns = CLAMP(json_integer_value(json_array_get(limits, 0)), 0, MOST_TIME_NS);
	range->most_ns =
		CLAMP(json_integer_value(json_array_get(limits, 1)), range->least_ns, MOST_TIME_NS);
	return limits;
}

static const char *range_words(struct range range, bool is_open)
{
	g_autofree char *text =
		is_open ? grained_text(range_round(range).least_ns, range_grain_ns(range)) :
			  range_text(range);

	return words("%s%s", is_open ? ">= " : "", text);
}

const char *words_of(const json_t *row, const char *key, enum format format)
{
	const json_t *value = json_object_get(row, key);
	double number = json_number_value(value);
	struct range range;

	if (format == FORMAT_DURATION && range_get(row, key, &range))
		return range_words(range, is_lower_bound(row, key));
	/* The line that stands for several levels of the tree has no figures at all. */
	if (!value || json_is_null(value))
		return format == FORMAT_TEXT || json_flag(row, "elided") ? "" : "-";
	switch (format) {
	case FORMAT_TEXT:
	case FORMAT_INDENTED:
		return text_words(value);
	case FORMAT_THREAD:
		return thread_words(value);
	case FORMAT_DURATION:
		if (is_lower_bound(row, key))
			return words(">= %s", bound_words(json_integer_value(value)));
		return duration_words(number);
	case FORMAT_MOMENT:
		return words("%.6fs", floor(number / 1e3) / 1e6);
	case FORMAT_BYTES:
		return g_intern_string(SIZE_TEXT((uint64_t)number));
	case FORMAT_PERCENT:
		return words("%.1f%%", number);
	case FORMAT_KHZ:
		return frequency_words(number);
	case FORMAT_MILLICELSIUS:
		return words("%.1f C", number / 1000);
	case FORMAT_CHANGE:
		if (is_lower_bound(row, "new_ns"))
			return words(">= %+.1f%%", floor(number * 10) / 10);
		return words("%+.1f%%", number);
	default:
		return words("%.*f", json_is_integer(value) || number >= 100 ? 0 : 2, number);
	}
}

const char *trace_words(const json_t *report)
{
	const json_t *trace = json_object_get(report, "trace");
	const char *host = words_of(trace, "host", FORMAT_TEXT), *lost = "none";
	size_t nr_gaps = json_array_size(json_object_get(report, "gaps"));
	const char *gaps = words("%zu gap%s", nr_gaps, nr_gaps == 1 ? "" : "s");
	json_int_t nr_events = number_of(trace, "earlier_events");
	json_int_t nr_chunks = number_of(trace, "earlier_chunks");
	const json_t *kept =
		json_object_get(trace, "from_ns") ? NULL : json_object_get(trace, "kept");

	if (number_of(trace, "lost_events"))
		lost = words_of(trace, "lost_events", FORMAT_NUMBER);
	else if (json_array_size(json_object_get(report, "losses")))
		lost = "some";
	if (!nr_gaps)
		lost = words("%s lost%s", lost,
			     (nr_events || nr_chunks) && !strcmp(lost, "none") ? " in that time" :
										 "");
	else if (strcmp(lost, "none") != 0)
		lost = words("%s lost, and more missing in %s", lost, gaps);
	else
		lost = words("an unknown number missing in %s", gaps);
	if (nr_events)
		lost = words("%s, %lld earlier one%s gone", lost, nr_events,
			     nr_events == 1 ? "" : "s");
	if (nr_chunks)
		lost = words("%s, %lld earlier chunk%s not here", lost, nr_chunks,
			     nr_chunks == 1 ? "" : "s");
	if (kept)
		return words("%lld event%s in %s kept of %s%s%s, %s", number_of(trace, "events"),
			     number_of(trace, "events") == 1 ? "" : "s",
			     words_of(kept, "kept_ns", FORMAT_DURATION),
			     words_of(kept, "recorded_ns", FORMAT_DURATION), *host ? " on " : "",
			     host, lost);
	return words("%lld event%s in %s%s%s%s, %s", number_of(trace, "events"),
		     number_of(trace, "events") == 1 ? "" : "s",
		     words_of(trace, "duration_ns", FORMAT_DURATION),
		     json_object_get(trace, "from_ns") ?
			     words(" from %s", words_of(trace, "from_ns", FORMAT_MOMENT)) :
			     "",
		     *host ? " on " : "", host, lost);
}

const char *length_words(const json_t *row)
{
	if (json_is_string(json_object_get(row, "open")))
		return words("at least %s", bound_words(number_of(row, "duration_ns")));
	return words_of(row, "duration_ns", FORMAT_DURATION);
}

const char *place_words(const json_t *row)
{
	const char *thread = words_of(row, "thread", FORMAT_THREAD);
	const char *moment = words_of(row, "at_ns", FORMAT_MOMENT);
	const char *open = words_of(row, "open", FORMAT_TEXT);
	const char *when = !strcmp(open, "begin") ? words("began earlier, seen from %s", moment) :
			   *open		  ? words("still open, began at %s", moment) :
						    words("at %s", moment);

	if (json_is_object(json_object_get(row, "first_thread")))
		return words("%s from %s, as seen by %s", when,
			     words_of(row, "first_thread", FORMAT_THREAD), thread);
	if (!json_is_object(json_object_get(row, "thread")))
		return when;
	if (number_of(row, "alike"))
		return words("%s in %s, one of %lld alike", when, thread,
			     number_of(row, "alike") + 1);
	return words("%s%s %s", when, json_flag(row, "as_seen_by_thread") ? ", as seen by" : " in",
		     thread);
}

const char *counter_words(const json_t *row)
{
	g_autoptr(GString) text = g_string_new("");
	json_t *counters = json_object_get(row, "counters"), *value;
	const char *name;

	/* CTF allows nothing but letters, digits and "_" in the name of a field. */
	json_object_foreach(counters, name, value) {
		if (json_is_null(value) || json_integer_value(value))
			g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", name,
					       json_is_null(value) ?
						       "unread" :
						       words_of(counters, name, FORMAT_NUMBER));
	}
	if (json_object_get(row, "instructions_per_cycle"))
		g_string_append_printf(text, ", %s instructions per cycle",
				       words_of(row, "instructions_per_cycle", FORMAT_NUMBER));
	return g_intern_string(text->str);
}

const char *task_words(const json_t *row)
{
	if (json_object_get(row, "ranges") && number_of(row, "duration_ns"))
		return "The causes describe the last part of the span, which is as much as it surely took.";
	if (!json_flag(row, "as_seen_by_thread"))
		return "";
	return "The causes describe the thread, which may have run other tasks in this time.";
}

const char *caveat_words(const json_t *row)
{
	if (!json_flag(row, "lost"))
		return "";
	return "Events are missing from this window, and the time that they cover is not explained.";
}

const char *deadlock_words(const json_t *deadlock)
{
	size_t nr_threads = json_array_size(json_object_get(deadlock, "cycle"));

	return words("%s from %s on, for at least %s.",
		     nr_threads == 1 ? "A thread waited for itself" :
				       words("%zu threads waited for each other", nr_threads),
		     words_of(deadlock, "at_ns", FORMAT_MOMENT),
		     bound_words(number_of(deadlock, "duration_ns")));
}

const char *wait_words(const json_t *wait)
{
	const char *site = words_of(wait, "taken_at", FORMAT_TEXT);

	return words("%s %s lock %s, held by %s%s%s", words_of(wait, "thread", FORMAT_THREAD),
		     json_object_get(wait, "in_condition") ?
			     "could not return from pthread_cond_wait without" :
			     "waited for",
		     words_of(wait, "lock", FORMAT_TEXT), words_of(wait, "holder", FORMAT_THREAD),
		     *site ? ", taken at " : "", site);
}
