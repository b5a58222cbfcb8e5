// SPDX-License-Identifier: MIT
/* weft report: what was slow, and why. */
#include <err.h>
#include <math.h>
#include <string.h>

#include "tools/cli/text.h"
#include "tools/cli/value.h"
#include "tools/deadline/rows.h"
#include "tools/read/out-file.h"
#include "tools/report/analysis.h"
#include "tools/present/compare.h"
#include "tools/present/layout.h"
#include "tools/view/choice.h"

#define MAX_SLOWEST 1000

enum {
	FLAG_HTML = FLAG_READER_OWN,
	FLAG_BRIEF,
	FLAG_TOP,
	FLAG_SLOWEST,
	FLAG_PID,
	FLAG_DEADLINE,
	FLAG_COMPARE,
	FLAG_THRESHOLD,
	FLAG_METRIC,
};

static struct report_options options = { .nr_rows = DEFAULT_ROWS };
static struct threshold threshold;
static const char *page_path;
static bool compares, is_brief;
static GPtrArray *readings; /* the struct events of each trace */

static void threshold_parse(const char *value)
{
	g_auto(GStrv) words = g_strsplit(value, ",", 2);
	bool seen[2] = { false, false };

	threshold.given = true;
	for (char **word = words; word == words || *word; word++) {
		char *end = NULL;
		double number = *word ? g_ascii_strtod(*word, &end) : 0;
		bool is_percent;

		if (!*word || !g_ascii_isdigit(**word) || !isfinite(number))
			usage_error("--threshold needs 10%%, 2ms, or both with a comma, not \"%s\"",
				    value);
		is_percent = !*end || !strcmp(end, "%");
		if (seen[is_percent])
			usage_error("--threshold has two limits of one kind: \"%s\"", value);
		seen[is_percent] = true;
		if (is_percent)
			threshold.percent = number;
		else
			threshold.ns = (int64_t)duration_parse("--threshold", *word);
	}
}

static void report_take_flag(int key, const char *value)
{
	static const char *const metrics[] = { "median", "p99", "max", "mean", "total", NULL };

	switch (key) {
	case FLAG_HTML:
		page_path = value;
		break;
	case FLAG_BRIEF:
		is_brief = true;
		break;
	case FLAG_TOP:
		options.nr_rows =
			strcmp(value, "all") != 0 ? count_parse("--top", value) : UINT_MAX;
		if (!options.nr_rows)
			usage_error("--top is 1 or more, or \"all\"");
		break;
	case FLAG_SLOWEST:
		options.nr_slowest = count_parse("--slowest", value);
		if (!options.nr_slowest || options.nr_slowest > MAX_SLOWEST)
			usage_error("--slowest is from 1 to %d, not %s", MAX_SLOWEST, value);
		break;
	case FLAG_PID:
		ids_add(&options.pids, "--pid", value);
		break;
	case FLAG_DEADLINE:
		deadline_add(&options.deadlines, value);
		break;
	case FLAG_COMPARE:
		compares = true;
		break;
	case FLAG_THRESHOLD:
		threshold_parse(value);
		break;
	case FLAG_METRIC:
		if (!g_strv_contains(metrics, value))
			usage_error("--metric is median, p99, max, mean or total, not \"%s\"",
				    value);
		threshold.metric = value;
		break;
	default:
		choice_take_flag(key, value);
	}
}

static json_t *report_of_trace(const char *folder)
{
	struct error error;
	json_t *report = analysis_run(folder, &options, readings, &error);

	if (!report)
		errx(EXIT_FAILURE, "%s", error.text);
	return report;
}

/* A baseline is more handily kept as a report than as a trace. */
static json_t *report_of_either(const char *name)
{
	AUTO_FREE char *shown = text_escape(name);
	json_t *report;

	if (access(name, F_OK) || g_file_test(name, G_FILE_TEST_IS_DIR))
		return report_of_trace(choice_folder(name));
	report = json_load_file(name, 0, NULL);
	if (number_of(report, "weft_report") != REPORT_FORMAT)
		errx(EXIT_FAILURE,
		     "\"%s\" cannot be read as a report of format %d.\n"
		     "      Name a trace's folder, or a file from \"weft report --json\".",
		     shown, REPORT_FORMAT);
	return report;
}

