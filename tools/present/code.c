// SPDX-License-Identifier: MIT
/* Puts the code of a cause into words: the function that answers for it, and its hottest stacks. */
#include <string.h>

#include "tools/present/layout.h"

#define FEW_STACKS 3 /* are shown, and more while over a quarter of the time is left */
#define MAX_STACKS_SHOWN 6
#define MANY_SAMPLES 25
#define TELLING_FRACTION 20 /* a cause, or a stack, is shown if it has this part of the time */

/* Of a longer stack, so many of the first and the last frames before the kernel's are shown. */
#define FIRST_FRAMES 3
#define LAST_FRAMES 6

static bool is_singled_out(const json_t *frame, const json_t *function)
{
	const json_t *name = json_object_get(frame, "name");

	return json_equal(name, json_object_get(function, "name")) ||
	       json_equal(name, json_object_get(function, "caller"));
}

static const char *stack_words(const json_t *stack, const json_t *function)
{
	g_autoptr(GString) text = g_string_new(json_flag(stack, "whole") ? "" : "...");
	const json_t *frames = json_object_get(stack, "frames");
	size_t i, depth = 0;
	json_t *frame;

	json_array_foreach(frames, i, frame)
		depth += !json_flag(frame, "kernel");
	json_array_foreach(frames, i, frame) {
		bool is_shown = depth <= FIRST_FRAMES + LAST_FRAMES + 1 || i < FIRST_FRAMES ||
				i + LAST_FRAMES >= depth || is_singled_out(frame, function);
		const char *name = is_shown ? words_of(frame, "name", FORMAT_TEXT) : "...";

		if (strcmp(name, "...") != 0 || !g_str_has_suffix(text->str, "..."))
			g_string_append_printf(text, "%s%s%s", text->len ? " > " : "",
					       i == depth ? "[kernel] " : "", name);
	}
	return g_intern_string(text->str);
}

static const char *count_words(json_int_t count, const char *noun)
{
	return words("%lld %s%s", count, noun, count == 1 ? "" : "s");
}

static bool is_sampled(const json_t *code)
{
	return json_object_get(code, "samples");
}

static bool is_queued(const json_t *code)
{
	return json_flag(code, "runnable");
}

static const char *amount_words(const json_t *code, json_int_t nr_samples, json_int_t ns)
{
	return is_sampled(code) ? count_words(nr_samples, "sample") : duration_words((double)ns);
}

static const char *fast_words(const json_t *code, const json_t *function)
{
	const char *spans =
		count_words(number_of(json_object_get(code, "fast_spans"), "count"), "fast span");
	const char *mean = words_of(function, "fast_ns", FORMAT_DURATION);

	if (!json_object_get(code, "fast_spans"))
		return "";
	if (!number_of(function, "fast_ns"))
		return words(", against none in %s", spans);
	if (!is_sampled(code))
		return words(", against a mean of %s in %s", mean, spans);
	return words(", against %lld in %s (about %s each)", number_of(function, "fast_samples"),
		     spans, mean);
}

/* Stacks may be lost. A plain user gets none of short waits, and no samples in the kernel. */
static const char *nameless_words(const json_t *code, json_int_t cause_ns)
{
	const char *all = count_words(number_of(code, "samples"), "sample");
	json_int_t ns = number_of(code, "duration_ns");

	if (!is_sampled(code))
		return ns < cause_ns / 2 ? "most of this has no stack:" : "no function stands out:";
	if (ns < cause_ns / 2)
		return words("%s, for only %s of the time", all, share_words(ns, cause_ns));
	return words("%s, %s", all,
		     number_of(code, "samples") < MANY_SAMPLES ?
			     "too few to single out a function" :
			     "among which no function stands out");
}

static const char *title_words(const json_t *code, json_int_t cause_ns)
{
	const json_t *function = json_object_get(code, "function");
	const json_t *callee = json_object_get(function, "callee");
	const json_t *first = callee ? callee : function;
	const char *line = words_of(function, "line", FORMAT_TEXT);
	const char *caller = words_of(function, "caller", FORMAT_TEXT);
	const char *all = count_words(number_of(code, "samples"), "sample");

	if (is_queued(code))
		return "where it stood meanwhile:";
	if (!function)
		return nameless_words(code, cause_ns);
	return words("in %s%s%s%s: %s%s",
		     callee ? words("%s, called by ", words_of(callee, "name", FORMAT_TEXT)) : "",
		     words_of(function, "name", FORMAT_TEXT), *line ? words(" (%s)", line) : "",
		     *caller ? words(", under %s", caller) : "",
		     is_sampled(code) ?
			     words("%lld of %s", number_of(first, "samples"), all) :
			     words("%s in %s", words_of(first, "duration_ns", FORMAT_DURATION),
				   count_words(number_of(first, "waits"), "wait")),
		     fast_words(code, first));
}

