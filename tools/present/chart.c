// SPDX-License-Identifier: MIT
/* The page's drawings, in SVG. Across, all is in percent, so that they fit any width. */
#include <math.h>
#include <stdarg.h>

#include "tools/present/layout.h"

#define BARS_TOP 18
#define BARS_HEIGHT 80
#define CHART_HEIGHT (BARS_TOP + BARS_HEIGHT + 18)
#define LINEAR_PART 0.65 /* of the height of a scale that has a knee */
#define LANE_HEIGHT 18
#define LANE_STEP 22
#define MAX_LANES 17
#define NR_TICKS 4

/* About how much of a timeline's width one character of a label takes. */
#define CHARACTER_PERCENT 0.8

enum part {
	PART_OFFSET,
	PART_LENGTH,
	PART_CPU,
	PART_CAUSE
};

enum bin {
	BIN_COUNT,
	BIN_MIN,
	BIN_MEAN,
	BIN_MAX
};

void markup_print(FILE *out, const char *format, ...)
{
	g_autofree char *markup = NULL;
	va_list args;

	va_start(args, format);
	markup = g_markup_vprintf_escaped(format, args);
	va_end(args);
	fputs(markup, out);
}

static double item_of(const json_t *tuple, size_t index)
{
	return json_number_value(json_array_get(tuple, index));
}

static void tick_draw(FILE *out, double percent, int y, const char *label)
{
	markup_print(out, "<text x=\"%.2f%%\" y=\"%d\" text-anchor=\"%s\">%s</text>", percent, y,
		     percent < 8  ? "start" :
		     percent > 92 ? "end" :
				    "middle",
		     label);
}

static double log_percent(const json_t *bins, double ns)
{
	double low_ns = item_of(json_array_get(bins, 0), 0);
	double high_ns = item_of(json_array_get(bins, json_array_size(bins) - 1), 1);
	double percent =
		high_ns > low_ns ? 100 * log(MAX(ns, 1) / low_ns) / log(high_ns / low_ns) : 50;

	return CLAMP(percent, 0, 100);
}

static void marker_draw(FILE *out, double percent, const char *label)
{
	fprintf(out, "<line x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"14\" y2=\"%d\"/>", percent, percent,
		BARS_TOP + BARS_HEIGHT);
	tick_draw(out, percent, 10, label);
}

/* Heights are logarithmic too, or the one slow span among a million would not show. */
void histogram_draw(FILE *out, const json_t *span)
{
	const json_t *bins = json_object_get(span, "histogram");
	double median = log_percent(bins, (double)number_of(span, "median_ns"));
	double p99 = log_percent(bins, (double)number_of(span, "p99_ns"));
	double width = 100.0 / (double)json_array_size(bins), most = 0;
	const int axis_y = BARS_TOP + BARS_HEIGHT + 14;
	json_t *bin;
	size_t i;

	json_array_foreach(bins, i, bin)
		most = MAX(most, item_of(bin, 2));
	fprintf(out, "<svg class=\"histogram\" height=\"%d\" role=\"img\">", axis_y + 4);
	json_array_foreach(bins, i, bin) {
		double height = BARS_HEIGHT * log1p(item_of(bin, 2)) / log1p(most);

		if (height > 0)
			markup_print(
				out,
				"<rect x=\"%.2f%%\" width=\"%.2f%%\" y=\"%.1f\" height=\"%.1f\">"
				"<title>%.0f from %s to %s</title></rect>",
				width * (double)i, width - 0.3, BARS_TOP + BARS_HEIGHT - height,
				height, item_of(bin, 2), duration_words(item_of(bin, 0)),
				duration_words(item_of(bin, 1)));
	}
	fprintf(out, "<rect class=\"axis\" y=\"%d\" width=\"100%%\" height=\"1\"/>",
		BARS_TOP + BARS_HEIGHT);
	marker_draw(out, median, "median");
	if (p99 - median > 18)
		marker_draw(out, p99, "p99");
	tick_draw(out, 0, axis_y, duration_words(item_of(json_array_get(bins, 0), 0)));
	bin = json_array_get(bins, json_array_size(bins) - 1);
	tick_draw(out, 50, axis_y,
		  duration_words(sqrt(item_of(json_array_get(bins, 0), 0) * item_of(bin, 1))));
	tick_draw(out, 100, axis_y, duration_words(item_of(bin, 1)));
	fputs("</svg>\n", out);
}

/*
 * The vertical scale of a chart of durations over time. It is linear up to the knee, which shows a
 * drift, and logarithmic above it, so that one long span does not flatten all the others.
 */
struct scale {
	double knee_ns, high_ns; /* equal if it is all linear */
};

