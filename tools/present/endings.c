// SPDX-License-Identifier: MIT
/* Puts the end of a recovered trace into lines, for the text and for the page. */
#include <string.h>

#include "tools/present/layout.h"

#define MAX_SPANS_SHOWN 8
#define LINES_BEFORE_PANIC 40
#define LINES_AFTER_PANIC 16

/* Of the messages that came so long before a panic, few are shown: they may be the whole boot's. */
#define OLD_MESSAGE_S 10
#define MAX_OLD_LINES 5

const char *lasted_words(const json_t *row)
{
	return bound_words(number_of(row, "duration_ns"));
}

static const char *since_words(const json_t *row)
{
	const char *moment = words_of(row, "at_ns", FORMAT_MOMENT);

	if (!json_flag(row, "sure"))
		return words(" at %s", moment);
	return words(" since %s%s%s", moment, json_flag(row, "began_earlier") ? " or earlier" : "",
		     number_of(row, "duration_ns") ? words(", for %s", lasted_words(row)) : "");
}

static const char *call_words(const json_t *row)
{
	return json_object_get(row, "call") ? words(" in %s", words_of(row, "call", FORMAT_TEXT)) :
					      "";
}

const char *state_words(const json_t *thread)
{
	const char *state = words_of(thread, "state", FORMAT_TEXT);
	const char *was = json_flag(thread, "sure") ? "was" : "was last seen";
	const json_t *rival = json_object_get(thread, "behind");

	if (!*state)
		return "was in a state that the trace does not show";
	if (!strcmp(state, "ended"))
		return "had ended";
	if (!strcmp(state, "blocked"))
		return words("%s blocked%s%s%s", was,
			     json_flag(thread, "uninterruptible") ? " uninterruptibly" : "",
			     call_words(thread), since_words(thread));
	if (!strcmp(state, "running"))
		return words("%s running%s on CPU %lld%s", was, call_words(thread),
			     number_of(thread, "cpu"), since_words(thread));
	return words("%s ready for CPU %lld%s%s%s", was, number_of(thread, "cpu"),
		     since_words(thread), rival ? ", behind " : "",
		     rival ? party_words(rival) : "");
}

static const char *list_words(const json_t *items, enum format format, const char *between)
{
	g_autoptr(GString) text = g_string_new("");
	json_t *item;
	size_t i;

	json_array_foreach(items, i, item) {
		AUTO_JSON *row = json_pack("{sO}", "item", item);

		g_string_append_printf(text, "%s%s", i ? between : "",
				       words_of(row, "item", format));
	}
	return g_intern_string(text->str);
}

const char *interrupts_words(const json_t *cpu)
{
	return list_words(json_object_get(cpu, "interrupts"), FORMAT_TEXT, ", and within that in ");
}

static json_t *line_add(json_t *lines, int indent, const char *text)
{
	json_t *line = json_pack("{ss si}", "text", text, "indent", indent);

	json_array_append_new(lines, line);
	return line;
}

static const char *how_words(const json_t *ending)
{
	const json_t *panic = json_object_get(ending, "panic");
	const char *how = words_of(ending, "how", FORMAT_TEXT);
	const char *moment = words_of(ending, "alive_ns", FORMAT_MOMENT);
	json_int_t tail_ns = number_of(ending, "alive_ns") - number_of(ending, "whole_ns");

	if (panic)
		return words("The kernel panicked at %s, on CPU %lld in %s: %s", moment,
			     number_of(panic, "cpu"), words_of(panic, "thread", FORMAT_THREAD),
			     words_of(panic, "message", FORMAT_TEXT));
	if (!strcmp(how, "panic"))
		return words("The kernel panicked at %s.", moment);
	if (!strcmp(how, "shutdown"))
		return words("The machine was restarted or shut down in order, at %s.", moment);
	if (!strcmp(how, "left"))
		return words(
			"The recording ended at %s, with its daemon or its module. The machine ran on.",
			moment);
	return words("%s. Its kernel ran until %s or later, and %s.",
		     !strcmp(how, "reset") ?
			     "The machine was reset with no warning, or lost its power" :
			     "The record of how the machine ended is damaged",
		     moment,
		     tail_ns ? words("events may be missing from %s before that",
				     duration_words((double)tail_ns)) :
			       "events after that may be missing");
}