static void line_add(json_t *lines, const char *amount, const char *text)
{
	json_array_append_new(lines, json_pack("{ss ss}", "amount", amount, "text", text));
}

static json_t *stacks_outline(const json_t *code, json_int_t cause_ns)
{
	json_int_t nr_samples = number_of(code, "samples"), ns = number_of(code, "duration_ns");
	json_int_t whole_ns = ns, nr_left = number_of(code, "stack_count");
	json_t *lines = json_array(), *stack;
	size_t i;

	json_array_foreach(json_object_get(code, "stacks"), i, stack) {
		const char *text = stack_words(stack, json_object_get(code, "function"));

		if (i == (is_queued(code) ? 2 : MAX_STACKS_SHOWN) ||
		    (i >= FEW_STACKS && ns <= whole_ns / 4) ||
		    (i && number_of(stack, "duration_ns") < whole_ns / TELLING_FRACTION))
			break;
		if (number_of(stack, "fast_ns") >
		    number_of(stack, "duration_ns") / TELLING_FRACTION)
			text = words(
				"%s  (when fast: %s)", text,
				is_sampled(code) ?
					words("%.1f",
					      (double)number_of(stack, "fast_samples") /
						      (double)number_of(
							      json_object_get(code, "fast_spans"),
							      "count")) :
					words_of(stack, "fast_ns", FORMAT_DURATION));
		line_add(lines,
			 amount_words(code, number_of(stack, "samples"),
				      number_of(stack, "duration_ns")),
			 text);
		nr_samples -= number_of(stack, "samples");
		ns -= number_of(stack, "duration_ns");
		nr_left--;
	}
	if (nr_left)
		line_add(lines, amount_words(code, nr_samples, ns),
			 words("in %s", count_words(nr_left, "other stack")));
	if (!is_sampled(code) && cause_ns - whole_ns > cause_ns / TELLING_FRACTION)
		line_add(lines, duration_words((double)(cause_ns - whole_ns)), "with no stack");
	return lines;
}

static json_t *code_outline(const json_t *line, json_int_t whole_ns)
{
	const json_t *code = json_object_get(line, "code");
	json_int_t cause_ns = number_of(line, "duration_ns");

	/* With no function to name, stacks are worth a look only if there is little else to go by.
	 */
	if (!code ||
	    cause_ns < whole_ns / (json_object_get(code, "function") ? TELLING_FRACTION : 2))
		return NULL;
	return json_pack("{ss so}", "title", title_words(code, cause_ns), "lines",
			 stacks_outline(code, cause_ns));
}

void code_print(const json_t *line, json_int_t whole_ns, int indent)
{
	AUTO_JSON *outline = code_outline(line, whole_ns);
	json_t *stack;
	size_t i, width = 0;

	if (!outline)
		return;
	printf("%*s%s\n", indent, "", json_string_value(json_object_get(outline, "title")));
	json_array_foreach(json_object_get(outline, "lines"), i, stack)
		width = MAX(width, json_string_length(json_object_get(stack, "amount")));
	json_array_foreach(json_object_get(outline, "lines"), i, stack)
		printf("%*s  %s\n", indent + 2 + (int)width,
		       json_string_value(json_object_get(stack, "amount")),
		       json_string_value(json_object_get(stack, "text")));
}

void code_write(FILE *out, const json_t *line, json_int_t whole_ns)
{
	AUTO_JSON *outline = code_outline(line, whole_ns);
	json_t *stack;
	size_t i;

	if (!outline)
		return;
	markup_print(out, "<tr class=\"code\"><td colspan=\"4\"><p>%s</p><div>",
		     json_string_value(json_object_get(outline, "title")));
	json_array_foreach(json_object_get(outline, "lines"), i, stack)
		markup_print(out, "<span>%s</span><code>%s</code>\n",
			     json_string_value(json_object_get(stack, "amount")),
			     json_string_value(json_object_get(stack, "text")));
	fputs("</div></td></tr>\n", out);
}
