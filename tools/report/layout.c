// SPDX-License-Identifier: MIT
#include "tools/report/layout.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "tools/cli/text.h"

/* clang-format off */
#define TIME(key, title) { key "_ns", title, FORMAT_DURATION }
#define NUMBER(key, title) { key, title, FORMAT_NUMBER }
#define TEXT(key, title) { key, title, FORMAT_TEXT }

const struct table report_tables[] = {
	{ "spans", "Spans",
	  { TEXT("name", "span"), NUMBER("count", "count"), TIME("median", "median"),
	    TIME("p99", "p99"), TIME("max", "max"), TIME("total", "total") } },
	{ "slowest", "Slowest spans", { { 0 } } },
	{ "lives", "Longest-lived threads", { { 0 } } },
	{ "periodic", "Periodic spans",
	  { TEXT("name", "span"), TIME("period", "period"), TIME("jitter", "jitter"),
	    TIME("min_interval", "shortest"), TIME("max_interval", "longest"),
	    NUMBER("late", "late starts") } },
	{ "late_starts", "Late starts", { { 0 } } },
	{ "counters", "Counters for each span",
	  { TEXT("span", "span"), TEXT("counter", "counter"), NUMBER("mean", "mean"),
	    NUMBER("max", "max") } },
	{ "locks", "Contended locks",
	  { TEXT("name", "lock"), NUMBER("count", "waits"), TIME("total", "total"),
	    TIME("max", "max"), { "max_holder", "then held by", FORMAT_THREAD },
	    TEXT("max_taken_at", "taken at") } },
	{ "syscalls", "Slowest system calls",
	  { TEXT("name", "call"), NUMBER("count", "count"), TIME("median", "median"),
	    TIME("max", "max"), TIME("total", "total"), { "max_at_ns", "max at", FORMAT_MOMENT },
	    { "max_thread", "in", FORMAT_THREAD } } },
	{ "wakeups", "Wake-up latency",
	  { { "thread", "thread", FORMAT_THREAD }, NUMBER("count", "count"),
	    TIME("median", "median"), TIME("p99", "p99"), TIME("max", "max") } },
	{ "unfreed", "Allocations never freed",
	  { TEXT("site", "made at"), NUMBER("count", "blocks"), { "bytes", "size", FORMAT_BYTES } } },
	{ "events", "Events",
	  { TEXT("name", "event"), NUMBER("count", "count"), NUMBER("per_second", "per second") } },
	{ "losses", "Losses",
	  { TEXT("stream", "stream"), NUMBER("events", "events"), NUMBER("packets", "packets"),
	    NUMBER("gaps", "times") } },
	{ "gaps", "Gaps, in which an unknown number of events is missing",
	  { TEXT("subject", "events of"), { "at_ns", "from", FORMAT_MOMENT }, TIME("duration", "for"),
	    TEXT("detail", "cause") } },
	{ 0 },
};
/* clang-format on */

static PRINTF_LIKE(1) const char *words(const char *format, ...)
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
	AUTO_FREE char *bytes = wire_bytes(text);
	AUTO_FREE char *escaped = NULL;
	size_t size_bytes;
	FILE *out = must(open_memstream(&escaped, &size_bytes));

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

const char *share_words(json_int_t part, json_int_t whole)
{
	double percent = whole ? 100 * (double)part / (double)whole : 100;

	return percent < 0.5 ? "<1%" : words("%.0f%%", percent);
}

const char *words_of(const json_t *row, const char *key, enum format format)
{
	const json_t *value = json_object_get(row, key);
	double number = json_number_value(value);

	if (!value || json_is_null(value))
		return format == FORMAT_TEXT ? "" : "-";
	switch (format) {
	case FORMAT_TEXT:
		return text_words(value);
	case FORMAT_THREAD:
		return words("%s %lld",
			     json_string_length(json_object_get(value, "name")) ?
				     words_of(value, "name", FORMAT_TEXT) :
				     "thread",
			     number_of(value, "tid"));
	case FORMAT_DURATION:
		return duration_words(number);
	case FORMAT_MOMENT:
		return words("%.6fs", floor(number / 1e3) / 1e6);
	case FORMAT_BYTES:
		return g_intern_string(SIZE_TEXT((uint64_t)number));
	case FORMAT_CHANGE:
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
	return words("%lld event%s in %s%s%s%s, %s", number_of(trace, "events"),
		     number_of(trace, "events") == 1 ? "" : "s",
		     words_of(trace, "duration_ns", FORMAT_DURATION),
		     json_object_get(trace, "from_ns") ?
			     words(" from %s", words_of(trace, "from_ns", FORMAT_MOMENT)) :
			     "",
		     *host ? " on " : "", host, lost);
}

const char *place_words(const json_t *row)
{
	const char *thread = words_of(row, "thread", FORMAT_THREAD);
	const char *moment = words_of(row, "at_ns", FORMAT_MOMENT);

	if (json_object_get(row, "first_thread"))
		return words("at %s from %s, as seen by %s", moment,
			     words_of(row, "first_thread", FORMAT_THREAD), thread);
	if (json_is_null(json_object_get(row, "thread")))
		return words("at %s", moment);
	return words("at %s in %s", moment, thread);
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

const char *caveat_words(const json_t *row)
{
	return json_flag(row, "lost") ? "Events were lost in this window, so this may be wrong." :
					"";
}

json_t *causes_shown(const json_t *row)
{
	const json_t *causes = json_object_get(row, "causes");
	json_int_t rest_ns = number_of(row, "duration_ns"), least_ns = rest_ns / 200;
	json_t *shown = json_array(), *cause;
	size_t i;

	json_array_foreach(causes, i, cause) {
		size_t nr_left = json_array_size(causes) - i;

		if (i && nr_left > 1 &&
		    (i + 1 == MAX_CAUSES_SHOWN || number_of(cause, "duration_ns") < least_ns)) {
			json_array_append_new(shown,
					      json_pack("{ss ss sI}", "kind", "unknown", "text",
							words("%zu other causes", nr_left),
							"duration_ns", rest_ns));
			break;
		}
		json_array_append(shown, cause);
		rest_ns -= number_of(cause, "duration_ns");
	}
	return shown;
}