static int double_compare(const void *first, const void *second)
{
	const double *a = first, *b = second;

	return (*a > *b) - (*a < *b);
}

static struct scale scale_choose(const json_t *bins)
{
	g_autoptr(GArray) means = g_array_new(false, false, sizeof(double));
	double high_ns = 1, knee_ns, unit_ns;
	json_t *bin;
	size_t i;

	json_array_foreach(bins, i, bin) {
		double mean_ns = item_of(bin, BIN_MEAN);

		if (item_of(bin, BIN_COUNT))
			g_array_append_val(means, mean_ns);
		high_ns = MAX(high_ns, item_of(bin, BIN_MAX));
	}
	g_array_sort(means, double_compare);
	knee_ns = means->len ? MAX(2 * g_array_index(means, double, (means->len - 1) / 2), 1) : 1;
	unit_ns = pow(10, floor(log10(knee_ns)));
	knee_ns = unit_ns * round(knee_ns / unit_ns);
	return (struct scale){ high_ns > 2 * knee_ns ? knee_ns : high_ns, high_ns };
}

static bool has_knee(const struct scale *scale)
{
	return scale->knee_ns < scale->high_ns;
}

static double scale_y(const struct scale *scale, double ns)
{
	double part = ns / scale->knee_ns * (has_knee(scale) ? LINEAR_PART : 1);

	if (ns > scale->knee_ns)
		part = LINEAR_PART + (1 - LINEAR_PART) * log(ns / scale->knee_ns) /
					     log(scale->high_ns / scale->knee_ns);
	return BARS_TOP + BARS_HEIGHT * (1 - part);
}

static void scale_draw(FILE *out, const struct scale *scale, const json_t *span)
{
	const double marks_ns[] = { 0, has_knee(scale) ? scale->knee_ns : scale->high_ns / 2,
				    scale->high_ns };

	fprintf(out, "<svg height=\"%d\">", CHART_HEIGHT);
	for (size_t i = 0; i < ARRAY_SIZE(marks_ns); i++)
		markup_print(out, "<text x=\"54\" y=\"%.1f\" text-anchor=\"end\">%s</text>",
			     scale_y(scale, marks_ns[i]) + 4,
			     marks_ns[i] ? duration_words(marks_ns[i]) : "0");
	fprintf(out, "</svg><svg class=\"over-time\" height=\"%d\" role=\"img\">", CHART_HEIGHT);
	for (size_t i = 0; i < ARRAY_SIZE(marks_ns); i++)
		fprintf(out, "<rect class=\"axis\" y=\"%.0f\" width=\"100%%\" height=\"1\"/>",
			scale_y(scale, marks_ns[i]));
	fputs("<text y=\"10\">mean and range over time", out);
	if (has_knee(scale))
		fprintf(out, ", logarithmic above %s", duration_words(scale->knee_ns));
	fprintf(out, "%s</text>",
		is_lower_bound(span, "max_ns") ? "; open spans as lower bounds" : "");
}

/* A moment of the trace, with the digits that it takes to tell one bin from the next. */
static const char *moment_words(double ns, double step_ns)
{
	int nr_digits = (int)ceil(9 - log10(MAX(step_ns, 1)));
	g_autofree char *text = g_strdup_printf("%.*fs", CLAMP(nr_digits, 0, 9), ns / 1e9);

	return g_intern_string(text);
}

void over_time_draw(FILE *out, const json_t *span)
{
	const json_t *over_time = json_object_get(span, "over_time");
	const json_t *bins = json_object_get(over_time, "bins");
	double from_ns = (double)number_of(over_time, "from_ns");
	double step_ns = (double)number_of(over_time, "step_ns");
	double nr_bins = (double)json_array_size(bins), width = 100 / MAX(nr_bins, 1);
	const struct scale scale = scale_choose(bins);
	json_t *bin;
	size_t i;

	if (!json_array_size(bins))
		return;
	fputs("<div class=\"plot\">", out);
	scale_draw(out, &scale, span);
	json_array_foreach(bins, i, bin) {
		double top = scale_y(&scale, item_of(bin, BIN_MAX)), x = width * (double)i;

		if (!item_of(bin, BIN_COUNT))
			continue;
		markup_print(
			out,
			"<rect class=\"range\" x=\"%.2f%%\" width=\"%.2f%%\" y=\"%.1f\" height=\"%.1f\"/>"
			"<rect x=\"%.2f%%\" width=\"%.2f%%\" y=\"%.1f\" height=\"3\"/>",
			x, width, top, scale_y(&scale, item_of(bin, BIN_MIN)) - top, x, width,
			scale_y(&scale, item_of(bin, BIN_MEAN)) - 1.5);
		markup_print(
			out,
			"<rect class=\"hover\" x=\"%.2f%%\" width=\"%.2f%%\" y=\"%d\" height=\"%d\">"
			"<title>%.0f from %s on: min %s, mean %s, max %s</title></rect>",
			x, width, BARS_TOP, BARS_HEIGHT, item_of(bin, BIN_COUNT),
			moment_words(from_ns + step_ns * (double)i, step_ns),
			duration_words(item_of(bin, BIN_MIN)),
			duration_words(item_of(bin, BIN_MEAN)),
			duration_words(item_of(bin, BIN_MAX)));
	}
	for (int tick = 0; tick <= NR_TICKS; tick++)
		tick_draw(out, 100.0 * tick / NR_TICKS, CHART_HEIGHT - 4,
			  moment_words(from_ns + step_ns * nr_bins * tick / NR_TICKS, step_ns));
	fputs("</svg></div>\n", out);
}