static int compare_run(int argc, char **argv)
{
	AUTO_JSON *old = NULL, *new = NULL, *comparison = NULL;
	struct error error;

	operands_expect(argc, argv, 2, 2, "two traces to compare");
	if (page_path)
		usage_error("--compare prints text or --json, and makes no page");
	if (options.deadlines)
		usage_error("--deadline is for one trace, so it excludes --compare");
	if (!threshold.metric)
		threshold.metric = "median";
	old = report_of_either(argv[0]);
	new = report_of_either(argv[1]);
	comparison = compare_reports(old, new, &threshold, &error);
	if (!comparison)
		errx(EXIT_FAILURE, "%s", error.text);
	if (control.json)
		json_print(comparison);
	else
		comparison_print(comparison, options.nr_rows);
	return number_of(comparison, "slower") ? EXIT_SLOWER : EXIT_SUCCESS;
}

static int single_run(int argc, char **argv)
{
	AUTO_JSON *report = NULL;
	FILE *page = NULL;

	if (threshold.given || threshold.metric)
		usage_error("--threshold and --metric go with --compare");
	/* A file that cannot be made should not be found out at the end of a long trace. */
	if (page_path)
		page = out_file_open(page_path);
	options.has_charts = page || control.json;
	options.has_all_paths = control.json || options.nr_rows == UINT_MAX;
	report = report_of_trace(choice_folders(argc, argv));
	if (page) {
		page_write(page, report, options.nr_rows);
		out_file_close(page);
	}
	if (control.json)
		json_print(report);
	else if (!page)
		report_print(report, options.nr_rows, is_brief);
	return deadlines_were_missed(report) ? EXIT_SLOWER : EXIT_SUCCESS;
}

static int report_run(int argc, char **argv)
{
	int status;

	choice_check();
	if (is_brief && (compares || page_path || control.json))
		usage_error(
			"--brief shortens the text of a report, so it excludes --compare, --html and --json");
	readings = g_ptr_array_new();
	status = compares ? compare_run(argc, argv) : single_run(argc, argv);
	for (guint i = 0; i < readings->len; i++) {
		if (events_tell_damage(readings->pdata[i]))
			status = EXIT_FAILURE;
	}
	return status;
}

const struct command report_command = {
	.name = "report",
	.operands = "[DIR...|SESSION]",
	.summary = "Say what was slow in a trace, and why",
	.details =
		"Gives the durations of spans, and for the slowest, where the time went. The more the\n"
		"trace has, the more it says: record with --kernel, --locks, --malloc or counters.\n"
		"With --compare it takes two traces, or files from --json, and exits with 3 if a span\n"
		"is slower by more than the threshold. With --deadline it exits with 3 if a span missed.",
	.flags =
		(const struct flag[]){
			SPAN_FLAGS,
			WINDOW_FLAGS,
			ALIGN_FLAGS,
			{ "pid", FLAG_PID, "PID,...", "only these processes" },
			{ "brief", FLAG_BRIEF, NULL, "print only what was slow, and why" },
			{ "top", FLAG_TOP, "N|all", "rows of each table (default: 12)" },
			{ "slowest", FLAG_SLOWEST, "N", "explain this many of each span" },
			{ "deadline", FLAG_DEADLINE, "LIMIT...",
			  "[SPAN=]TIME: list each span that took longer, and why" },
			JSON_FLAG,
			{ "html", FLAG_HTML, "FILE", "write one page, with charts" },
			{ "compare", FLAG_COMPARE, NULL, "compare the operands OLD and NEW" },
			{ "threshold", FLAG_THRESHOLD, "LIMIT",
			  "such as 10%, 2ms, or both: 10%,2ms" },
			{ "metric", FLAG_METRIC, "NAME",
			  "median (default), p99, max, mean or total" },
			SYMBOL_FLAGS,
			{ 0 },
		},
	.take_flag = report_take_flag,
	.run = report_run,
};