/* Dumps of registers and of the stack would crowd out the rest. */
static bool is_dump(const char *line)
{
	return !strstr(line, "+0x") &&
	       g_regex_match_simple("[ :][0-9a-f]{8,16}\\b.*[ :][0-9a-f]{8,16}\\b", line,
				    G_REGEX_RAW, 0);
}

/* Returns the whole seconds of a line's stamp, or 0. */
static guint64 stamp_of(const char *line)
{
	return *line == '[' ? g_ascii_strtoull(line + 1, NULL, 10) : 0;
}

/* Returns the first line to show, given that the panic's own is the last before @end. */
static guint first_line_find(char **all, guint end)
{
	guint64 panic_s = stamp_of(all[end - 1]);
	guint first = end;

	for (int left = LINES_BEFORE_PANIC; first && left;) {
		const char *line = all[--first];

		if (*line == '[' && panic_s - MIN(stamp_of(line), panic_s) > OLD_MESSAGE_S)
			left = MIN(left, MAX_OLD_LINES);
		left -= !is_dump(line);
	}
	return first;
}

/* An oops comes before the panic's own line. Its stack follows that, and then those of other CPUs.
 */
static void console_outline(json_t *lines, const json_t *panic)
{
	AUTO_FREE char *text = wire_bytes(json_object_get(panic, "console"));
	g_auto(GStrv) all = g_strsplit(g_strchomp(text), "\n", 0);
	guint count = g_strv_length(all), first = count, end;

	if (!count)
		return;
	while (first && !strstr(all[first - 1], "Kernel panic"))
		first--;
	end = first ? first : count;
	first = first_line_find(all, end);
	for (int left = LINES_AFTER_PANIC; end < count && left && !strstr(all[end], ": stopping");)
		left -= !is_dump(all[end++]);
	line_add(lines, 0, "");
	line_add(lines, 0, "The kernel's messages around the panic, without its registers");
	for (guint i = first; i < end; i++) {
		AUTO_JSON *row = json_pack("{so}", "text", wire_text(all[i]));

		if (!is_dump(all[i]))
			line_add(lines, 1, words_of(row, "text", FORMAT_TEXT));
	}
}

static const char *cpu_words(const json_t *cpu)
{
	const json_t *thread = json_object_get(cpu, "thread");
	const char *last = words_of(cpu, "last_event_ns", FORMAT_MOMENT);
	const char *was = json_flag(cpu, "sure") ? "was" : "was last seen";
	const char *doing = "ran a thread that the trace does not show";

	if (json_is_null(json_object_get(cpu, "last_event_ns")))
		return words("CPU %lld has no events.", number_of(cpu, "cpu"));
	if (json_is_object(thread) && number_of(thread, "tid"))
		doing = words("%s running %s%s%s", was, party_words(cpu), call_words(cpu),
			      since_words(cpu));
	else if (json_is_object(thread))
		doing = words("%s idle%s", was, since_words(cpu));
	if (json_object_get(cpu, "interrupt"))
		doing = words(
			"%s, and %sin %s%s", doing,
			json_flag(json_object_get(cpu, "interrupt"), "sure") ? "" : "last seen ",
			interrupts_words(cpu), since_words(json_object_get(cpu, "interrupt")));
	return words("CPU %lld %s. Its last event is at %s.", number_of(cpu, "cpu"), doing, last);
}

static const char *site_words(const json_t *row, const char *key, const char *lead)
{
	const char *site = words_of(row, key, FORMAT_TEXT);

	return *site ? words(", %s %s", lead, site) : "";
}

static const char *threads_words(const json_t *row, const char *key, const char *lead)
{
	const json_t *threads = json_object_get(row, key);

	return json_array_size(threads) ?
		       words(", %s %s", lead, list_words(threads, FORMAT_THREAD, " and ")) :
		       "";
}

static const char *hold_words(const json_t *hold)
{
	const char *name = words("lock %s%s", words_of(hold, "name", FORMAT_TEXT),
				 json_flag(hold, "shared") ? " for reading" : "");
	const char *waiters = threads_words(hold, "waiters", "wanted by");

	if (json_flag(hold, "sure") && !json_is_integer(json_object_get(hold, "duration_ns")))
		return words("holding %s%s%s", name,
			     site_words(hold, "taken_at",
					words("last seen taken at %s, in",
					      words_of(hold, "at_ns", FORMAT_MOMENT))),
			     waiters);
	return words("%sholding %s%s%s%s", json_flag(hold, "sure") ? "" : "last seen ", name,
		     json_is_integer(json_object_get(hold, "at_ns")) ? since_words(hold) : "",
		     site_words(hold, "taken_at", "taken at"), waiters);
}