/* The lanes are the CPUs that the thread used, in order, after one for the time off them all. */
static size_t lanes_find(const json_t *timeline, int lanes[MAX_LANES])
{
	size_t count = 0;

	for (int last = -2; count < MAX_LANES; last = lanes[count++]) {
		int next = INT_MAX;
		json_t *part;
		size_t i;

		json_array_foreach(timeline, i, part) {
			if (item_of(part, PART_CPU) > last)
				next = MIN(next, (int)item_of(part, PART_CPU));
		}
		if (next == INT_MAX)
			break;
		lanes[count] = next;
	}
	return count;
}

static void part_draw(FILE *out, const json_t *row, const json_t *part, int y, json_int_t whole_ns)
{
	const json_t *cause =
		json_array_get(json_object_get(row, "causes"), (size_t)item_of(part, PART_CAUSE));
	const char *text = words_of(cause, "text", FORMAT_TEXT);
	const char *detail = words_of(cause, "detail", FORMAT_TEXT);
	double scale = 100 / (double)whole_ns;
	double x = item_of(part, PART_OFFSET) * scale, width = item_of(part, PART_LENGTH) * scale;

	markup_print(out,
		     "<rect class=\"%s\" x=\"%.3f%%\" width=\"%.3f%%\" y=\"%d\" height=\"%d\">"
		     "<title>%s: %s%s%s</title></rect>",
		     words_of(cause, "kind", FORMAT_TEXT), MIN(x, 99.9), MAX(width, 0.1), y,
		     LANE_HEIGHT, duration_words(item_of(part, PART_LENGTH)), text,
		     *detail ? ", " : "", detail);
	/* The inner drawing clips the label, on a narrow screen. */
	if (width > CHARACTER_PERCENT * (double)(g_utf8_strlen(text, -1) + 2))
		markup_print(
			out,
			"<svg x=\"%.3f%%\" width=\"%.3f%%\"><text class=\"on\" x=\"6\" y=\"%d\">%s</text></svg>",
			x, width, y + 13, text);
}

void timeline_draw(FILE *out, const json_t *row, json_int_t whole_ns)
{
	const json_t *timeline = json_object_get(row, "timeline");
	int lanes[MAX_LANES];
	size_t nr_lanes = lanes_find(timeline, lanes), i;
	int height = (int)nr_lanes * LANE_STEP;
	json_t *part;

	if (!nr_lanes)
		return;
	fputs("<div class=\"timeline\"><div>", out);
	for (i = 0; i < nr_lanes; i++) {
		if (lanes[i] >= 0)
			fprintf(out, "<p>CPU %d%s</p>", lanes[i], i + 1 == MAX_LANES ? "+" : "");
		else
			fprintf(out, "<p>%s</p>", nr_lanes > 1 ? "off CPU" : "thread");
	}
	fprintf(out, "</div><svg height=\"%d\" role=\"img\">", height + 14);
	for (i = 0; i < nr_lanes; i++)
		fprintf(out, "<rect class=\"lane\" y=\"%zu\" width=\"100%%\" height=\"%d\"/>",
			i * LANE_STEP, LANE_HEIGHT);
	json_array_foreach(timeline, i, part) {
		size_t lane = 0;

		while (lane + 1 < nr_lanes && lanes[lane] != (int)item_of(part, PART_CPU))
			lane++;
		part_draw(out, row, part, (int)lane * LANE_STEP, whole_ns);
	}
	for (int tick = 0; tick <= NR_TICKS; tick++)
		tick_draw(out, 100.0 * tick / NR_TICKS, height + 10,
			  tick ? duration_words((double)whole_ns * tick / NR_TICKS) : "0");
	fputs("</svg></div>\n", out);
}