static void thread_outline(json_t *lines, const json_t *thread, bool has_scheduler)
{
	const json_t *spans = json_object_get(thread, "spans");
	const json_t *wait = json_object_get(thread, "waits_for");
	size_t nr_hidden = json_array_size(spans) - MIN(json_array_size(spans), MAX_SPANS_SHOWN), i;
	json_t *row;

	line_add(lines, 0,
		 has_scheduler ? words("%s %s", party_words(thread), state_words(thread)) :
				 party_words(thread));
	if (nr_hidden)
		line_add(lines, 1, "in further spans, which --json has");
	json_array_foreach(spans, i, row) {
		const char *fields = words_of(row, "fields", FORMAT_TEXT);

		if (i >= nr_hidden)
			line_add(lines, 1,
				 words("%s%s %s%s%s%s", json_flag(row, "sure") ? "" : "last seen ",
				       json_flag(row, "on_stack") ? "in" : "with the open span",
				       words_of(row, "name", FORMAT_TEXT), since_words(row),
				       *fields ? "  " : "", fields));
	}
	json_array_foreach(json_object_get(thread, "locks"), i, row)
		line_add(lines, 1, hold_words(row));
	if (wait)
		line_add(lines, 1,
			 words("%swaiting for lock %s%s%s%s",
			       json_flag(wait, "sure") ? "" : "last seen ",
			       words_of(wait, "name", FORMAT_TEXT), since_words(wait),
			       site_words(wait, "asked_at", "asked for at"),
			       threads_words(wait, "holders", "held by")));
}

static void lacks_outline(json_t *lines, const json_t *ending)
{
	bool has_doubt = false;
	json_t *line;
	size_t i;

	json_array_foreach(lines, i, line)
		has_doubt |= strstr(json_string_value(json_object_get(line, "text")),
				    "last seen") != NULL;
	if (has_doubt || !json_flag(ending, "has_scheduler") || !json_flag(ending, "has_locks"))
		line_add(lines, 0, "");
	if (has_doubt)
		line_add(
			lines, 0,
			"\"Last seen\" means that later events were overwritten or lost, and may have changed that. Larger buffers keep more.");
	if (!json_flag(ending, "has_scheduler"))
		line_add(
			lines, 0,
			"To see what each CPU and thread did, record the kernel's sched_switch and sched_waking.");
	if (!json_flag(ending, "has_locks"))
		line_add(
			lines, 0,
			"To see locks, record lttng_ust_pthread:*, and preload liblttng-ust-pthread-wrapper.so.");
}

json_t *ending_outline(const json_t *ending, size_t nr_threads)
{
	const json_t *threads = json_object_get(ending, "threads");
	bool has_scheduler = json_flag(ending, "has_scheduler");
	json_t *lines = json_array(), *row;
	size_t i;

	if (json_object_get(ending, "host"))
		line_add(lines, 0, words("On %s:", words_of(ending, "host", FORMAT_TEXT)));
	if (json_object_get(ending, "stopped_ns"))
		line_add(
			lines, 0,
			words("The session had stopped at %s, so the CPUs and threads are shown as they were then.",
			      words_of(ending, "stopped_ns", FORMAT_MOMENT)));
	json_array_foreach(json_object_get(ending, "findings"), i, row) {
		if (i < nr_threads)
			json_object_set_new(
				line_add(lines, 0, json_string_value(json_object_get(row, "text"))),
				"is_finding", json_true());
	}
	line_add(lines, 0, how_words(ending));
	json_array_foreach(json_object_get(ending, "cpus"), i, row) {
		if (has_scheduler && !i)
			line_add(lines, 0, "");
		if (has_scheduler)
			line_add(lines, 0, cpu_words(row));
	}
	json_array_foreach(threads, i, row) {
		if (!i)
			line_add(lines, 0, "");
		if (i < nr_threads)
			thread_outline(lines, row, has_scheduler);
	}
	if (json_array_size(threads) > nr_threads)
		line_add(lines, 0,
			 words("and %zu more threads, which \"weft report --top all\" shows",
			       json_array_size(threads) - nr_threads));
	lacks_outline(lines, ending);
	if (json_object_get(ending, "panic"))
		console_outline(lines, json_object_get(ending, "panic"));
	return lines;
}
